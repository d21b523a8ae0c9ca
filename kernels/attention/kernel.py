"""Flash attention as one mixed kernel. Start reading here.

A task is one tile of scores. It passes through four stages, which hand over through slots in GM:

    C1  cube    S = Q K^T                                  cube.py       sets SCORES_READY
    V1  vector  P = exp(S - max), and the running sum      softmax.py    sets PROBS_READY
    C2  cube    P V                                        cube.py       sets PRODUCT_READY
    V2  vector  acc = acc * decay + P V; at last acc / sum output.py

Each core runs its first stage `ahead` tasks before its second, so that neither kind waits for the other:

    cube    C1(0) C1(1) C1(2) C2(0) C1(3) C2(1) ...
    vector        V1(0) V1(1) V1(2) V2(0) V1(3) V2(1) ...

No flag says that a slot is free again. With ahead + 1 slots, the flag that a core last waited for already shows that
the reader has finished with the oldest one.

The variants plug in at three points: sources.py and decoding.py (where K and V come from), scores.py (how scores
change) and visibility.py (what is hidden).
"""

from npusim import asc
from npusim.asc import GlobalAddress, GlobalTensor
from npusim.asc.runtime.config import KernelType
from npusim.kernels.attention.cube import L0_EVENT, L0_HALF, compute_product, compute_scores, load_queries
from npusim.kernels.attention.decoding import decode_cache
from npusim.kernels.attention.output import accumulate, finish
from npusim.kernels.attention.params import (
    CACHE_READY,
    FIRST,
    KEY,
    LAST,
    PROBS_READY,
    PRODUCT_READY,
    SCORES_READY,
    VALUE,
    WITHIN_BLOCK,
    Cache,
    ConstVariant,
    Mask,
    TilingData,
    read_part,
    read_task,
)
from npusim.kernels.attention.parts import merge_parts, read_merge, store_part
from npusim.kernels.attention.rows import RAMP_BYTES, fill_ramp, work_floats
from npusim.kernels.attention.softmax import softmax
from npusim.kernels.attention.visibility import expand_mask
from npusim.kernels.binding import bind


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def flash_attention(
    q: GlobalAddress, k: GlobalAddress, v: GlobalAddress, out: GlobalAddress, softmax_max: GlobalAddress,
    softmax_sum: GlobalAddress, q_rope: GlobalAddress, k_rope: GlobalAddress, page_table: GlobalAddress,
    cache_indir: GlobalAddress, bias: GlobalAddress, slopes: GlobalAddress, mask: GlobalAddress, bits: GlobalAddress,
    sink: GlobalAddress, key_scales: GlobalAddress, key_offsets: GlobalAddress, value_scales: GlobalAddress,
    value_offsets: GlobalAddress, scores_workspace: GlobalAddress, probs_workspace: GlobalAddress,
    product_workspace: GlobalAddress, cache_workspace: GlobalAddress, mask_workspace: GlobalAddress,
    parts_workspace: GlobalAddress, starts: GlobalAddress, tasks: GlobalAddress, views: GlobalAddress,
    tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    """Block b does tasks starts[b] to starts[b + 1]. A tensor that the variant does not use is never touched."""
    pipe = asc.TPipe()
    core = this_block()  # pyasc loses track of nested helpers unless the first one called has none
    if asc.ascend_is_aic():
        run_cube(
            pipe, core, bind(q), bind(k), bind(v), bind(q_rope), bind(k_rope), bind(page_table), bind(cache_indir),
            bind(scores_workspace), bind(probs_workspace), bind(product_workspace), bind(cache_workspace),
            bind(starts), bind(tasks), bind(views), tiling, variant,
        )  # fmt: skip
    else:
        sinks = bind(sink)
        scales, offsets = sinks, sinks  # any float32 tensor stands in for those that are not used
        if variant.cache_scales:  # one vector core decodes K, and the other V
            scales, offsets = bind(key_scales), bind(key_offsets)
            if asc.get_sub_block_idx() == 1:
                scales, offsets = bind(value_scales), bind(value_offsets)
        run_vector(
            pipe, core, bind(k), bind(v), bind(out), bind(softmax_max), bind(softmax_sum), bind(page_table),
            bind(cache_indir), bind(bias), bind(slopes), bind(mask), bind(bits), sinks, scales, offsets,
            bind(scores_workspace), bind(probs_workspace), bind(product_workspace), bind(cache_workspace),
            bind(mask_workspace), bind(parts_workspace), bind(starts), bind(tasks), bind(views), tiling, variant,
        )  # fmt: skip


@asc.jit
def run_cube(
    pipe: asc.TPipe, core: int, q: GlobalTensor, k: GlobalTensor, v: GlobalTensor, q_rope: GlobalTensor,
    k_rope: GlobalTensor, page_table: GlobalTensor, cache_indir: GlobalTensor, scores_gm: GlobalTensor,
    probs_gm: GlobalTensor, product_gm: GlobalTensor, cache_gm: GlobalTensor, starts: GlobalTensor, tasks: GlobalTensor,
    views: GlobalTensor, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    if variant.values_are_keys:
        v = k
    query_l1 = asc.TBuf(asc.TPosition.A1)  # stays while its queries meet all their keys
    probs_l1 = asc.TQue(asc.TPosition.A1, 1)
    kv_l1 = asc.TQue(asc.TPosition.B1, 1)
    left_l0 = asc.TBuf(asc.TPosition.A2)  # the halves of these two take turns, and share their flags
    right_l0 = asc.TBuf(asc.TPosition.B2)
    result_l0 = asc.TQue(asc.TPosition.CO1, 1)
    pipe.init_buffer(query_l1, tiling.query_bytes)
    pipe.init_buffer(probs_l1, 1, tiling.probs_bytes)
    pipe.init_buffer(kv_l1, tiling.kv_buffers, tiling.kv_bytes)
    pipe.init_buffer(left_l0, 2 * L0_HALF)
    pipe.init_buffer(right_l0, 2 * L0_HALF)
    pipe.init_buffer(result_l0, 2, tiling.tile_rows * tiling.span * 4)
    queries, l0a, l0b = query_l1.get(q.dtype), left_l0.get(q.dtype), right_l0.get(q.dtype)

    queries_free = pipe.alloc_event_id(asc.HardEvent.MTE1_MTE2)
    asc.set_flag(asc.HardEvent.MTE1_MTE2, queries_free)
    asc.set_flag(asc.HardEvent.M_MTE1, L0_EVENT)
    asc.set_flag(asc.HardEvent.M_MTE1, L0_EVENT + 1)
    half = asc.number(0, asc.int32)

    begin, end = starts.get_value(core), starts.get_value(core + 1)
    for step in range(begin, end + tiling.ahead):
        if step < end:  # C1
            task, keys = read_task(tasks, step, 0, 1), k
            if variant.cache is not Cache.PLAIN:
                keys = cache_gm[cache_slot(core, step, 0, tiling) :]
                asc.cross_core_wait_flag(CACHE_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
            if task.cols > 0:
                if task.flags & FIRST != 0:
                    asc.wait_flag(asc.HardEvent.MTE1_MTE2, queries_free)
                    load_queries(queries, q, q_rope, views, task, tiling, variant)
                half = compute_scores(
                    scores_gm[tile_slot(core, step, tiling) :], queries, keys, k_rope, page_table, cache_indir,
                    kv_l1, l0a, l0b, half, result_l0, views, task, tiling, variant,
                )  # fmt: skip
                if task.flags & LAST != 0:
                    asc.set_flag(asc.HardEvent.MTE1_MTE2, queries_free)
            asc.cross_core_set_flag(SCORES_READY, WITHIN_BLOCK, asc.PipeID.PIPE_FIX)

        behind = step - tiling.ahead
        if behind >= begin:  # C2
            task, values = read_task(tasks, behind, 0, 1), v
            if variant.cache is not Cache.PLAIN:
                values = cache_gm[cache_slot(core, behind, 1, tiling) :]
            if task.cols > 0:  # it waits for PROBS_READY
                half = compute_product(
                    product_gm[product_slot(core, behind, tiling) :], probs_gm[tile_slot(core, behind, tiling) :],
                    values, page_table, cache_indir, probs_l1, kv_l1, l0a, l0b, half, result_l0,
                    views, task, tiling, variant,
                )  # fmt: skip
            else:
                asc.cross_core_wait_flag(PROBS_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
            asc.cross_core_set_flag(PRODUCT_READY, WITHIN_BLOCK, asc.PipeID.PIPE_FIX)

    asc.wait_flag(asc.HardEvent.MTE1_MTE2, queries_free)
    asc.wait_flag(asc.HardEvent.M_MTE1, L0_EVENT)
    asc.wait_flag(asc.HardEvent.M_MTE1, L0_EVENT + 1)


@asc.jit
def run_vector(
    pipe: asc.TPipe, core: int, k: GlobalTensor, v: GlobalTensor, out: GlobalTensor, softmax_max: GlobalTensor,
    softmax_sum: GlobalTensor, page_table: GlobalTensor, cache_indir: GlobalTensor, bias: GlobalTensor,
    slopes: GlobalTensor, mask: GlobalTensor, bits: GlobalTensor, sink: GlobalTensor, scales: GlobalTensor,
    offsets: GlobalTensor, scores_gm: GlobalTensor, probs_gm: GlobalTensor, product_gm: GlobalTensor,
    cache_gm: GlobalTensor, expanded: GlobalTensor, parts_gm: GlobalTensor, starts: GlobalTensor, tasks: GlobalTensor,
    views: GlobalTensor, tiling: TilingData, variant: ConstVariant,
) -> None:  # fmt: skip
    scores_in = asc.TQue(asc.TPosition.VECIN, 1)  # slices of S, and of P V
    results_out = asc.TQue(asc.TPosition.VECOUT, 1)  # slices of P, and of the output
    accumulator = asc.TBuf(asc.TPosition.VECCALC)
    statistics = asc.TBuf(asc.TPosition.VECCALC)  # max, sum and decay of each row, for each task in flight
    row_work = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(scores_in, tiling.vector_buffers, tiling.slice * 4)
    pipe.init_buffer(results_out, tiling.result_buffers, tiling.slice * out.dtype.sizeof())
    pipe.init_buffer(accumulator, tiling.share * tiling.value_pitch * 4)
    pipe.init_buffer(statistics, (tiling.ahead + 1) * 3 * tiling.share * 4)
    pipe.init_buffer(row_work, work_floats(tiling.slice, tiling.share) * 4)
    acc, stats, work = accumulator.get(asc.float32), statistics.get(asc.float32), row_work.get(asc.float32)

    # Only variants use these three.
    extras_in, scratch, ramp = asc.TQue(asc.TPosition.VECIN, 1), work, work
    if variant.loads_extras:  # slices of a bias, a mask or a quantised cache
        pipe.init_buffer(extras_in, tiling.vector_buffers, tiling.extras_bytes)
    if variant.needs_scratch:
        slice_work = asc.TBuf(asc.TPosition.VECCALC)
        pipe.init_buffer(slice_work, tiling.scratch_bytes)
        scratch = slice_work.get(asc.float32)
    if variant.needs_ramp:
        indices = asc.TBuf(asc.TPosition.VECCALC)
        pipe.init_buffer(indices, RAMP_BYTES)
        ramp = indices.get(asc.float32)
        fill_ramp(ramp)
    if variant.expands_bits:
        expand_mask(expanded, bits, extras_in, results_out, scratch, tiling)
        asc.sync_all()
    if variant.mask is Mask.BITS:
        mask = expanded

    side = asc.number(asc.get_sub_block_idx(), asc.int32)
    begin, end = starts.get_value(core), starts.get_value(core + 1)
    lead = 0
    if variant.cache is not Cache.PLAIN:
        lead = tiling.ahead
    for step in range(begin - lead, end + tiling.ahead):
        if variant.cache is not Cache.PLAIN:  # a fifth stage, before C1: one core widens K, the other V
            if step + lead < end:
                task = read_task(tasks, step + lead, 0, 1)
                decoded = cache_gm[cache_slot(core, step + lead, side, tiling) :]
                if side == 0:
                    decode_cache(
                        decoded, k, scales, offsets, KEY, page_table, cache_indir, scores_in, extras_in, results_out,
                        scratch, views, task, tiling, variant,
                    )  # fmt: skip
                else:
                    decode_cache(
                        decoded, v, scales, offsets, VALUE, page_table, cache_indir, scores_in, extras_in, results_out,
                        scratch, views, task, tiling, variant,
                    )  # fmt: skip
                asc.cross_core_set_flag(CACHE_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE3)

        if step >= begin and step < end:  # V1
            task = read_task(tasks, step, side, 2)
            slot = tile_slot(core, step, tiling) + task.start * task.pitch
            asc.cross_core_wait_flag(SCORES_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
            softmax(
                pipe, probs_gm[slot:], scores_gm[slot:], stats[stats_slot(step, tiling) :],
                stats[stats_slot(step + tiling.ahead, tiling) :], bias, slopes, mask, bits, expanded,
                scores_in, extras_in, results_out, work, scratch, ramp, views, task, tiling, variant,
            )  # fmt: skip
            asc.cross_core_set_flag(PROBS_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE3)

        behind = step - tiling.ahead
        if behind >= begin:  # V2
            task = read_task(tasks, behind, side, 2)
            row_stats = stats[stats_slot(behind, tiling) :]
            asc.cross_core_wait_flag(PRODUCT_READY, WITHIN_BLOCK, asc.PipeID.PIPE_MTE2)
            if task.count > 0:
                product = product_gm[product_slot(core, behind, tiling) + task.start * tiling.value_pitch :]
                accumulate(acc, product, row_stats, scores_in, work, task, tiling)
                if task.flags & LAST != 0:
                    part = read_part(tasks, behind)
                    if part < 0:
                        finish(
                            out, softmax_max, softmax_sum, acc, row_stats, sink, results_out, work,
                            views, task, tiling, variant,
                        )  # fmt: skip
                    else:
                        store_part(parts_gm, part * 2 + side, acc, row_stats, results_out, task, tiling)

    if variant.split:  # after the tasks, the table lists the queries whose keys were divided between cores
        asc.sync_all()
        cores = asc.get_block_num()
        for index in range(starts.get_value(cores) + core, starts.get_value(cores + 1), cores):
            task = read_merge(tasks, index, side)
            if task.count > 0:
                merge_parts(acc, stats, parts_gm, read_part(tasks, index) * 2 + side, scores_in, work, task, tiling)
                finish(
                    out, softmax_max, softmax_sum, acc, stats, sink, results_out, work, views, task, tiling, variant
                )  # fmt: skip


@asc.jit
def this_block() -> int:
    """The index that a cube core and its two vector cores share."""
    return asc.get_block_idx() // asc.get_task_ratio()


@asc.jit
def tile_slot(core: int, index: int, tiling: TilingData) -> int:
    return (core * (tiling.ahead + 1) + index % (tiling.ahead + 1)) * tiling.tile_rows * tiling.tile_pitch


@asc.jit
def product_slot(core: int, index: int, tiling: TilingData) -> int:
    return (core * (tiling.ahead + 1) + index % (tiling.ahead + 1)) * tiling.tile_rows * tiling.value_pitch


@asc.jit
def cache_slot(core: int, index: int, side: int, tiling: TilingData) -> int:
    """Decoded keys and values live from `ahead` tasks before C1 until C2, so they need more slots."""
    slots = 2 * tiling.ahead + 1
    return ((core * slots + index % slots) * 2 + side) * tiling.cache_slot


@asc.jit
def stats_slot(index: int, tiling: TilingData) -> int:
    return index % (tiling.ahead + 1) * 3 * tiling.share
