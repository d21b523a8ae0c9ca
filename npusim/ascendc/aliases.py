"""The vendor's toolkit has many small headers, as for each high-level function. Here those paths lead to the whole."""

import functools
import json
from pathlib import Path

from npusim.ascendc.cache import cached
from npusim.ascendc.toolchain import INCLUDE

FOLDERS = {
    "activation": """geglu gelu logsoftmax reglu sigmoid silu simplesoftmax softmax softmaxflash softmaxflashv2
        softmaxflashv3 softmaxgrad swiglu swish""",
    "filter": "dropout",
    "index": "arithprogression",
    "math": """acos acosh asin asinh atan atanh axpy ceil clamp cos cosh cumsum digamma erf erfc exp floor fmod frac
        lgamma log power round sign sin sinh tan tanh trunc xor""",
    "normalization": """batchnorm deepnorm groupnorm layernorm layernorm_grad layernorm_grad_beta layernormgrad
        layernormgradbeta normalize rmsnorm welfordfinalize""",
    "pad": "broadcast pad",
    "quantization": "ascend_antiquant ascend_dequant ascend_quant",
    "reduce": "mean reduce reduce_xor_sum sum",
    "select": "selectwithbytesmask",
    "sort": "sort topk",
    "transpose": "confusion_transpose transdata",
    "utils": "init_global_memory",
}
ROOTS = ("", "adv_api", "lib", "tiling")
ENDINGS = dict.fromkeys((".h", "_utils.h"), "kernel_operator.h") | dict.fromkeys(
    ("_tiling.h", "_tiling_intf.h", "_tilingdata.h"), "tiling/tiling_api.h"
)
OTHERS = {
    "kernel_operator.h": """kernel_pop_stack_buffer.h impl/dav_c220/kernel_operator_reg_others_impl.h
        conv/conv3d/conv3d_api.h conv_backprop/conv3d_bp_filter_api.h conv_backprop/conv3d_bp_input_api.h hccl/hccl.h
        kernel_api.h""",
    "log/log.h": """base/alog_pub.h base/err_msg.h log/error_code.h op_common/op_host/util/platform_util.h
        toolchain/slog.h util/platform_util.h utils/log/asc_cpu_log.h""",
    "register/op_def_registry.h": "register/op_def.h",
    "register/op_impl_registry.h": "exe_graph/runtime/infer_datatype_context.h register/device_op_impl_registry.h",
    "tiling/tiling_api.h": "tiling_api.h",
}


@functools.cache
def _overlay() -> str:
    targets = {
        f"{folder}/{name}{ending}": target
        for folder, names in FOLDERS.items()
        for name in names.split()
        for ending, target in ENDINGS.items()
    } | {path: target for target, paths in OTHERS.items() for path in paths.split()}
    files = [
        {"type": "file", "name": str(INCLUDE / root / path), "external-contents": str(INCLUDE / target)}
        for root in ROOTS
        for path, target in targets.items()
        if not (INCLUDE / root / path).exists()
    ]
    return json.dumps({"version": 0, "roots": files}, ensure_ascii=False)


def options() -> list[str]:
    """For the preprocessor: a virtual file system of clang's that has those paths."""

    def write(path: Path) -> None:
        path.write_text(_overlay(), encoding="utf-8")

    return ["-ivfsoverlay", str(cached(".json", _overlay(), write, lambda: None))]
