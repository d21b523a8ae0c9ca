"""The program of a worker process. It reads a function and then requests, and answers each with a Trial."""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from queue import SimpleQueue
from typing import IO, Any

from npusim.ascendc.module import BUILDERS
from npusim.jit.internals import event
from npusim.sandbox import install
from npusim.tune.pickling import Payload, unpack
from npusim.tune.processes import Signal
from npusim.tune.programs import Wanted, WorkersBuilder
from npusim.tune.trials import run_trial


class _Compilation(event.Listener):
    """Tells when numba or clang is at work, which does not count against a candidate's time."""

    def __init__(self, send: Callable[[Any], None]) -> None:
        self.send, self.depth = send, 0

    def on_start(self, _: event.Event | None) -> None:
        self.depth += 1
        if self.depth == 1:
            self.send(Signal.PAUSE)

    def on_end(self, _: event.Event | None) -> None:
        self.depth -= 1
        if not self.depth:
            self.send(Signal.RESUME)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        self.on_start(None)
        try:
            yield
        finally:
            self.on_end(None)


def _listen(channel: IO[bytes], payloads: SimpleQueue[Payload]) -> None:
    """Has its own thread, so that a candidate that never ends cannot outlive the process that asked for it."""
    try:
        while True:
            payloads.put(pickle.load(channel))
    finally:
        os._exit(0)


def main() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in (0, 1):  # what the user's code prints must not mix with the answers
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)

    def send(message: Any) -> None:
        pickle.dump(message, answers)
        answers.flush()

    payloads = SimpleQueue[Payload]()
    threading.Thread(target=_listen, args=(requests, payloads), daemon=True).start()
    install()  # the function may come from a file that says `import asc`
    try:
        sys.path += unpack(payloads.get())
        function = unpack(payloads.get())
    except Exception as error:
        send(f"{type(error).__name__}: {error}")
        return
    event.register("numba:compiler_lock", compilation := _Compilation(send))
    BUILDERS.append(builder := WorkersBuilder(compilation))
    while True:
        request = unpack(payloads.get())
        builder.learn(request.programs)
        send(Signal.RESUME)
        try:
            send(replace(run_trial(function, request), params={}))
        except Wanted as wanted:
            send(wanted.args[0])


if __name__ == "__main__":
    main()
