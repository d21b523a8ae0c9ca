"""C++ that a trial loads. A cluster's worker may lack the files or have others, so it asks the client for them."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager

from npusim.ascendc.build import Sources
from npusim.ascendc.module import Builder
from npusim.ascendc.snapshots import Snapshot
from npusim.errors import InputError

Answers = dict[str, Snapshot | InputError | None]
"""By the repr of what `load` was given. None: the client has no such file, so the trial must have made it."""


class Wanted(BaseException):
    """Ends a trial, which is run again with the client's answer. The user's `except Exception` lets it pass."""


class WorkersBuilder(Builder):
    """Builds in a worker process. `pause` stops the trial's clock."""

    def __init__(self, pause: Callable[[], AbstractContextManager[None]]) -> None:
        self._pause, self._asks, self._answers = pause, False, Answers()

    def learn(self, answers: Answers | None) -> None:
        """Those of the next trial; None if the client's files are this machine's."""
        self._answers |= answers or {}
        # Temporary files have new names each time, so asking for them would never end.
        self._asks = answers is not None and None not in answers.values()

    def locate(self, sources: Sources) -> Sources:
        """The client's files, or copies of them."""
        if self._asks and repr(sources) not in self._answers:
            raise Wanted(sources)
        if isinstance(answer := self._answers.get(repr(sources)), InputError):
            raise answer
        return answer.restored() if answer else sources

    def compiling(self) -> AbstractContextManager[None]:
        """It does not count against the trial's time."""
        return self._pause()


class Supplier:
    """The client's side. Each program is read once, so that an edit during a job cannot split it."""

    def __init__(self) -> None:
        self._answers = Answers()
        self.digests: dict[str, str] = {}
        """Of the files that have been sent, as a Trial's `inputs`."""

    def answer(self, sources: Sources) -> Answers:
        """To a worker's question."""
        if (key := repr(sources)) not in self._answers:
            try:
                snapshot = Snapshot.of(sources) if all(file.is_file() for file in sources.files) else None
            except InputError as error:
                return {key: error}
            self._answers[key] = snapshot
            for file, contents in snapshot.contents.items() if snapshot else ():
                self.digests[str(file)] = hashlib.sha256(contents).hexdigest()
        return {key: self._answers[key]}
