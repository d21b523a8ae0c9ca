"""npu_swiglu: silu(a) * b, where a and b are the halves of one axis. The forward is basic/elementwise.py's."""

import math
from typing import Any

from npusim import asc
from npusim.asc import GlobalAddress
from npusim.errors import InputError
from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.attention.operands import Tensor, new_output, refuse_two_devices, whole
from npusim.kernels.basic.elementwise import launch_swiglu
from npusim.kernels.basic.formulas import sigmoid
from npusim.kernels.basic.staging import Grid, Staging, cores_for, my_share
from npusim.kernels.binding import bind
from npusim.kernels.decoder.calls import floats, shaped
from npusim.runtime.arguments import Argument, as_argument
from npusim.tensors import with_gradient, without_gradient

BUFFERS = 4


@asc.jit  # npusim: ignore[portability]
def swiglu_grad_kernel(dy: GlobalAddress, x: GlobalAddress, dx: GlobalAddress, grid: asc.ConstExpr[Grid]) -> None:
    """With s = sigmoid(a), db = dy * s * a and da = b * (dy * s + db * (1 - s))."""
    staging, half = Staging(asc.TPipe(), BUFFERS, grid), grid.columns
    a, gate, slope, spare = staging.buffers
    for job in my_share(grid.down * grid.across):
        tile = grid.tile(*divmod(job, grid.across))
        staging.load(a, bind(x), tile, 2 * half)
        staging.load(slope, bind(dy), tile, half)
        sigmoid(gate, a, spare, tile.count)
        asc.mul(slope, slope, gate, tile.count)
        asc.mul(a, a, slope, tile.count)
        staging.store(bind(dx + half), a, tile, 2 * half)

        asc.muls(gate, gate, -1.0, tile.count)
        asc.adds(gate, gate, 1.0, tile.count)
        asc.mul(a, a, gate, tile.count)
        asc.add(slope, slope, a, tile.count)
        staging.load(spare, bind(x + half), tile, 2 * half)
        asc.mul(slope, slope, spare, tile.count)
        staging.store(bind(dx), slope, tile, 2 * half)


def npu_swiglu(input: Tensor, dim: int = -1) -> Tensor:
    """silu(a) * b, where a and b are the first and the second half along `dim`."""
    x = floats(input, "input")
    if (array := as_argument(input).array) is not None and not array.flags.c_contiguous:
        raise InputError("npu_swiglu takes only a contiguous input: call .contiguous() on it")
    shape, half = _halved(x, dim)

    def backward(saved: dict[str, Any], wanting: list[str], dy: Tensor) -> dict[str, Tensor]:
        return {"input": npu_swiglu_backward(dy, saved["input"], dim)}

    return with_gradient([launch_swiglu(x, shape, half, input)], {"input": input}, backward)[0]


def npu_swiglu_backward(grad_output: Tensor, input: Tensor, dim: int = -1) -> Tensor:
    """The gradient of npu_swiglu's input."""
    refuse_two_devices(locals())
    x = floats(input, "input")
    shape, half = _halved(x, dim)
    dy = shaped(grad_output, "grad_output", shape, [x.dtype])
    out, dx = new_output(x.shape, x.dtype, input)
    rows, cores = dy.size // half, cores_for(dy.size)
    grid = Grid.of(rows, half, BUFFERS, cores, widest=align(ceil_div(half, ceil_div(cores, rows))))
    swiglu_grad_kernel[min(cores, grid.down * grid.across)](dy, x, out, grid)
    return without_gradient(dx, "npu_swiglu_backward", grad_output, input)


def _halved(x: Argument, dim: int) -> tuple[tuple[int, ...], int]:
    """The shape of the result, and how many elements a run of a or of b has."""
    if not -x.ndim <= whole(dim, "dim") < x.ndim:
        raise InputError(f"dim must be {-x.ndim} to {x.ndim - 1} for the shape {x.shape}, not {dim}")
    if x.shape[axis := dim % x.ndim] % 2:
        raise InputError(f"npu_swiglu halves axis {dim}, which must be even, but the shape is {x.shape}")
    shape = (*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :])
    return shape, math.prod(shape[axis:])
