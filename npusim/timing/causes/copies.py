"""Transfers that GM serves badly: short rows, rows that straddle its lines, and lines that L2 has lost."""

from collections.abc import Iterator

import numpy as np

from npusim.isa import records as forms
from npusim.isa.machine import REPEAT
from npusim.isa.records import Op
from npusim.isa.traits import IS_BANKED
from npusim.timing.causes.draft import Draft, Rows
from npusim.timing.causes.inquiry import WORTHWHILE, Inquiry, Lead
from npusim.timing.model import Model
from npusim.timing.state import LINE

SMALL_COPY, GOOD_COPY = 2048, 16384  # bytes; a small copy grows into a good one, and another until its rows are long
REFETCHED = 0.05  # of what is read from HBM; with less, the order of tiles is as good as it gets


def _short(rows: Rows, records: np.ndarray) -> np.ndarray:
    """Where the rows of an Nd2Nz adjoin, they are as long as the matrix is wide."""
    whole_matrix = (records["op"] == Op.ND2NZ) & (rows.pitch == rows.length)
    return (rows.size > 0) & (rows.length < LINE) & ~whole_matrix


def _misaligned(rows: Rows) -> np.ndarray:
    strided = rows.size > rows.length
    return (rows.size > 0) & (rows.length >= LINE) & ((rows.address | rows.pitch * strided) % LINE != 0)


def _tensor(inquiry: Inquiry, rows: Rows, index: int) -> str:
    return inquiry.stream.views[inquiry.records["dst_view" if rows.store[index] else "src_view"][index]].buffer.name


def short_rows(inquiry: Inquiry) -> Iterator[Lead]:
    """Mended, the same bytes move in long rows, and a vector core's tiles grow if they are small."""
    rows = Rows.of(inquiry.stream, inquiry.records)
    if not (found := inquiry.suspects(inquiry.weights * _short(rows, inquiry.records))):
        return
    draft = Draft(found.excerpt)
    records = draft.records
    draft.widened = _short(draft.rows, records) & np.isin(records["site"], found.sites)
    on_cube = np.array([core.cube for core in draft.stream.cores])[records["core"]]
    small = draft.widened & (2 * draft.rows.size <= GOOD_COPY) & ~on_cube
    growth = np.where(draft.rows.size < SMALL_COPY, GOOD_COPY, LINE / np.maximum(draft.rows.length, 1))
    sizes = np.where(IS_BANKED[records["op"]], records.view(forms.VECTOR.dtype)["repeats"] * REPEAT, draft.rows.size)
    for site in np.unique(records["site"][small]):
        if (anchors := small & (records["site"] == site) & (draft.scale == 1)).any():
            loops = draft.loops(anchors) * (draft.scale == 1)
            draft.merge_turns(loops, min(GOOD_COPY // sizes[loops > 0].max(initial=1), growth[anchors].max()))
    at = found.example
    fields = {"tensor": _tensor(inquiry, rows, at), "length": int(rows.length[at]), "size": int(rows.size[at])}
    fields |= {"unit": LINE, "matmul": inquiry.is_matmul(found.lines[0])}
    yield Lead("short-rows", found.lines, found.saving(draft.time_us()), fields)


def misaligned_rows(inquiry: Inquiry) -> Iterator[Lead]:
    """Mended, each row starts on a line."""
    rows = Rows.of(inquiry.stream, inquiry.records)
    if not (found := inquiry.suspects(inquiry.weights * _misaligned(rows))):
        return
    draft = Draft(found.excerpt)
    old, records = draft.rows, draft.records
    accused = np.isin(records["site"], found.sites) & (old.size > 0) & (old.length >= LINE)
    draft.widened = accused & (old.size == old.length)
    for op, form in ((Op.COPY, forms.COPY), (Op.ND2NZ, forms.ND2NZ), (Op.FIXPIPE, forms.FIXPIPE)):
        for side, store in (("src", False), ("dst", True)):
            which = np.flatnonzero(accused & ~draft.widened & (records["op"] == op) & (old.store == store))
            if len(which):
                pitch = np.maximum(old.pitch[which], 1)
                padded, (row, column) = -(-pitch // LINE) * LINE, np.divmod(old.address[which], pitch)
                records[side][which] = row * padded + column // LINE * LINE
                records.view(form.dtype)[f"{side}_pitch"][which] = padded
    at = found.example
    pitch = int(rows.pitch[at]) if rows.size[at] > rows.length[at] and rows.pitch[at] % LINE else 0
    fields = {"tensor": _tensor(inquiry, rows, at), "pitch": pitch, "offset": int(rows.address[at] % LINE)}
    yield Lead("misaligned-rows", found.lines, found.saving(draft.time_us()), fields | {"unit": LINE})


def l2_misses(inquiry: Inquiry) -> Iterator[Lead]:
    """Mended, HBM is asked for each line once. Only the whole launch shows what L2 loses, so it is all timed again."""
    timeline, refetched = inquiry.timeline, inquiry.tasks["refetched"]
    again, read = (float(timeline.model.struct[name]) for name in ("refetched_bytes", "hbm_read_bytes"))
    if again <= REFETCHED * read or not inquiry.is_heavy(inquiry.weights * (refetched > 0), WORTHWHILE):
        return
    if lines := inquiry.rank(inquiry.tasks["site"], refetched):
        model = Model(timeline.stream, timeline.conditions)
        model.struct["never_refetch"] = True
        view = inquiry.records["src_view"][np.isin(inquiry.tasks["site"], inquiry.sites_of(lines[:1])) * refetched > 0]
        tensor = inquiry.stream.views[np.bincount(view).argmax()].buffer.name
        safe = inquiry.chip.l2_mib * model.struct["gm_l2_usable"] * (1 - model.struct["gm_l2_spread"])
        fields = {"tensor": tensor, "percent": round(100 * min(again / read, 1)), "mib": f"{safe:.3g}"}
        yield Lead("l2-misses", lines, timeline.total - model.run(), fields)
