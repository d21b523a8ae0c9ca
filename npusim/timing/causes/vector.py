"""Vector instructions that take more cycles than their work needs."""

from collections.abc import Iterator

import numpy as np

from npusim.isa import records as forms
from npusim.isa.machine import REPEAT
from npusim.isa.records import Op
from npusim.isa.traits import IS_VECTOR
from npusim.timing.causes.draft import Draft, lanes, numbered, take
from npusim.timing.causes.inquiry import Inquiry, Lead
from npusim.timing.model import Model

FULL_ENOUGH = 0.75  # of the lanes
FEW_REPEATS, JOINED = 4, 64  # a loop of instructions that are shorter becomes one for so many turns


def _own(inquiry: Inquiry) -> np.ndarray:
    """The sample's vector instructions that the author wrote. A line with several kinds calls the library."""
    records = inquiry.records
    vector = IS_VECTOR[records["op"]]
    sites = records["site"][vector]
    _, firsts = np.unique(numbered(sites, records["op"][vector], records["function"][vector]), return_index=True)
    return vector & (np.bincount(sites[firsts], minlength=len(inquiry.stream.sites)) == 1)[records["site"]]


def bank_conflicts(inquiry: Inquiry) -> Iterator[Lead]:
    """Mended, UB serves each repeat at once."""
    tasks = inquiry.tasks
    lost = inquiry.weights * _own(inquiry) * tasks["conflict"] / np.maximum(tasks["work"], 1)
    if not (found := inquiry.suspects(lost)):
        return
    model = Model(found.excerpt.stream, found.excerpt.conditions)
    model.tasks["work"] -= model.tasks["conflict"] * np.isin(model.tasks["site"], found.sites)
    record, views = inquiry.records.view(forms.VECTOR.dtype)[found.example], inquiry.stream.views
    names = {name: views[record[f"{name}_view"]].name for name in ("dst", "src", "src1") if record[f"{name}_view"]}
    strides = [(names[name], int(stride)) for name in names if (stride := record[f"{name}_block"]) and stride % 4 == 0]
    apart = int(record["src1"] - record["src"]) if "src1" in names else 0
    fields = {
        "strided": next(iter(strides), None),
        "sources": (names["src"], names["src1"]) if apart and apart % (2 * REPEAT) != REPEAT else None,
        "target": names.get("dst", ""),
    }
    yield Lead("bank-conflicts", found.lines, found.saving(model.run()), fields)


def _half_empty(records: np.ndarray) -> np.ndarray:
    empty = np.isin(records["op"], (Op.VECTOR, Op.COMPARE))
    chosen = take(records, empty)
    width, active = lanes(chosen)
    empty[empty] = active <= FULL_ENOUGH * width * chosen.view(forms.VECTOR.dtype)["repeats"]
    return empty


def half_empty_repeats(inquiry: Inquiry) -> Iterator[Lead]:
    """Mended, the same lanes fill whole repeats, and a loop of short instructions that copies nothing is joined."""
    if not (found := inquiry.suspects(inquiry.weights * (_half_empty(inquiry.records) & _own(inquiry)))):
        return
    draft = Draft(found.excerpt)
    records = draft.records
    draft.packed = _half_empty(records) & np.isin(records["site"], found.sites)
    short = draft.packed & (records.view(forms.VECTOR.dtype)["repeats"] < FEW_REPEATS)
    for site in np.unique(records["site"][short]):
        if (anchors := short & (records["site"] == site) & (draft.scale == 1)).any():
            loops = draft.loops(anchors) * (draft.scale == 1)
            draft.merge_turns(loops * ~np.isin(loops, loops[draft.rows.size > 0]), JOINED)
    example = take(inquiry.records, np.array([found.example]))
    (width,), (active,) = lanes(example)
    repeats = int(example.view(forms.VECTOR.dtype)["repeats"][0])
    fields = {"active": int(active) // repeats, "lanes": int(width)}
    yield Lead("half-empty-repeats", found.lines, found.saving(draft.time_us()), fields)
