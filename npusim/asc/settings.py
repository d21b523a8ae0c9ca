"""Registers that few kernels touch, and hints, which change no value."""

from typing import Any

from npusim.asc.python import scalars
from npusim.asc.python.core import here
from npusim.asc.tensors import GlobalAddress, GlobalTensor
from npusim.lowering import atomics, system
from npusim.lowering.dtypes import int16, int64
from npusim.lowering.enums import AtomicDtype, AtomicOp


def init_soc_state() -> None:
    """Return the mask, the atomic mode and the padding value of 3D loads to their defaults."""
    system.init_soc_state(here())


def set_sys_workspace(workspace: GlobalAddress) -> None:
    """Only the first call counts."""
    system.set_sys_workspace(here(), workspace._tensor())


def get_sys_workspace() -> GlobalAddress:
    """What `set_sys_workspace` was given."""
    workspace = system.get_sys_workspace(here())
    return GlobalAddress(workspace.view, workspace.address)


def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    """It steers the scalar unit's atomic store, which the language does not offer."""
    atomics.set_store_config(here(), atomic_type, atomic_op)


def get_store_atomic_config() -> tuple[Any, ...]:
    """The type and the operation."""
    return tuple(scalars.number(field, int16) for field in atomics.store_config(here()))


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
