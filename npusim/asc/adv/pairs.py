"""Before and after a sort, which works on pairs of a score and an index."""

from npusim.asc.python.core import here
from npusim.asc.tensors import LocalTensor
from npusim.lowering.library import pairs


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: int) -> None:
    """The 910B sorts scores as they are, so this moves nothing: `dst` becomes another name for `src`."""
    dst._become(pairs.concat(here(), dst, src))


def extract(dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: int) -> None:
    """Split 32 pairs a repeat. For float16 the vendor's library takes twice as many indices, and so does this."""
    pairs.extract(here(), dst_value, dst_index, src, repeat_time)
