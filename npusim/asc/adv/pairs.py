"""Before and after a sort, which works on pairs of a score and an index."""

from npusim.asc import vector
from npusim.asc.dtypes import FLOATS, float16, uint32
from npusim.asc.gathers import gather_mask
from npusim.asc.params import GatherMaskParams, narrow
from npusim.asc.tensors import LocalTensor
from npusim.runtime.core import here

EVEN, ODD, FIRST_OF_FOUR = 1, 2, 3  # gather_mask's patterns


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: int) -> None:
    """The 910B sorts scores as they are, so this moves nothing: `dst` becomes another name for `src`."""
    vector.require(here(), "concat", FLOATS, dst, src)
    dst._become(src)


def extract(dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: int) -> None:
    """Split 32 pairs a repeat. For float16 the vendor's library takes twice as many indices, and so does this."""
    core = here()
    half = vector.require(core, "extract", FLOATS, dst_value, src) is float16
    vector.require(core, "extract of indices", (uint32,), dst_index)
    repeats = narrow(core, "repeat_time", repeat_time, 8)
    gather_mask(dst_value, src, FIRST_OF_FOUR if half else EVEN, False, 0, GatherMaskParams(1, repeats, 8, 0))
    gather_mask(dst_index, src.reinterpret_cast(uint32), ODD, False, 0, GatherMaskParams(1, repeats << half, 8, 0))
