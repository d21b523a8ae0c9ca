"""vTriton's micro programs, each of which loads one pipe or one hand-over."""

import re
from collections.abc import Callable

import numpy as np

from calibration.estimates import Estimate, launches, with_l2
from calibration.rows import Row
from npusim import InputError, asc, placeholder
from npusim.asc import GlobalAddress, HardEvent, LocalTensor, PipeID, TPosition
from npusim.asc.runtime.config import KernelType
from npusim.kernels.basic.product import Product, Storage, accumulate, store
from npusim.kernels.binding import bind

SIDE, DEPTH, LENGTH = 128, 4096, 256
CUBE_STEP = Product(Storage(DEPTH, True), Storage(SIDE, False), SIDE, SIDE, SIDE, SIDE, SIDE)
BINARY = {"add": asc.add, "mul": asc.mul, "max": asc.max, "min": asc.min}
KIB = 512  # fp16 elements
Work = Callable[[LocalTensor, LocalTensor, LocalTensor], None]


def hand_over(event: HardEvent) -> None:
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


def cube_steps(a: GlobalAddress, b: GlobalAddress, c: GlobalAddress, steps: int, stores: int) -> None:
    pipe, queues = asc.TPipe(), [asc.TQue(place, 1) for place in (TPosition.A1, TPosition.A2, TPosition.B2)]
    c_l0, a_gm, b_gm, c_gm = asc.TQue(TPosition.CO1, 1), bind(a), bind(b), bind(c)
    for queue, size in zip((*queues, c_l0), (4, 2, 2, 4), strict=True):
        pipe.init_buffer(queue, 1, SIDE * SIDE * size)
    for step in range(steps):
        total = c_l0.alloc_tensor(asc.float32)
        accumulate(total, a_gm, b_gm, *queues, 0, 0, SIDE, SIDE, step * SIDE % DEPTH, SIDE, True, True, CUBE_STEP)
        c_l0.enque(total)
        total = c_l0.deque(asc.float32)
        for _ in range(stores):
            store(c_gm, total, 0, 0, SIDE, SIDE, CUBE_STEP)
        c_l0.free_tensor(total)


def vector_steps(a: GlobalAddress, c: GlobalAddress, steps: int, work: Work) -> None:
    x, y, z = (LocalTensor(asc.float16, TPosition.VECCALC, 2 * LENGTH * i, LENGTH) for i in range(3))
    asc.data_copy(x, bind(a), LENGTH)
    asc.data_copy(y, bind(a + LENGTH), LENGTH)
    hand_over(HardEvent.MTE2_V)
    for _ in range(steps):
        work(z, x, y)
    hand_over(HardEvent.V_MTE3)
    asc.data_copy(bind(c), z, LENGTH)


def transcendental(z: LocalTensor, x: LocalTensor, y: LocalTensor) -> None:
    for function, source in ((asc.exp, x), (asc.ln, z), (asc.sqrt, z), (asc.rsqrt, z)):
        function(z, source, LENGTH)


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def cube_peak(a: GlobalAddress, b: GlobalAddress, c: GlobalAddress, steps: int, stores: int) -> None:
    cube_steps(a, b, c, steps, stores)


@asc.jit
def vector_peak(a: GlobalAddress, c: GlobalAddress, steps: int, work: asc.ConstExpr[Work]) -> None:
    vector_steps(a, c, steps, work)


@asc.jit
def scalar_peak(c: GlobalAddress, steps: int) -> None:
    total = 1.0
    for _ in range(steps):
        total = total * 1.0000001 + 0.0000001
    result = LocalTensor(asc.float32, TPosition.VECOUT, 0, 8)
    result.set_value(0, total)
    hand_over(HardEvent.S_MTE3)
    asc.data_copy(bind(c), result, 8)


@asc.jit(kernel_type=KernelType.MIX_AIC_1_1)
def handoff(a: GlobalAddress, b: GlobalAddress, c: GlobalAddress, z: GlobalAddress, steps: int) -> None:
    if asc.ascend_is_aic():
        cube_steps(a, b, c, steps, 1)
    asc.sync_all(is_aiv_only=False)
    if asc.ascend_is_aiv():
        vector_steps(a, z, 1, lambda z, x, y: asc.add(z, x, y, LENGTH))


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def fill_l1(x: GlobalAddress, copies: int, distinct: int, loads: int) -> None:
    x_gm, size = bind(x), 256 * KIB
    l1, l0a = LocalTensor(asc.float16, TPosition.A1, 0, size), LocalTensor(asc.float16, TPosition.A2, 0, 16 * KIB)
    for copy in range(copies):
        asc.data_copy(l1, x_gm[(asc.get_block_idx() * distinct + copy % distinct) * size :], size)
    hand_over(HardEvent.MTE2_MTE1)
    for _ in range(loads):
        asc.load_data(l0a, l1, asc.LoadData2DParams(0, 32, 1))


@asc.jit
def through_ub(x: GlobalAddress, z: GlobalAddress, copies: int) -> None:
    x_gm, z_gm, size = bind(x), bind(z), 64 * KIB
    ub = LocalTensor(asc.float16, TPosition.VECIN, 0, size)
    for copy in range(copies):
        asc.data_copy(ub, x_gm[copy * size :], size)
        asc.pipe_barrier(PipeID.PIPE_MTE2)
        asc.data_copy(z_gm[copy * size :], ub, size)
        asc.pipe_barrier(PipeID.PIPE_MTE3)


def program(row: Row) -> Estimate:
    """They are timed in a loop, so small inputs lie in L2."""
    name, a, c = row["name"], placeholder(SIDE * DEPTH, np.float16), placeholder(SIDE * SIDE, np.float32)
    b, z = placeholder(a.shape, a.dtype), placeholder(LENGTH, np.float16)
    large = placeholder(1280 * 256 * KIB, np.float16)
    streaming = {
        "mte_gm_to_l1": lambda: fill_l1[1](large, 1280, 1280, 0),
        "mte_hbm_allcore": lambda: fill_l1[20](large, 1280, 64, 0),
        "mte_gm_to_ub": lambda: through_ub[1](large, large, 5120),
    }
    if name in streaming:
        return launches(streaming[name])
    warm = {
        "cube_peak_fp16": lambda: cube_peak[1](a, b, c, 960, 1),
        "mte_l0c_to_gm": lambda: cube_peak[1](a, b, c, 1, 1280),
        "mte_l1_to_l0a": lambda: fill_l1[1](a, 1, 1, 20480),
        "scalar_peak": lambda: scalar_peak[1](c, 1_000_000),
        "vector_peak_transcendental": lambda: vector_peak[1](a, z, 10000, transcendental),
    }
    if function := BINARY.get(name.removeprefix("vector_peak_elemwise_")):
        warm[name] = lambda: vector_peak[1](a, z, 10000, lambda z, x, y: function(z, x, y, LENGTH))
    if match := re.fullmatch(r"mandatory_handoff_K(\d+)", name):
        warm[name] = lambda: handoff[1](a, b, c, z, int(match[1]) // SIDE)
    if name not in warm:
        raise InputError(f"no kernel for the program {name!r}")
    return with_l2(launches(warm[name]), True)
