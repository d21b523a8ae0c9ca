"""Streams and devices. There is one card, and a launch has finished when it returns, so nothing is ever waited for."""

from enum import Enum
from typing import Any

from npusim import runtime
from npusim.asc.runtime.config import Platform
from npusim.asc.unsupported import stand_ins
from npusim.errors import InputError

__all__ = [
    "DeviceInfoType",
    "DeviceModuleType",
    "acl_finalize",
    "acl_init",
    "create_stream",
    "current_device",
    "current_platform",
    "current_stream",
    "current_tick",
    "default_device",
    "destroy_stream",
    "device_count",
    "device_info",
    "free_mem",
    "get_soc_version",
    "is_available",
    "is_initialized",
    "is_model",
    "reset_device",
    "set_device",
    "set_soc_version",
    "synchronize",
    "synchronize_device",
    "use_model",
    "use_npu",
]


class DeviceModuleType(Enum):
    """Which cores `device_info` counts: AICORE means the cube cores."""

    RT_MODULE_TYPE_AICORE = 4
    RT_MODULE_TYPE_VECTOR_CORE = 7


class DeviceInfoType(Enum):
    """What `device_info` is asked; pyasc has only the number of cores."""

    INFO_TYPE_CORE_NUM = 3


def current_platform() -> str:
    """The name of the current Device's chip."""
    return runtime.current_device().chip.name


def get_soc_version() -> Platform:
    """A chip from the user's own file passes for the default one."""
    return next((platform for platform in Platform if platform.value == current_platform()), Platform.Ascend910B1)


def set_soc_version(soc_verison: Platform) -> None:  # pyasc's spelling
    """The chip is taken unless `--chip` or `Device(chip)` named one."""
    runtime.current_device()._suggest_chip(Platform(soc_verison).value)


def device_info(module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None) -> int:
    """How many cube cores or vector cores the chip has."""
    chip = runtime.current_device().chip
    return chip.cube_cores if module_type is DeviceModuleType.RT_MODULE_TYPE_AICORE else chip.vector_cores


def current_tick() -> int:
    """The simulated cycles of all launches so far."""
    device = runtime.current_device()
    return round(sum(run.time_us or 0.0 for run in device.runs) * device.chip.mhz)


def device_count() -> int:
    """Always 1."""
    return 1


def current_device() -> int:
    """Always 0, whatever `set_device` was given."""
    return 0


def set_device(device_id: int) -> None:
    """Any number from 0 stands for the one simulated card."""
    if not isinstance(device_id, int) or device_id < 0:
        raise InputError(f"a device is a number from 0, not {device_id!r}")


def current_stream(device_id: int | None = None) -> int:
    """Always 0: launches run in the order of their calls."""
    return 0


def create_stream(priority: int = 0) -> int:
    """Always 0: launches run in the order of their calls."""
    return 0


def is_available() -> bool:
    """Always True: the simulated card needs no set-up."""
    return True


def synchronize(stream_handle: Any = None, timeout: int = 0) -> None:
    """Returns at once, since every launch has finished."""


def destroy_stream(stream_handle: Any) -> None:
    """Does nothing, since a stream holds nothing."""


def reset_device(device_id: int | None = None) -> None:
    """Does nothing: the Device keeps its memory and its runs."""


def synchronize_device() -> None:
    """Does nothing: the simulated card has nothing to wait for, set up or free."""


def use_model(custom_lib_prefix: str | None = None) -> None:
    """Does nothing, since both backends are the simulator."""


default_device = current_device
globals().update(stand_ins("lib.runtime."))
is_initialized = is_model = is_available
use_npu = use_model
acl_init = acl_finalize = free_mem = synchronize_device
