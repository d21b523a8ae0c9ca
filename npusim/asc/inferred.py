"""Options that pyasc infers from the code that it translates: the kind of kernel, and whether it inserts flags."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from npusim.asc.automatic import LocalTensorAuto
from npusim.asc.portability import Translation
from npusim.runtime.core import Core


class Trigger(NamedTuple):
    """A call that decides an option which the author has left open."""

    call: str
    option: str
    was_made: Callable[[Core], bool]


MATMUL = Trigger("register_matmul", "kernel_type", lambda core: "Matmul" in core.library)
AUTOMATIC = Trigger("LocalTensorAuto", "insert_sync", lambda core: LocalTensorAuto in core.library)


class Inferred:
    """Where the translation could not be followed, the launch must bear the inference out, or it has an error."""

    def __init__(self, translation: Translation, options: Mapping[str, Any]) -> None:
        open_ = [trigger for trigger in (MATMUL, AUTOMATIC) if options.get(trigger.option) is None]
        self._unsure = [trigger for trigger in open_ if trigger.call in translation.unsure]
        self._absent = [trigger for trigger in open_ if trigger.call not in translation.calls | translation.unsure]
        self._cores_done = 0
        self.has_matmul = MATMUL in open_ and MATMUL not in self._absent
        self.inserts_sync = AUTOMATIC not in self._absent if AUTOMATIC in open_ else bool(options["insert_sync"])

    def confirm(self, core: Core) -> None:
        """Called as each core comes to the end of the kernel."""
        self._cores_done += 1
        self._unsure = [trigger for trigger in self._unsure if not trigger.was_made(core)]
        doubted = [trigger for trigger in self._absent if trigger.was_made(core)]
        for call, option, _ in doubted + self._unsure * (self._cores_done == len(core.launch.stream.cores)):
            message = f"npusim cannot tell whether pyasc translates a call of `{call}`, which decides `{option}`"
            core.launch.fault("portability", message, f"pass {option}= to asc.jit", [], variety=option)
