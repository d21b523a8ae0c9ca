"""Registers that few kernels touch, and hints, which change no value."""

from typing import Any

from npusim.asc import scalars
from npusim.asc.dtypes import int16, int64
from npusim.asc.enums import AtomicDtype, AtomicOp, MemDsbT
from npusim.asc.tensors import GlobalAddress, GlobalTensor
from npusim.isa.machine import Pipe
from npusim.runtime.core import Modes, here


def init_soc_state() -> None:
    """Return the mask and the atomic mode to their defaults."""
    here().modes = Modes()


def set_sys_workspace(workspace: GlobalAddress) -> None:
    """Only the first call counts."""
    here().library.setdefault("system workspace", workspace)


def get_sys_workspace() -> GlobalAddress:
    core = here()
    if not isinstance(workspace := core.library.get("system workspace"), GlobalAddress):
        core.fatal(
            "undefined", "this kernel has no system workspace", "pass an argument to asc.set_sys_workspace first"
        )
    return workspace


def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    """It steers the scalar unit's atomic store, which the language does not offer."""
    here().library["scalar atomics"] = AtomicDtype(atomic_type), AtomicOp(atomic_op)


def get_store_atomic_config() -> tuple[Any, ...]:
    return tuple(scalars.number(field, int16) for field in here().library.get("scalar atomics", (0, 0)))


def data_sync_barrier(arg0: MemDsbT) -> None:
    """Wait until all earlier accesses to memory have finished."""
    here().flags.barrier(Pipe.ALL)


def data_cache_preload(src: GlobalTensor, cache_offset: int) -> None:
    """A hint."""


def icache_preload(pre_fetch_len: int) -> None:
    """A hint."""


def get_icache_preload_status() -> Any:
    """0 for idle, as it always is here."""
    return scalars.number(0, int64)


def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """A hint: whether the cube unit walks M or N first."""


def metrics_prof_start() -> None:
    """A hint to the vendor's profiler. The simulator always times the whole kernel."""


def metrics_prof_stop() -> None:
    """See `metrics_prof_start`."""
