"""SelectWithBytesMask and DropOut. Ascend C has them; pyasc does not."""

from npusim.asc.python.core import here
from npusim.asc.tensors import LocalTensor
from npusim.lowering.library import bytemasks
from npusim.lowering.library.bytemasks import DropOutShapeInfo, SelectWithBytesMaskShapeInfo


def select_with_bytes_mask(
    dst: LocalTensor,
    src0: LocalTensor | float,
    src1: LocalTensor | float,
    mask: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    info: SelectWithBytesMaskShapeInfo,
    is_reuse_mask: bool = True,
) -> None:
    """A mask element of 0 takes `src0`, and any other `src1`. One of the two is a scalar.

    Mask rows that are longer than the source's are closed up in place, unless `is_reuse_mask` is false.
    """
    core = here()
    bytemasks.select_with_bytes_mask(core, dst, src0, src1, mask, shared_tmp_buffer, info._read(core), is_reuse_mask)


def drop_out(
    dst: LocalTensor,
    src: LocalTensor,
    mask: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    keep_prob: float,
    info: DropOutShapeInfo,
    drop_out_mode: int = 0,
) -> None:
    """Keep what the mask marks, times `1 / keep_prob`.

    Modes 1 and 2 have a byte for each value, and 3 and 4 a bit; 1 and 4 have padded rows, which are closed up in
    place. Mode 0 guesses from the shape, and takes short rows of bits for bytes.
    """
    core = here()
    bytemasks.drop_out(core, dst, src, mask, shared_tmp_buffer, keep_prob, info._read(core), drop_out_mode)
