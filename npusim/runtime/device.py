"""The simulated card, with the options of every launch on it."""

import os
from collections.abc import Callable, Iterable
from contextvars import ContextVar, Token

from npusim import chips
from npusim.check.findings import known_kinds
from npusim.runtime.run import Run


class Device:
    """Kernels launched inside `with Device(...)` run on it; others run on a default one, which keeps no runs.

    chip: a name such as "Ascend910B2", or the path of a chip file.
    check: run the sanitizer. Without it, only the faults that would stop a real core are reported.
    timing: work out simulated time.
    values: compute results. Without them only integers of 16 bits and more are real, which is enough for timing.
    keep_going: collect errors instead of raising KernelError, and go on where the device would.
    ignore: kinds of finding to leave out.
    progress: called now and then with the kernel's name, the cores finished, all cores, and the instructions so far.
    on_run: called with each Run as its launch ends.

    A Device inside another takes over its `progress` and `on_run`, unless it has its own.
    """

    def __init__(
        self,
        chip: str | os.PathLike[str] | None = None,
        *,
        check: bool = True,
        timing: bool = True,
        values: bool = True,
        keep_going: bool = False,
        ignore: Iterable[str] = (),
        progress: Callable[[str, int, int, int], None] | None = None,
        on_run: Callable[[Run], None] | None = None,
    ) -> None:
        self.chip = chips.load(chips.DEFAULT if chip is None else chip)
        self.check, self.timing, self.values, self.keep_going = check, timing, values, keep_going
        self.ignore = known_kinds(ignore)
        self.progress, self.on_run = progress, on_run
        self.runs: list[Run] = []
        """Every launch so far, failed ones included."""
        self._chip_chosen = chip is not None
        self._tokens: list[Token[Device]] = []

    def __enter__(self) -> "Device":
        if outer := _CURRENT.get(None):
            self.progress, self.on_run = self.progress or outer.progress, self.on_run or outer.on_run
        self._tokens.append(_CURRENT.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _CURRENT.reset(self._tokens.pop())

    def __repr__(self) -> str:
        return f"Device({self.chip.name!r})"

    def _suggest_chip(self, name: str) -> None:
        """A script's own choice of chip, which gives way to the user's."""
        if not self._chip_chosen:
            self.chip = chips.load(name)

    def _keep(self, run: Run) -> None:
        if self._tokens:
            self.runs.append(run)
        if self.on_run:
            self.on_run(run)


_CURRENT: ContextVar[Device] = ContextVar("device")


def current_device() -> Device:
    if _CURRENT.get(None) is None:
        _CURRENT.set(Device())
    return _CURRENT.get()
