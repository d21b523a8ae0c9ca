"""Products that are cut into tiles too small to keep the cube busy."""

from collections.abc import Iterator

import numpy as np

from npusim.isa import records as forms
from npusim.isa.machine import BITS, Space
from npusim.isa.records import Initial, Op
from npusim.timing.causes.draft import Draft
from npusim.timing.causes.inquiry import Inquiry, Lead

SMALL = 64**3  # products of 16-bit elements in one Mmad
SIDE, DEPTH_BYTES = 128, 256  # of a good tile: two of each operand fit in L0


def _small(records: np.ndarray) -> np.ndarray:
    mmads, small = records.view(forms.MMAD.dtype), records["op"] == Op.MMAD
    m, n, k, dtype = (mmads[name][small] for name in ("m", "n", "k", "src_dtype"))
    small[small] = m.astype(np.int64) * n * k * BITS[dtype] <= SMALL * 16
    return small


def small_mmads(inquiry: Inquiry) -> Iterator[Lead]:
    """Mended, steps along K are joined, and then tiles of the result, whose operands are so loaded less often."""
    small = _small(inquiry.records)
    if not (found := inquiry.suspects(inquiry.weights * small)):
        return
    example = inquiry.records.view(forms.MMAD.dtype)[found.example]
    m, n, k = (int(example[name]) for name in "mnk")
    own = small & np.isin(inquiry.records["site"], found.sites)
    tiles = max(int((own & (inquiry.records["mode"] != Initial.DESTINATION)).sum()), 1)
    steps = own.sum() / tiles
    deeper = max(min(DEPTH_BYTES * 8 // int(BITS[example["src_dtype"]]) // k, round(steps)), 1)
    taller = wider = 1
    while 2 * taller * wider <= tiles * inquiry.sampled and 2 * min(m * taller, n * wider) <= SIDE:
        taller, wider = (2 * taller, wider) if m * taller <= n * wider else (taller, 2 * wider)
    draft = Draft(found.excerpt)
    draft.row_bytes = DEPTH_BYTES
    anchors = _small(draft.records) & np.isin(draft.records["site"], found.sites)
    draft.merge_turns(draft.loops(anchors), deeper)
    if taller * wider > 1:
        before = draft.scale.copy()
        draft.merge_turns(draft.loops(anchors, min(before[anchors].max(initial=1) / steps, 1)), taller * wider)
        grown = draft.scale > before
        for space, reuse in ((Space.L0A, wider), (Space.L0B, taller), (Space.L1, (taller * wider) ** 0.5)):
            draft.scale[grown & (draft.targets == space)] /= reuse
        _load_at_least_once(draft)
        mmads, joined = draft.records.view(forms.MMAD.dtype), grown & anchors
        mmads["m"][joined] *= taller
        mmads["n"][joined] *= wider
        draft.scale[joined] /= taller * wider
    fields = {"shape": (m, n, k), "better": (m * taller, n * wider, k * deeper)}
    yield Lead("small-mmads", found.lines, found.saving(draft.time_us()), fields)


def _load_at_least_once(draft: Draft) -> None:
    """No tile is so large that less than a whole operand comes from GM."""
    rows = draft.rows
    loads = (rows.size > 0) & ~rows.store
    for memory in np.unique(rows.memory[loads]):
        which = np.flatnonzero(loads & (rows.memory == memory))
        distinct = which[np.unique(rows.address[which], return_index=True)[1]]
        loaded = max((rows.size[which] * draft.scale[which]).sum(), 1)
        draft.scale[which] *= max(rows.size[distinct].sum() / loaded, 1)
