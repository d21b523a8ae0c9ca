"""The records that a stretch of a kernel issues, provided that it does nothing else."""

from npusim.asc.python.core import PythonCore
from npusim.asc.python.effects import LEDGER
from npusim.runtime.executor import FULL


class Recording:
    """Starts when it is made."""

    def __init__(self, core: PythonCore) -> None:
        if not core.recordings and len(core.pending) > FULL // 4:  # it loses those that are submitted meanwhile
            core.launch.executor.submit()
        core.recordings += 1
        self._core, self._start = core, len(core.pending)
        self._counts = self._count()

    def _count(self) -> tuple[int, int, int]:
        return LEDGER.effects, self._core.impurities, self._core.launch.stream.staged

    def finish(self) -> bytes | None:
        """Those issued since; None if there has been an effect or a fault, or if some are lost or held back."""
        self._core.recordings -= 1
        if self._counts != self._count() or self._core.stalled:
            return None
        return b"".join(self._core.pending[self._start :])
