"""4:2 sparsity: B keeps two of every four elements along K, and an index for each in a memory of its own."""

from npusim.isa.machine import FRACTAL, INDEX_SHARE, Pipe, Space
from npusim.isa.records import MMAD, Function, Hf32, Initial, Op
from npusim.lowering import scratch, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import int8, int32, uint8
from npusim.lowering.fields import at_most
from npusim.lowering.memo import remembered
from npusim.lowering.mmad import require_memories, unit_flag
from npusim.lowering.moves import emit_copy, route
from npusim.lowering.params import LoadData2DParams, MmadParams
from npusim.lowering.tensors import Tensor, places

INDEX_FRACTAL = FRACTAL // INDEX_SHARE
DEPTH = 64  # elements of A along K that meet one fractal of B


@remembered
def load(core: Core, dst: Tensor, src: Tensor, indices: Tensor, params: LoadData2DParams) -> None:
    """Moves `repeat_times` adjacent fractals, from `start_index` on, and their indices. No other field counts."""
    vector.require(core, "load_data_with_sparse", (int8,), dst, src)
    vector.require(core, "sparse_indices", (uint8,), indices)
    if indices.space != Space.L1:
        core.fatal("argument.sparse-indices", tensor=indices, space=indices.space)
    if (pipe := route(core, dst, src, {(Space.L1, Space.L0B)}, "load_data_with_sparse")) is None:
        return
    start, repeats, *_ = params._read(core)
    for target, source, size in ((dst, src, FRACTAL), (_indices_of(core, dst), indices, INDEX_FRACTAL)):
        emit_copy(core, pipe, target, source[start * size :], repeats, size, (size, size))


@remembered
def mmad(core: Core, dst: Tensor, fm: Tensor, filter: Tensor, params: MmadParams) -> None:
    """dst = fm @ B, plus the initial value, where `filter` is B packed and `k` counts the columns of `fm`."""
    require_memories(core, dst, fm, filter)
    if (dst.dtype, fm.dtype, filter.dtype) != (int32, int8, int8):
        vector.wrong_types(core, "mmad_with_sparse", (dst.dtype, fm.dtype, filter.dtype), (int8, int32))
    m, n, k, _, flag, from_table, clear, _ = params._read(core)
    m, n, k = at_most(core, "m", m, 4095), at_most(core, "n", n, 4095), at_most(core, "k", k, 4095)
    if not core.has(Pipe.M, Space.L0C) or not (m and n and k):
        return
    initial = Initial.ZERO if clear else Initial.DESTINATION  # the library does not pass `is_bias` on
    if m == 1 or k % DEPTH:
        core.refuse("sparse-shape")
    if from_table and initial != Initial.ZERO:
        core.refuse("sparse-bias")
    kind = Op.MMAD, Pipe.M, Function.SPARSE, initial, int32.code, int8.code
    operands = places(dst, fm, filter, _indices_of(core, filter))
    core.emit(Pipe.M, MMAD.pack(*kind, *operands, m, n, k, 2 * k // DEPTH, unit_flag(core, flag), Hf32.OFF))


def _indices_of(core: Core, weights: Tensor) -> Tensor:
    """They lie as their elements of L0B do, in a quarter of the bytes."""
    size = core.launch.memories.capacity[Space.INDEX]
    return scratch.unnamed(core, "the sparse indices", 0, size, uint8, Space.INDEX)[weights.address // INDEX_SHARE :]
