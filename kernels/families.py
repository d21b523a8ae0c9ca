"""The attention kernels by the names that case files give their families."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from npusim.kernels.attention.flash import ck_attention, flash_attention, flashinfer_attention
from npusim.kernels.attention.fusion import fusion_attention
from npusim.kernels.attention.operands import Tensor
from npusim.kernels.attention.qd8 import qd8_attention
from npusim.kernels.attention.tiling import Tile, Tiling
from npusim.kernels.attention.xqa import xqa_attention
from npusim.kernels.serving.inference import infer_attention

_KERNELS: dict[str, Callable[..., Any]] = {
    "flash": flash_attention,
    "ck": ck_attention,
    "flashinfer": flashinfer_attention,
    "xnnpack": qd8_attention,
}


def run_family(family: str, arguments: dict[str, Any], tile: Tile = None) -> dict[str, Tensor]:
    """Run a kernel on the arguments of its reference. The results are by name: "out", and fusion's statistics."""
    if family == "fusion":
        return dict(zip(("out", "softmax_max", "softmax_sum"), fusion_attention(**arguments, tile=tile), strict=False))
    if family == "infer":
        return {"out": infer_attention(**arguments, tile=tile)[0]}
    if family == "xqa":  # the chip has no fp8, so probabilities stay in q's type and need no scale
        arguments = {name: value for name, value in arguments.items() if name not in ("p_dtype", "x_scale")}
        tiling, tile_size = Tiling.of(tile), arguments.pop("tile_size", None)
        return {"out": xqa_attention(**arguments, tile=replace(tiling, cols=tiling.cols or tile_size))}
    return {"out": _KERNELS[family](**arguments, tile=tile)}
