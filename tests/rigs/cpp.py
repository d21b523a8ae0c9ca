"""Compiles the tests' C++, and compares what two launches issued. Put many kernels in one text: each is a compile."""

import functools
import hashlib

import numpy as np

from npusim import ascendc
from npusim.ascendc.cache import cache_folder
from npusim.files import replacing
from npusim.isa import records
from npusim.isa.traits import IS_SYNC

HEAD = '#include "kernel_operator.h"\nusing namespace AscendC;\n'


def written(text, name="kernels.asc"):
    """A file with this text, at a path that the same text has again in a later run, so that its build is kept."""
    path = cache_folder() / "tests" / hashlib.sha256(text.encode()).hexdigest()[:16] / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_text(text)
    return path


@functools.cache
def compiled(text):
    """The kernels of this text, which follows HEAD. Call it inside a test, not while the tests are collected."""
    return ascendc.load(written(HEAD + text))


def is_work(issued):
    """Which records only tell the timing model of scalar code."""
    return (issued["op"] == records.Op.MARK) & (issued.view(records.FLAG.dtype)["step"] == records.Step.WORK)


def issued(run):
    """Its records as bytes, with no sites or scalar work, and with each view replaced by the memory that it lies in."""
    stream = run._stream
    raw = stream.records().view(np.uint8).reshape(-1, records.SIZE).copy()
    fields, flags = raw.view(records.ANY.dtype)[:, 0], raw.view(records.FLAG.dtype)[:, 0]
    memories = np.array([view.id and 1 + view.buffer.space for view in stream.views], np.int32)
    fields["site"] = 0
    for name in records.OPERANDS:
        fields[f"{name}_view"] = memories[fields[f"{name}_view"]]
    is_flag = IS_SYNC[fields["op"]] & ~np.isin(fields["op"], [records.Op.CROSS_SET, records.Op.CROSS_WAIT])
    flags["buffer_view"][is_flag] = memories[flags["buffer_view"][is_flag]]
    return [row.tobytes() for row in raw[~is_work(fields)]]
