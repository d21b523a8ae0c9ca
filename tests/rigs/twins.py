"""Runs a faulty kernel beside its corrected twin, and the small helpers that such kernels share.

A kernel's last parameter, `fixed`, picks the twin. `# fault` ends the line that must be reported, and `# also` each
other line that the finding must show.
"""

import inspect

import numpy as np
from advice import Mending, edit_for

import npusim
from npusim import asc

MOST_EDITS = 3
FIXED = asc.ConstExpr[bool]
E, V, ALL = asc.HardEvent, asc.PipeID.PIPE_V, asc.PipeID.PIPE_ALL
POS, TYPES = asc.TPosition, asc.runtime.config.KernelType
f16, f32, i32 = asc.float16, asc.float32, asc.int32
kernel = asc.jit(auto_sync=False)


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def ub(address, count, dtype=f32):
    return asc.LocalTensor(dtype, POS.VECCALC, address, count)


def order(event):
    asc.set_flag(event, 3)
    asc.wait_flag(event, 3)


def load(dst, src, count):
    asc.data_copy(dst, src, count)
    order(E.MTE2_V)


def store(dst, src, count):
    order(E.V_MTE3)
    asc.data_copy_pad(dst, src, rows(1, count * src.dtype.sizeof()))


def rows(count, length, src_gap=0, dst_gap=0):
    return asc.DataCopyExtParams(count, length, src_gap, dst_gap)


def no_padding(dtype=f32):
    return asc.DataCopyPadExtParams(dtype)


def noise(count, dtype=np.float32):
    return np.random.default_rng(0).uniform(0.5, 2, count).astype(dtype)


def zeros(count, dtype=np.float32):
    return np.zeros(count, dtype)


def findings(function, *arguments, cores=1):
    with npusim.Device(keep_going=True, timing=False):
        return [finding for finding in function[cores](*arguments).findings if finding.kind != "portability"]


def assert_silent(function, *arguments, cores=1):
    found = [finding for finding in findings(function, *arguments, cores=cores) if finding.severity != "note"]
    assert not found, "\n".join(map(str, found))


def assert_found(function, kind, *arguments, cores=1, severity="error", says=(), mark="# fault"):
    """The faulty kernel alone. Returns its finding."""
    found = findings(function, *arguments, False, cores=cores)
    text = "\n".join(map(str, found))
    matching = [f for f in found if (f.kind, f.severity) == (kind, severity) and mark in f.source]
    assert matching, text or "no findings"
    assert severity == "error" or all(finding.severity != "error" for finding in found), text
    finding = matching[0]
    shown = {line.source for line in finding.related}
    for line in inspect.getsource(function.fn).splitlines() if mark == "# fault" else ():
        assert "# also" not in line or line.strip() in shown, f"{line.strip()} is not in\n{finding}"
    for words in [says] if isinstance(says, str) else says:
        assert words in str(finding), f"{words!r} is not in\n{finding}"
    assert finding.fix
    print(text)
    return finding


def _copies(arguments):
    return [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]


def assert_twins(function, kind, *arguments, cores=1, **expected):
    """The faulty kernel on copies of the arguments, then its twin on the arguments themselves.

    Where the fix is a line to add, the faulty kernel with that line must be silent too, and give its twin's results.
    """
    given = _copies(arguments)
    finding = assert_found(function, kind, *_copies(given), cores=cores, **expected)
    assert_silent(function, *arguments, True, cores=cores)
    if edit_for(finding, function):
        for mended, twin in zip(_follow_advice(function, finding, given, cores), arguments, strict=True):
            assert not isinstance(twin, np.ndarray) or mended.tobytes() == twin.tobytes(), finding.fix
    return finding


def _follow_advice(function, finding, given, cores):
    with Mending() as mending:
        for _ in range(MOST_EDITS):
            edit = edit_for(finding, function)
            assert edit, f"the advice leads to\n{finding}"
            mending.apply(*edit)
            arguments = _copies(given)
            left = [f for f in findings(function, *arguments, False, cores=cores) if f.severity != "note"]
            if not left:
                return arguments
            finding = left[0]
    raise AssertionError(f"the advice does not end\n{finding}")
