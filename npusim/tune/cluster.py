"""Trials on a Dask cluster. Each of its threads drives a worker process, just as on one machine."""

import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from distributed import Client, Future, KilledWorker, Worker, WorkerPlugin, get_worker

from npusim.ascendc.build import Sources
from npusim.errors import InputError
from npusim.tune.pickling import Payload, pack
from npusim.tune.processes import Pool
from npusim.tune.programs import Supplier
from npusim.tune.trials import Request, Trial

CONNECT_SECONDS = 10
IDLE_SECONDS = 120  # how long a cluster may be without workers


class _Job(WorkerPlugin):
    """Brings the function to every Dask worker, also to those that join later."""

    def __init__(self, function: Payload) -> None:
        self.function = function

    def setup(self, worker: Worker) -> None:
        self.pool = Pool(self.function)

    def teardown(self, worker: Worker) -> None:
        self.pool.close()


def _attempt(job: str, request: Payload, timeout: float) -> Trial | Sources:
    plugin = get_worker().plugins[job]
    assert isinstance(plugin, _Job)
    return plugin.pool.attempt(request, timeout)


class Cluster:
    def __init__(self, function: Payload, address: str) -> None:
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._job = address, f"npusim-{uuid.uuid4().hex}"
        self._supplier = Supplier()
        try:
            self._client.register_plugin(_Job(function), name=self._job)
        except ImportError as error:
            self._client.close()
            raise InputError(f"the Dask scheduler and its workers need npusim too: {error}") from None

    def run(self, requests: Sequence[Request], timeout: float) -> Iterator[tuple[int, Trial]]:
        """Each request's number and trial, as they finish. Dask repeats those whose worker it loses."""
        futures, finished = dict[Future, tuple[int, Request]](), SimpleQueue[Future]()

        def submit(number: int, request: Request) -> None:
            future = self._client.submit(_attempt, self._job, pack(request), timeout, pure=False)
            futures[future] = number, request
            future.add_done_callback(finished.put)

        for number, request in enumerate(requests):
            submit(number, request._replace(programs={}))
        try:
            while futures:
                number, request = futures.pop(future := self._next(finished))
                try:
                    trial = future.result()
                except KilledWorker:
                    trial = Trial({}, "lost", reason="every Dask worker that took it died")
                if isinstance(trial, Sources):
                    submit(number, request._replace(programs=(request.programs or {}) | self._supplier.answer(trial)))
                else:
                    yield (
                        number,
                        replace(trial, inputs=trial.inputs | self._supplier.digests) if request.note_inputs else trial,
                    )
        except (CancelledError, OSError):
            raise InputError(f"the Dask scheduler at {self._address} has gone") from None

    def _next(self, finished: SimpleQueue[Future]) -> Future:
        staffed = time.monotonic()
        while time.monotonic() - staffed < IDLE_SECONDS:
            with suppress(Empty):
                return finished.get(timeout=5)
            if self._client.nthreads():
                staffed = time.monotonic()
        raise InputError(f"the Dask cluster at {self._address} has had no worker for {IDLE_SECONDS} s")

    def close(self) -> None:
        if self._client.status == "running":
            self._client.unregister_worker_plugin(self._job)
        self._client.close()
