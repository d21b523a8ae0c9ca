"""Flash attention of one head in PTO's tiling.

A cube core takes 128 queries and walks the keys in tiles of 256, as two 128-wide products. Its scores run four tiles
ahead of its products with V. Tiles pass to its two vector cores and back through queues of eight in GM. That much is
published with the times; the row operations of the softmax are those of our own kernel.
"""

import numpy as np

from npusim import InputError, asc, workspace
from npusim.asc import GlobalAddress, GlobalTensor, LocalTensor, PipeID, TPosition
from npusim.asc.runtime.config import KernelType
from npusim.kernels.attention.rows import max_of_rows, scale_rows, spread, subtract_from_rows, sum_of_rows
from npusim.kernels.basic.product import Product, Storage, load_slab, multiply_slab, store
from npusim.kernels.basic.tiles import block_count, convert
from npusim.kernels.binding import bind
from npusim.runtime.arguments import Argument, as_argument

SIDE, KEYS, AHEAD, SLOTS = 128, 256, 4, 8
HALF, ROWS = SIDE // 2, 32  # the queries of a vector core, and those that it has in UB at once
SCORES_READY, WEIGHTS_READY, PRODUCT_READY = range(3)
BY_ROWS, BY_COLUMNS = Storage(SIDE, True), Storage(SIDE, False)
QK = Product(BY_ROWS, BY_ROWS, KEYS, SIDE, SIDE, SIDE, SIDE)
PV = Product(Storage(KEYS, True), BY_COLUMNS, SIDE, SIDE, SIDE, SIDE, SIDE)


def loaded(queue: asc.TQue, source: GlobalTensor, storage: Storage, *extent: int) -> LocalTensor:
    slab = queue.alloc_tensor(source.dtype)
    load_slab(slab, source, storage, *extent)
    queue.enque(slab)
    return queue.deque(source.dtype)


class Cube:
    def __init__(self) -> None:
        pipe, places = asc.TPipe(), (*[TPosition.A1] * 3, TPosition.A2, TPosition.B2, TPosition.CO1)
        self.q, self.k, self.pv, self.a_l0, self.b_l0, self.c_l0 = queues = [asc.TQue(place, 1) for place in places]
        for queue, count, size in zip(queues, (1, 2, 4, 2, 2, 2), (2, 2, 2, 2, 2, 4), strict=True):
            pipe.init_buffer(queue, count, SIDE * SIDE * size)

    def score(self, queries: LocalTensor, k: GlobalTensor, scores: GlobalTensor) -> None:
        for half in (0, SIDE):
            keys, total = loaded(self.k, k, QK.b, half, SIDE, 0, SIDE), self.c_l0.alloc_tensor(asc.float32)
            multiply_slab(total, queries, keys, self.a_l0, self.b_l0, SIDE, SIDE, SIDE, True, True, QK)
            self.k.free_tensor(keys)
            self._store(scores, total, half, QK)
        asc.cross_core_set_flag(SCORES_READY, 2, PipeID.PIPE_FIX)

    def weigh(self, weights: GlobalTensor, v: GlobalTensor, product: GlobalTensor) -> None:
        asc.cross_core_wait_flag(WEIGHTS_READY)
        total = self.c_l0.alloc_tensor(asc.float32)
        for half in (0, SIDE):
            right, left = (loaded(self.pv, *side, 0, SIDE, half, SIDE) for side in ((v, PV.b), (weights, PV.a)))
            multiply_slab(total, left, right, self.a_l0, self.b_l0, SIDE, SIDE, SIDE, half == 0, half > 0, PV)
            self.pv.free_tensor(left)
            self.pv.free_tensor(right)
        self._store(product, total, 0, PV)
        asc.cross_core_set_flag(PRODUCT_READY, 2, PipeID.PIPE_FIX)

    def _store(self, target: GlobalTensor, total: LocalTensor, column: int, product: Product) -> None:
        self.c_l0.enque(total)
        total = self.c_l0.deque(asc.float32)
        store(target, total, 0, column, SIDE, SIDE, product)
        self.c_l0.free_tensor(total)


