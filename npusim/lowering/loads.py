"""Filling the cube unit's memories: constants, and fractals into L0A and L0B."""

from npusim.isa.machine import BLOCK, FRACTAL, Pipe, Space
from npusim.isa.records import COPY, LOAD_TRANSPOSED, Fill, Op
from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32, bfloat16, float16, float32, int4, int8, int32, uint8, uint32
from npusim.lowering.fields import at_most, encode
from npusim.lowering.memo import remembered
from npusim.lowering.moves import emit_copy, route
from npusim.lowering.params import InitConstValueParams, LoadData2DParams, LoadData2dTransposeParams
from npusim.lowering.tensors import Tensor, places

FROM_L1 = {(Space.L1, Space.L0A), (Space.L1, Space.L0B)}
LOAD_ROUTES = FROM_L1 | {(Space.GM, Space.L0A), (Space.GM, Space.L0B), (Space.GM, Space.L1)}
FRACTAL_TYPES = (*B16_B32, int8, uint8)  # from L1, int4 too
SQUARE_TYPES = (float16, bfloat16, float32, int32, uint32, int8, uint8, int4)  # also those of 3D loads


@remembered
def init_const_value(core: Core, dst: Tensor, params: InitConstValueParams) -> None:
    """Fill L1 in blocks, or L0A or L0B in fractals."""
    if dst.space not in (Space.L1, Space.L0A, Space.L0B):
        core.fatal("argument.fill-memory", space=dst.space)
    code = vector.require(core, "init_const_value", B16_B32, dst).code
    pipe, unit = (Pipe.MTE2, BLOCK) if dst.space == Space.L1 else (Pipe.MTE1, FRACTAL)
    fields = zip(("repeat_times", "block_num", "dst_gap"), params._read(core), strict=True)
    rows, blocks, gap = (at_most(core, name, value, 32767) for name, value in fields)
    value, _ = encode(core, params.init_value, dst.dtype)
    if core.has(pipe, dst.space) and rows and blocks:
        shape = 0, rows, 0, (blocks + gap) * unit, 0, 0, blocks * unit
        core.emit(pipe, COPY.pack(Op.COPY, pipe, 0, 0, code, code, *places(dst, None), *shape, Fill.VALUE, value))


@remembered
def load_2d(core: Core, dst: Tensor, src: Tensor, params: LoadData2DParams) -> None:
    """Repeat r moves source fractal `start_index + r * src_stride` to fractal `r * (1 + dst_gap)`."""
    if (pipe := route(core, dst, src, LOAD_ROUTES, "load_data")) is None:
        return
    vector.require(core, "load_data", FRACTAL_TYPES if src.space is Space.GM else (*FRACTAL_TYPES, int4), dst)
    start, repeats, stride, gap, transpose, backwards = params._read(core)
    if backwards and dst.space != Space.L1:
        core.fatal("argument.backwards-load")
    src = src[start * FRACTAL * 8 // src.dtype.bitwidth :] if start else src
    pitches = (1 + gap) * FRACTAL, stride * (-FRACTAL if backwards else FRACTAL)
    if not transpose:
        emit_copy(core, pipe, dst, src, repeats, FRACTAL, pitches)
    elif src.space != Space.L1 or src.dtype.bitwidth != 16:
        core.fatal("argument.transposing-load", dtype=src.dtype, space=src.space)
    else:
        _emit_transposed(core, dst, src, repeats, pitches[1], pitches[0], FRACTAL)


@remembered
def load_transposed(core: Core, dst: Tensor, src: Tensor, params: LoadData2dTransposeParams) -> None:
    """Transposes squares of one fractal (16 bits), two (8 and 32 bits) or four (4 bits)."""
    routes = {(Space.L1, Space.L0B)} if dst.dtype is int4 else FROM_L1
    if route(core, dst, src, routes, "load_data_with_transpose") is None:
        return
    vector.require(core, "load_data_with_transpose", SQUARE_TYPES, dst)
    start, repeats, stride, gap, piece_gap, backwards = params._read(core)
    square = FRACTAL * {16: 1, 4: 4}.get(dst.dtype.bitwidth, 2)
    if backwards and stride and repeats > 1:
        core.note("portability.manual-or-library", point="backwards-transposing-load")
    src = src[start * square * 8 // src.dtype.bitwidth :]
    _emit_transposed(core, dst, src, repeats, stride * square, (1 + gap) * FRACTAL, (1 + piece_gap) * FRACTAL)


def _emit_transposed(core: Core, dst: Tensor, src: Tensor, squares: int, *pitches: int) -> None:
    kind = Op.LOAD_TRANSPOSED, Pipe.MTE1, 0, 0, dst.dtype.code, dst.dtype.code
    if squares:
        core.emit(Pipe.MTE1, LOAD_TRANSPOSED.pack(*kind, *places(dst, src), squares, *pitches))
