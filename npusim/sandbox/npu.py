"""Stands in for `torch.npu`: one card, on which a launch has finished when it returns."""

from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from npusim import runtime


class Stream:
    """All streams are one, on which launches run in the order of their calls."""

    npu_stream = 0

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device = torch.device("npu", 0)

    def synchronize(self) -> None:
        """Does nothing: every launch has ended when its call returns."""
        pass

    def wait_stream(self, stream: "Stream") -> None:
        """Does nothing: every launch has ended when its call returns."""
        pass

    def wait_event(self, event: "Event") -> None:
        """Does nothing: every launch has ended when its call returns."""
        pass


class Event:
    """Measures simulated time: that of the launches between two records."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self._launches = 0

    def record(self, stream: Stream | None = None) -> None:
        """Mark the point after the launches so far."""
        self._launches = len(runtime.current_device().runs)

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds."""
        return (
            sum(run.time_us or 0.0 for run in runtime.current_device().runs[self._launches : end_event._launches])
            / 1000
        )

    def query(self) -> bool:
        """True: what it marks has always happened."""
        return True

    def synchronize(self) -> None:
        """Does nothing: every launch has ended when its call returns."""
        pass


# Random numbers on the card come from the host's generator.
def manual_seed(seed: int) -> None:
    """The card shares the host's generator."""
    torch.default_generator.manual_seed(seed)


def get_rng_state(device: Any = None) -> torch.Tensor:
    """That of the host's generator, which the card shares."""
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    """Restore the host's generator, which the card shares."""
    torch.set_rng_state(new_state)


def is_available() -> bool:
    """True: the simulated card is always there."""
    return True


manual_seed_all = manual_seed
is_initialized = is_bf16_supported = is_available


def is_current_stream_capturing() -> bool:
    """False: graphs are not captured."""
    return False


def _is_in_bad_fork() -> bool:
    return False


def get_amp_supported_dtype() -> list[torch.dtype]:
    """The types that autocast may choose."""
    return [torch.float16, torch.bfloat16]


def device_count() -> int:
    """There is one card."""
    return 1


def current_device() -> int:
    """The index of the one card."""
    return 0


def set_device(device: Any) -> None:
    """Does nothing: there is one card."""
    pass


def get_device_name(device: Any = None) -> str:
    """That of the current Device's chip."""
    return runtime.current_device().chip.name


def get_device_properties(device: Any = None) -> SimpleNamespace:
    """The name and the counts of cores of the current Device's chip."""
    chip = runtime.current_device().chip
    return SimpleNamespace(name=chip.name, cube_core_num=chip.cube_cores, vector_core_num=chip.vector_cores)


def current_stream(device: Any = None) -> Stream:
    """A Stream, which is as good as any other."""
    return Stream()


default_stream = current_stream


def stream(stream: Stream) -> AbstractContextManager[None]:
    """A context that changes nothing: all streams are one."""
    return nullcontext()


def device(device: Any) -> AbstractContextManager[None]:
    """A context that changes nothing: there is one card."""
    return nullcontext()


def synchronize(device: Any = None) -> None:
    """Does nothing: every launch has ended when its call returns."""
    pass


def empty_cache() -> None:
    """Does nothing: the card's memory is not cached."""
    pass


def set_compile_mode(jit_compile: bool = False) -> None:
    """Does nothing: torch's operators are not compiled."""
    pass