class Vector:
    def __init__(self, dtype: asc.DataType) -> None:
        pipe, self.dtype = asc.TPipe(), dtype
        self.tiles, self.results = asc.TQue(TPosition.VECIN, 1), asc.TQue(TPosition.VECOUT, 1)
        pipe.init_buffer(self.tiles, 3, ROWS * KEYS * 4)
        pipe.init_buffer(self.results, 2, ROWS * KEYS * 2)

        def floats(count: int) -> LocalTensor:
            pipe.init_buffer(buffer := asc.TBuf(TPosition.VECCALC), count * 4)
            return buffer.get(asc.float32)

        self.out, self.blocks, self.spread = floats(HALF * SIDE + 64), floats(ROWS * KEYS // 8), floats(HALF * 8)
        self.out = self.out[64:]  # 256 B off the tiles, in the other banks
        self.maxima, self.sums, self.latest, self.tile_sums = (floats(HALF) for _ in range(4))
        self.decays = floats(SLOTS * HALF)

    def _load(self, source: GlobalTensor) -> LocalTensor:
        tile = self.tiles.alloc_tensor(asc.float32)
        asc.data_copy(tile, source, ROWS * KEYS)
        self.tiles.enque(tile)
        return self.tiles.deque(asc.float32)

    def _store(self, target: GlobalTensor, tile: LocalTensor) -> None:
        result = self.results.alloc_tensor(self.dtype)
        convert(result, tile, ROWS * KEYS)
        self.results.enque(result)
        result = self.results.deque(self.dtype)
        asc.data_copy(target, result, ROWS * KEYS)
        self.results.free_tensor(result)

    def start(self) -> None:
        asc.duplicate(self.maxima, -3e38, HALF)
        asc.duplicate(self.sums, 0.0, HALF)
        asc.duplicate(self.out, 0.0, HALF * SIDE)

    def softmax(self, scores: GlobalTensor, weights: GlobalTensor, slot: int) -> None:
        asc.cross_core_wait_flag(SCORES_READY)
        for row in range(0, HALF, ROWS):
            tile, latest = self._load(scores[row * KEYS :]), self.latest[row:]
            asc.muls(tile, tile, SIDE**-0.5, ROWS * KEYS)
            max_of_rows(latest, tile, self.blocks, ROWS, KEYS)
            asc.max(latest, latest, self.maxima[row:], ROWS)
            spread(self.spread, latest, ROWS)
            subtract_from_rows(tile, self.spread, self.blocks, ROWS, KEYS)
            asc.exp(tile, tile, ROWS * KEYS)
            self._store(weights[row * KEYS :], tile)
            sum_of_rows(self.tile_sums[row:], tile, self.blocks, ROWS, KEYS)
            self.tiles.free_tensor(tile)
        decay = self.decays[slot * HALF :]
        asc.sub(decay, self.maxima, self.latest, HALF)
        asc.exp(decay, decay, HALF)
        asc.fused_mul_add(self.sums, decay, self.tile_sums, HALF)
        self.maxima, self.latest = self.latest, self.maxima
        asc.cross_core_set_flag(WEIGHTS_READY, 2, PipeID.PIPE_MTE3)

    def update(self, product: GlobalTensor, slot: int) -> None:
        asc.cross_core_wait_flag(PRODUCT_READY)
        tile = self._load(product)
        spread(self.spread, self.decays[slot * HALF :], HALF)
        scale_rows(self.out, self.spread, HALF, SIDE)
        asc.add(self.out, self.out, tile, HALF * SIDE)
        self.tiles.free_tensor(tile)

    def finish(self, out: GlobalTensor) -> None:
        asc.duplicate(self.latest, 1.0, HALF)
        asc.div(self.latest, self.latest, self.sums, HALF)
        spread(self.spread, self.latest, HALF)
        scale_rows(self.out, self.spread, HALF, SIDE)
        self._store(out, self.out)


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def pto_kernel(
    q: GlobalAddress, k: GlobalAddress, v: GlobalAddress, out: GlobalAddress,
    scores: GlobalAddress, weights: GlobalAddress, products: GlobalAddress, bands: int, tiles: int,
) -> None:  # fmt: skip
    block, row = asc.get_block_idx() // asc.get_task_ratio(), asc.get_sub_block_idx() * HALF

    def slot(queue: GlobalAddress, tile: int, width: int) -> GlobalTensor:
        return bind(queue + ((block * SLOTS + tile % SLOTS) * SIDE + row) * width)

    if asc.ascend_is_aic():
        cube = Cube()
        for band in range(block, bands, asc.get_block_num()):
            queries = loaded(cube.q, bind(q), QK.a, band * SIDE, SIDE, 0, SIDE)
            for tile in range(-AHEAD, tiles):
                if tile + AHEAD < tiles:
                    cube.score(queries, bind(k + (tile + AHEAD) * KEYS * SIDE), slot(scores, tile + AHEAD, KEYS))
                if tile >= 0:
                    cube.weigh(slot(weights, tile, KEYS), bind(v + tile * KEYS * SIDE), slot(products, tile, SIDE))
            cube.q.free_tensor(queries)
    else:
        vector = Vector(q.dtype)
        for band in range(block, bands, asc.get_block_num()):
            vector.start()
            for tile in range(-AHEAD, tiles):
                if (ahead := tile + AHEAD) < tiles:
                    vector.softmax(slot(scores, ahead, KEYS), slot(weights, ahead, KEYS), ahead % SLOTS)
                if tile >= 0:
                    vector.update(slot(products, tile, SIDE), tile % SLOTS)
            vector.finish(bind(out + (band * SIDE + row) * SIDE))


def pto_attention(q: np.ndarray | Argument, k: object, v: object, out: object) -> None:
    (queries, width), keys = q.shape, as_argument(k).shape[0]
    if width != SIDE or queries % SIDE or keys % KEYS or q.dtype.itemsize != 2:
        raise InputError(f"PTO's tiling needs 16-bit heads of {SIDE}, and whole tiles of {SIDE} by {KEYS}")
    blocks = block_count(None, queries // SIDE, cube=True)
    queues = (
        workspace(np.empty((blocks, SLOTS, SIDE, columns), dtype))
        for columns, dtype in ((KEYS, np.float32), (KEYS, q.dtype), (SIDE, np.float32))
    )
    pto_kernel[blocks](q, k, v, out, *queues, queries // SIDE, keys // KEYS)
