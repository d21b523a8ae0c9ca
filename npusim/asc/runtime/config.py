"""Choosing the chip and the kind of kernel."""

from enum import Enum

from npusim.runtime import current_device

__all__ = ["Backend", "KernelType", "Platform", "set_platform"]


class Backend(Enum):
    """pyasc's choice between the vendor's simulator and a card. Both run here."""

    Model = "Model"
    NPU = "NPU"


class Platform(Enum):
    """The chips that pyasc knows. `npusim chips` prints their figures."""

    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B2C = "Ascend910B2C"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend910B4_1 = "Ascend910B4-1"
    Ascend910_9362 = "Ascend910_9362"
    Ascend910_9372 = "Ascend910_9372"
    Ascend910_9381 = "Ascend910_9381"
    Ascend910_9382 = "Ascend910_9382"
    Ascend910_9391 = "Ascend910_9391"
    Ascend910_9392 = "Ascend910_9392"


class KernelType(Enum):
    """The cores of a block: AIC is a cube core and AIV a vector core, so 1_2 has one and two.

    Cross-core flags work only in the MIX types.
    """

    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: int | None = None, check: bool = True
) -> None:
    """Both backends run on the simulator. The chip is taken unless `--chip` or `Device(chip)` named one."""
    Backend(backend)
    if soc_version is not None:
        current_device()._suggest_chip(Platform(soc_version).value)
