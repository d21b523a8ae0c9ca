"""The form of Fixpipe that only Ascend C has."""

from typing import Any

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.lowering.enums import CO2Layout
from npusim.lowering.fixpipe import fixpipe
from npusim.lowering.params import FixpipeParamsV220
from npusim.lowering.tensors import Tensor


@needs(Needs.REGISTERS)
def fixpipe_bursts(core: CppCore, dst: Tensor, src: Tensor, given: dict[str, Any], words: Tensor | None = None) -> None:
    """With FixpipeParams. A burst is a column of fractals, and each of its rows takes two blocks of L0C."""
    rows, matrices = given["blocks"] // 2, given["rows"]
    params = FixpipeParamsV220(16 * given["bursts"], rows, rows + -rows % 16 + 16 * given["src_gap"], given["dst_gap"])
    params.quant_pre, params.deq_scalar = given["quant_pre"], given["deq_scalar"]
    params.relu_en, params.unit_flag = given["relu_en"], given["unit_flag"]
    if matrices["nz2nd_en"]:
        params.n_size, params.nd_num = matrices["original_n_size"], matrices["nd_num"]
        params.src_nd_stride, params.dst_nd_stride = matrices["src_nd_stride"], matrices["dst_nd_stride"]
    else:
        params.dst_stride += given["blocks"] * dst.dtype.sizeof() // 4
    fixpipe(core, dst, src, params, CO2Layout.ROW_MAJOR if matrices["nz2nd_en"] else CO2Layout.NZ, words)
