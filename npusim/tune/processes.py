"""Trials in worker processes, so that one that crashes or never ends costs only itself.

The standard library's pools cannot stop a single task, and start by running the user's script again.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from enum import Enum, auto
from queue import Empty, SimpleQueue
from typing import Any

from npusim.ascendc.build import Sources
from npusim.errors import InputError
from npusim.tune.pickling import Payload, pack
from npusim.tune.trials import Request, Trial

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class Signal(Enum):
    """From a worker: stop or start its clock."""

    PAUSE = auto()
    RESUME = auto()


class _Worker:
    def __init__(self, setup: Sequence[Payload]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "npusim.tune.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C is for us alone
        )
        self._unsent, self._messages = list(setup), SimpleQueue[Any]()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as answers, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(answers))
        self._messages.put(None)

    def ask(self, request: Payload, timeout: float) -> Trial | Sources:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # if it has died, the answer says so
            for payload in (*self._unsent, request):
                pickle.dump(payload, self.process.stdin)
            self.process.stdin.flush()
        self._unsent, left, running = [], timeout, False
        while True:
            start = time.monotonic()
            try:
                message = self._messages.get(timeout=max(left, 0) if running else None)
            except Empty:
                return Trial({}, "timeout", reason=f"it had not ended after {timeout:g} s")
            if message is None:
                return Trial({}, "lost", reason=f"its process ended with status {self.process.wait()}")
            if isinstance(message, str):
                raise InputError(f"a worker cannot load the function: {message}")
            if isinstance(message, Trial | Sources):
                return message
            left -= (time.monotonic() - start) * running
            running = message is Signal.RESUME

    def stop(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()


class Pool:
    """As many workers for one function as there are threads that call `attempt` at once."""

    def __init__(self, function: Payload) -> None:
        self._setup = pack([os.path.abspath(folder) for folder in sys.path]), function
        self._all, self._idle = set[_Worker](), list[_Worker]()
        self._lock, self._closed = threading.Lock(), False

    def attempt(self, request: Payload, timeout: float) -> Trial | Sources:
        """The trial, or the C++ that a cluster's worker needs for it."""
        with self._lock:
            if self._closed:
                return Trial({}, "lost", reason="the job was stopped")
            worker = self._idle.pop() if self._idle else _Worker(self._setup)
            self._all.add(worker)
        trial = worker.ask(request, timeout)
        with self._lock:
            if isinstance(trial, Trial) and trial.status in ("timeout", "lost"):
                worker.stop()
                self._all.discard(worker)
            else:
                self._idle.append(worker)
        return trial

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._all:
                self._all.pop().stop()


class Processes:
    """Runs trials on this machine."""

    def __init__(self, function: Payload, jobs: int) -> None:
        self._pool, self._threads = Pool(function), ThreadPoolExecutor(jobs)

    def run(self, requests: Sequence[Request], timeout: float) -> Iterator[tuple[int, Trial]]:
        """Each request's number and trial, as they finish."""
        futures = {self._threads.submit(self._pool.attempt, pack(r), timeout): i for i, r in enumerate(requests)}
        for future in as_completed(futures):
            trial = future.result()
            assert isinstance(trial, Trial)
            yield futures[future], trial

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._pool.close()
