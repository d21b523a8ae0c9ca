"""Before and after a sort, which works on pairs of a score and an index."""

from npusim.lowering import vector
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, float16, uint32
from npusim.lowering.fields import narrow
from npusim.lowering.gathers import EVEN, FIRST_OF_FOUR, ODD, gather_mask
from npusim.lowering.params import GatherMaskParams
from npusim.lowering.tensors import Tensor


def concat(core: Core, dst: Tensor, src: Tensor) -> Tensor:
    """The 910B sorts scores as they are, so this moves nothing. Returns the tensor that `dst` is from now on."""
    vector.require(core, "concat", FLOATS, dst, src)
    return src


def extract(core: Core, dst_value: Tensor, dst_index: Tensor, src: Tensor, repeat_time: int) -> None:
    """Split 32 pairs a repeat. For float16 the vendor's library takes twice as many indices, and so does this."""
    half = vector.require(core, "extract", FLOATS, dst_value, src) is float16
    vector.require(core, "extract_indices", (uint32,), dst_index)
    repeats = narrow(core, "repeat_time", repeat_time, 8)
    gather_mask(core, dst_value, src, FIRST_OF_FOUR if half else EVEN, False, 0, GatherMaskParams(1, repeats, 8, 0))
    gather_mask(
        core, dst_index, reinterpret(core, src, uint32), ODD, False, 0, GatherMaskParams(1, repeats << half, 8, 0)
    )
