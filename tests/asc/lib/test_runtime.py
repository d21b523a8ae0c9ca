"""pyasc's calls for devices and streams."""

import numpy as np
import pytest

import npusim
from npusim import asc
from npusim.asc.lib import runtime
from npusim.asc.runtime.config import Backend, Platform, set_platform


@asc.jit
def idle(x):
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@pytest.mark.parametrize(("named", "chip", "cubes"), [((), "Ascend910B4", 20), (("910B2",), "Ascend910B2", 24)])
@pytest.mark.parametrize("choose", [runtime.set_soc_version, lambda chip: set_platform(Backend.NPU, chip)])
def test_a_script_chooses_the_chip_unless_the_user_did(choose, named, chip, cubes):
    with npusim.Device(*named):
        choose(Platform.Ascend910B4)
        assert runtime.current_platform() == runtime.get_soc_version().value == chip
        counts = [
            runtime.device_info(kind, runtime.DeviceInfoType.INFO_TYPE_CORE_NUM) for kind in runtime.DeviceModuleType
        ]
        assert counts == [cubes, 2 * cubes]


def test_set_up_and_tear_down_lose_no_run():
    with npusim.Device() as device:
        runtime.use_model()
        runtime.acl_init()
        runtime.set_device(3)
        assert runtime.is_available() and (runtime.device_count(), runtime.current_device()) == (1, 0)
        stream = runtime.create_stream()
        run = idle[1, stream](np.zeros(8, np.float32))
        runtime.synchronize(runtime.current_stream())
        runtime.destroy_stream(stream)
        runtime.reset_device()
        assert device.runs == [run] and runtime.current_tick() == round(run.time_us * device.chip.mhz) > 0


def test_a_device_is_a_number():
    with pytest.raises(npusim.InputError, match="npu:0"):
        runtime.set_device("npu:0")
