"""What pyasc offers and npusim does not. Using any of it is an error that says so; docs/support.md lists it all."""

from typing import Any, NoReturn

from npusim.errors import InputError
from npusim.runtime.core import CURRENT, Core, here

# Each reason, with what to do instead, and the names or cases that it covers.
GAPS = {
    ("the 910B has no such instruction", "use gather, with the offsets inverted"): "scatter",
    ("the 910B has no such instruction", "use sort32 and mrg_sort"): (
        "mrg_sort4 proposal_concat proposal_extract rp_sort16"
    ),
    ("the 910B has no such load", "use LoadData2DParams, LoadData2dTransposeParams or LoadData3DParamsV2"): (
        "LoadData2DParamsV2 LoadData2dTransposeParamsV2 LoadData3DParamsV1"
    ),
    ("the image preprocessor is not simulated", "convert the image on the host or on the vector cores"): (
        "AippChannelPaddingParams AippColorSpaceConvParams AippDataTypeConvParams AippInputFormat AippPaddingParams "
        "AippParams AippSingleLineParams AippSwapParams LoadImageToLocalParams load_image_to_local set_aipp_functions"
    ),
    ("4:2 sparsity is not simulated", "use mmad on the dense matrix"): "load_data_with_sparse mmad_with_sparse",
    ("there is one simulated card", "pass the data as an argument"): "get_hccl_context set_hccl_context",
    ("GM has no raw addresses here", "pass each tensor as an argument"): "ListTensorDesc TensorDesc",
    ("every access is checked already", "remove the call"): "CheckLocalMemoryIAParam check_local_memory_ia",
    ("C++ cannot run here", "write it with asc calls"): "inline void",
    ("there is no driver here", "pass arrays to a launch, which copies and runs them"): " ".join(
        f"lib.runtime.{name}"
        for name in """CoreType Function Kernel Memory MemorySizes MsprofTaskType ProfilingCommandHandle c2c_ctrl_addr
        call_print_interface check_device_handle copy_data_from_device copy_data_to_device free launch_kernel
        magic_elf_value malloc memcpy msprof_task_type npu_utils register_device_binary_kernel register_function
        set_pro_switch unregister_device_binary_kernel""".split()
    ),
    ("buffers have no handles here", "use init_buffer, on a TPipe or a TBufPool"): (
        "TBuf.init_buf_handle TBuf.init_start_buf_handle TQueBind.init_buf_handle TQueBind.init_start_buf_handle"
    ),
    ("a TBuf is no queue", "use a TQue"): (
        "TBuf.deque TBuf.enque TBuf.free_all_event TBuf.get_tensor_count_in_que TBuf.has_idle_buffer "
        "TBuf.has_tensor_in_que TBuf.vacant_in_que"
    ),
    ("it exists only in the vendor's CPU debugger", "use print or asc.dump_tensor"): (
        "LocalTensor.print LocalTensor.to_file"
    ),
    ("it exists only in the vendor's CPU debugger", "use get_phy_addr: local addresses start at 0"): (
        "TPipe.get_base_addr"
    ),
}
NAMES = {name: why for why, names in GAPS.items() for name in names.split()}
CASES = {
    "Matmul.set_sparse_index": ("4:2 sparsity is not simulated", "pass the dense matrix"),
    "Matmul.iterate with local_c_matrix": ("Matmul lays out L0C itself", "leave it out, or use mmad"),
    "Matmul with enable_mix_dual_master": ("it needs shared operands, which pyasc cannot declare", "leave it out"),
    "a copy from UB to L1": ("the 910B does it by a message to the cube core", "go through GM, with a cross-core flag"),
    "a 3D load that wraps at a boundary": ("ring buffers in L1 are not simulated", "load the two parts in turn"),
    "a 3D load that repeats with gaps": ("the vendor does not give its layout", "issue one load for each repeat"),
    "a filter over a part of a block of channels": ("packed channels are not simulated", "pad the channels to 32 B"),
    "the compare-mask register with UB full": ("it is kept in the last 32 B of UB", "leave those free"),
}


def refuse(core: Core, what: str) -> NoReturn:
    reason, fix = NAMES.get(what) or CASES[what]
    core.fatal("argument", f"npusim does not support {what}: {reason}", fix)


class StandIn:
    """Takes the place of a function, class or enumeration, so that importing a kernel works and running it explains."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        if CURRENT.get(None) is None:
            raise InputError("npusim does not support {}: {}; {}".format(self._name, *NAMES[self._name]))
        refuse(here(), self._name)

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
