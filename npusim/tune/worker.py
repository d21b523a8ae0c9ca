"""The program of a worker process. It reads a function and then requests, and answers each with a Trial."""

import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from queue import SimpleQueue
from typing import IO, Any

from npusim.jit.internals import event
from npusim.sandbox import install
from npusim.tune.pickling import Payload, unpack
from npusim.tune.processes import Signal
from npusim.tune.trials import run_trial


class _Compilation(event.Listener):
    """Tells when numba is at work, which does not count against a candidate's time."""

    def __init__(self, send: Callable[[Any], None]) -> None:
        self.send, self.depth = send, 0

    def on_start(self, _: event.Event) -> None:
        self.depth += 1
        if self.depth == 1:
            self.send(Signal.PAUSE)

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1
        if not self.depth:
            self.send(Signal.RESUME)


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
    event.register("numba:compiler_lock", _Compilation(send))
    while True:
        request = unpack(payloads.get())
        send(Signal.RESUME)
        send(replace(run_trial(function, request), params={}))


if __name__ == "__main__":
    main()
