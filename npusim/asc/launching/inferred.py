"""Options that pyasc infers from the code that it translates: the kind of kernel, and whether it inserts flags."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from npusim.asc.adv.matmul import Matmul
from npusim.asc.launching.automatic import LocalTensorAuto
from npusim.asc.launching.portability import Translation
from npusim.asc.python.core import PythonCore
from npusim.check.faults import Fault


class Trigger(NamedTuple):
    """A call that decides an option which the author has left open."""

    call: str
    option: str
    was_made: Callable[[PythonCore], bool]


MATMUL = Trigger("register_matmul", "kernel_type", lambda core: Matmul in core.objects)
AUTOMATIC = Trigger("LocalTensorAuto", "insert_sync", lambda core: LocalTensorAuto in core.objects)


class Inferred:
    """Where the translation could not be followed, the launch must bear the inference out, or it has an error."""

    def __init__(self, translation: Translation, options: Mapping[str, Any]) -> None:
        open_ = [trigger for trigger in (MATMUL, AUTOMATIC) if options.get(trigger.option) is None]
        self._unsure = [trigger for trigger in open_ if trigger.call in translation.unsure]
        self._absent = [trigger for trigger in open_ if trigger.call not in translation.calls | translation.unsure]
        self._cores_done, self.is_unsure = 0, bool(self._unsure)
        self.has_matmul = MATMUL in open_ and MATMUL not in self._absent
        self.inserts_sync = AUTOMATIC not in self._absent if AUTOMATIC in open_ else bool(options["insert_sync"])

    def confirm(self, core: PythonCore) -> None:
        """Called as each core comes to the end of the kernel."""
        self._cores_done += 1
        self._unsure = [trigger for trigger in self._unsure if not trigger.was_made(core)]
        doubted = [trigger for trigger in self._absent if trigger.was_made(core)]
        for call, option, _ in doubted + self._unsure * (self._cores_done == len(core.launch.stream.cores)):
            core.launch.report(Fault("portability.unsure-option", {"call": call, "option": option}, [], option))
