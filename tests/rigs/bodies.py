"""Runs a plain function on one core, for tests whose kernels are a call or two."""

from twins import POS, TYPES, f32, gm, zeros

import npusim
from npusim import asc

SLOT = 8192


@asc.jit(auto_sync=False)
def _kernel(workspace: asc.GlobalAddress, body: asc.ConstExpr):
    body(workspace)


def settle():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def slot(number, dtype=f32, fill=None, slots=1, position=POS.VECCALC):
    """A tensor over 8 KB, or several times that."""
    tensor = asc.LocalTensor(dtype, position, SLOT * number, SLOT * slots * 8 // dtype.bitwidth)
    if fill is not None:
        asc.duplicate(tensor, fill, tensor.get_size())
        settle()
    return tensor


def outcome(body, cube=False):
    """What `body()` returns, and its findings. On a cube core it is given a tensor in GM."""
    returned, kind = [None], TYPES.AIC_ONLY if cube else TYPES.AIV_ONLY

    def on_core(workspace):
        returned[0] = body(gm(workspace)) if cube else body()

    with npusim.Device(keep_going=True, timing=False):
        found = _kernel[1](zeros(8192), on_core, kernel_type=kind).findings
    return returned[0], [
        finding for finding in found if finding.kind != "portability" or "sources differ" in finding.message
    ]


def assert_bound(body, right, wrong, kind, cube=False):
    """`body` is silent on one value, and has only findings of this kind on the other."""
    _, found = outcome(lambda *memory: body(*memory, right), cube)
    assert not found, "\n".join(map(str, found))
    _, found = outcome(lambda *memory: body(*memory, wrong), cube)
    assert {finding.kind for finding in found} == {kind}, "\n".join(map(str, found))
    assert all(finding.fix for finding in found)
    print(*found, sep="\n")
