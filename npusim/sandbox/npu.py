"""Stands in for `torch.npu`: one card, on which a launch has finished when it returns."""

from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from npusim import runtime


class Stream:
    npu_stream = 0

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device = torch.device("npu", 0)

    def synchronize(self) -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def wait_event(self, event: "Event") -> None:
        pass


class Event:
    """Measures simulated time: that of the launches between two records."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self._launches = 0

    def record(self, stream: Stream | None = None) -> None:
        self._launches = len(runtime.current_device().runs)

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds."""
        return (
            sum(run.time_us or 0.0 for run in runtime.current_device().runs[self._launches : end_event._launches])
            / 1000
        )

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass


# Random numbers on the card come from the host's generator.
def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)


def get_rng_state(device: Any = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    torch.set_rng_state(new_state)


def is_available() -> bool:
    return True


manual_seed_all = manual_seed
is_initialized = is_bf16_supported = is_available


def is_current_stream_capturing() -> bool:
    return False


def _is_in_bad_fork() -> bool:
    return False


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Any) -> None:
    pass


def get_device_name(device: Any = None) -> str:
    return runtime.current_device().chip.name


def get_device_properties(device: Any = None) -> SimpleNamespace:
    chip = runtime.current_device().chip
    return SimpleNamespace(name=chip.name, cube_core_num=chip.cube_cores, vector_core_num=chip.vector_cores)


def current_stream(device: Any = None) -> Stream:
    return Stream()


default_stream = current_stream


def stream(stream: Stream) -> AbstractContextManager[None]:
    return nullcontext()


def device(device: Any) -> AbstractContextManager[None]:
    return nullcontext()


def synchronize(device: Any = None) -> None:
    pass


def empty_cache() -> None:
    pass


def set_compile_mode(jit_compile: bool = False) -> None:
    pass
