"""What pyasc offers and npusim does not. Using any of it is an error that says so; docs/support.md lists it all."""

from typing import Any, NoReturn

from npusim.asc.python.core import CURRENT, here
from npusim.check.faults import Fault
from npusim.errors import InputError
from npusim.messages.writer import word

# By the limit of the messages that explains them.
GAPS = {
    "scatter": "scatter",
    "proposals": ("mrg_sort4 proposal_concat proposal_extract rp_sort16"),
    "newer-loads": ("LoadData2DParamsV2 LoadData2dTransposeParamsV2 LoadData3DParamsV1"),
    "image-preprocessor": (
        "AippChannelPaddingParams AippColorSpaceConvParams AippDataTypeConvParams AippInputFormat AippPaddingParams "
        "AippParams AippSingleLineParams AippSwapParams LoadImageToLocalParams load_image_to_local set_aipp_functions"
    ),
    "collectives": "get_hccl_context set_hccl_context",
    "tensor-lists": "ListTensorDesc TensorDesc",
    "memory-checks": "CheckLocalMemoryIAParam check_local_memory_ia",
    "inline-cpp": "inline void",
    "driver": " ".join(
        f"lib.runtime.{name}"
        for name in """CoreType Function Kernel Memory MemorySizes MsprofTaskType ProfilingCommandHandle c2c_ctrl_addr
        call_print_interface check_device_handle copy_data_from_device copy_data_to_device free launch_kernel
        magic_elf_value malloc memcpy msprof_task_type npu_utils register_device_binary_kernel register_function
        set_pro_switch unregister_device_binary_kernel""".split()
    ),
    "buffer-handles": (
        "TBuf.init_buf_handle TBuf.init_start_buf_handle TQueBind.init_buf_handle TQueBind.init_start_buf_handle"
    ),
    "buf-as-queue": (
        "TBuf.deque TBuf.enque TBuf.free_all_event TBuf.get_tensor_count_in_que TBuf.has_idle_buffer "
        "TBuf.has_tensor_in_que TBuf.vacant_in_que"
    ),
    "debugger-output": ("LocalTensor.print LocalTensor.to_file"),
    "base-address": ("TPipe.get_base_addr"),
}
NAMES = {name: why for why, names in GAPS.items() for name in names.split()}


class StandIn:
    """Takes the place of a function, class or enumeration, so that importing a kernel works and running it explains."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        if CURRENT.get(None) is not None:
            here().fatal("argument.unsupported-name", name=self._name, limit=NAMES[self._name])
        fault = Fault("argument.unsupported-name", {"name": self._name, "limit": NAMES[self._name]}, [])
        raise InputError("{}; {}".format(*word(fault, "pyasc", ())))

    def __getattr__(self, member: str) -> "StandIn":
        if member.startswith("_"):
            raise AttributeError(member)
        return self


def stand_ins(prefix: str = "") -> dict[str, StandIn]:
    """For the names of one module or class."""
    return {name.removeprefix(prefix): StandIn(name) for name in NAMES if name.rpartition(".")[0] == prefix[:-1]}


def add_stand_ins(*classes: type) -> None:
    """Give classes the methods that they lack."""
    for cls in classes:
        for name, stand_in in stand_ins(f"{cls.__name__}.").items():
            setattr(cls, name, stand_in)
