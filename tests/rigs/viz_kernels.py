"""Small kernels whose occupancy can be worked out by hand. Run as a script, it launches those that it is told to."""

import sys

import numpy as np

import npusim
from npusim import asc
from npusim.asc.runtime.config import KernelType

MARKUP = '</script><img src=x onerror="window.hit=1">$\\frac{&amp;'


@asc.jit
def in_gm(address: asc.GlobalAddress):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def hand_over(event: asc.HardEvent):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


@asc.jit
def add(x: asc.GlobalAddress, z: asc.GlobalAddress):
    """Four instructions. Each buffer has 1,024 B, of which `total` uses half."""
    left = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 256)
    right = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 1024, 256)
    total = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 4096, 256)
    asc.data_copy(left, in_gm(x), 256)
    asc.data_copy(right, in_gm(x), 128)
    hand_over(asc.HardEvent.MTE2_V)
    asc.add(total, left, right, 128)
    hand_over(asc.HardEvent.V_MTE3)
    asc.data_copy(in_gm(z), total, 128)


@asc.jit
def stream(x: asc.GlobalAddress, z: asc.GlobalAddress, tiles: int, tile: asc.ConstExpr[int], depth: asc.ConstExpr[int]):
    x_gm, z_gm, pipe = in_gm(x), in_gm(z), asc.TPipe()
    loaded, computed = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(loaded, depth, tile * 4)
    pipe.init_buffer(computed, depth, tile * 4)
    for i in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        x_local = loaded.alloc_tensor(asc.float32)
        asc.data_copy(x_local, x_gm[i * tile :], tile)
        loaded.enque(x_local)
        x_local, z_local = loaded.deque(asc.float32), computed.alloc_tensor(asc.float32)
        asc.exp(z_local, x_local, tile)
        loaded.free_tensor(x_local)
        computed.enque(z_local)
        z_local = computed.deque(asc.float32)
        asc.data_copy(z_gm[i * tile :], z_local, tile)
        computed.free_tensor(z_local)


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def matmul(a: asc.GlobalAddress, c: asc.GlobalAddress, m: int, n: int, k: int):
    """One fractal each: m, n and k are at most 16."""
    a_l1 = asc.LocalTensor(asc.float16, asc.TPosition.A1, 0, 256)
    b_l1 = asc.LocalTensor(asc.float16, asc.TPosition.B1, 512, 256)
    a_l0 = asc.LocalTensor(asc.float16, asc.TPosition.A2, 0, 256)
    b_l0 = asc.LocalTensor(asc.float16, asc.TPosition.B2, 0, 256)
    product = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 256)
    asc.data_copy(a_l1, in_gm(a), asc.Nd2NzParams(1, 16, k, 0, 16, 16, 1, 0))
    asc.data_copy(b_l1, in_gm(a), asc.Nd2NzParams(1, 16, 16, 0, 16, 16, 1, 0))
    hand_over(asc.HardEvent.MTE2_MTE1)
    asc.load_data(a_l0, a_l1, asc.LoadData2DParams(repeat_times=1))
    asc.load_data(b_l0, b_l1, asc.LoadData2DParams(repeat_times=1))
    hand_over(asc.HardEvent.MTE1_M)
    asc.mmad(product, a_l0, b_l0, asc.MmadParams(m, n, k, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True))
    hand_over(asc.HardEvent.M_FIX)
    asc.fixpipe(in_gm(c), product, asc.FixpipeParamsV220(n, m, src_stride=16, dst_stride=n))


@asc.jit
def racy(x: asc.GlobalAddress, z: asc.GlobalAddress):
    """Only the last core forgets to wait for its load."""
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
    asc.data_copy(tile, in_gm(x), 64)
    if asc.get_block_idx() < asc.get_block_num() - 1:
        hand_over(asc.HardEvent.MTE2_V)
        asc.abs(tile, tile, 64)
        asc.abs(tile, tile, 64)
    asc.muls(tile, tile, 2.0, 64)  # too early
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(in_gm(z)[asc.get_block_idx() * 64 :], tile, 64)


@asc.jit
def stuck(x: asc.GlobalAddress):
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
    asc.data_copy(tile, in_gm(x), 64)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.abs(tile, tile, 64)


@asc.jit
def neighbours(x: asc.GlobalAddress, z: asc.GlobalAddress):
    """Each core stores six tiles, and core 3 reads the third of core 1 with no flag between them."""
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 512)
    for i in range(6):
        asc.data_copy(tile, in_gm(x), 512)
        hand_over(asc.HardEvent.MTE2_MTE3)
        asc.data_copy(in_gm(z)[(asc.get_block_idx() * 6 + i) * 512 :], tile, 512)  # written
        hand_over(asc.HardEvent.MTE3_MTE2)
    if asc.get_block_idx() == 3:
        asc.data_copy(tile, in_gm(z)[8 * 512 :], 512)  # read


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def circle(x: asc.GlobalAddress):
    """The cube core and its vector cores each wait for the other side before they set its flag."""
    if asc.ascend_is_aic():
        asc.cross_core_wait_flag(1)
        asc.cross_core_set_flag(2, 2, asc.PipeID.PIPE_FIX)
    else:
        tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
        asc.data_copy(tile, in_gm(x), 64)
        asc.cross_core_wait_flag(2)
        asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_MTE3)


@asc.jit
def marked_up(x: asc.GlobalAddress):
    """Markup in a buffer's name, in a source line and, through a race, in a finding."""
    b = {}
    b['</script><img src=x onerror="window.hit=1">$\\frac{&amp;'] = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)  # fmt: skip  # noqa: E501
    asc.data_copy(b[MARKUP], in_gm(x), 64)  # <img src=x onerror="window.hit=1"> 载入
    asc.abs(b[MARKUP], b[MARKUP], 64)


@asc.jit
def idle():
    pass


def ones(count, dtype=np.float32):
    return np.ones(count, dtype)


def launch_stream(tiles=6, tile=2048, depth=2, cores=1):
    return stream[cores](ones(tiles * tile), ones(tiles * tile), tiles, tile, depth)


LAUNCHES = {
    "add": lambda: add[1](ones(256), ones(128)),
    "stream": launch_stream,
    "matmul": lambda: matmul[1](ones(256, np.float16), ones(120), 10, 12, 8),
    "racy": lambda: racy[3](ones(64), ones(192)),
    "stuck": lambda: stuck[1](ones(64)),
    "neighbours": lambda: neighbours[4](ones(512), ones(24 * 512)),
    "circle": lambda: circle[2](ones(64)),
    "overfull": lambda: launch_stream(tiles=4, tile=14000),
    "marked_up": lambda: marked_up[1](ones(64)),
    "idle": lambda: idle[1](),
}


def launched(name, **options):
    with npusim.Device(keep_going=True, ignore=["portability"], **options):
        return LAUNCHES[name]()


if __name__ == "__main__":
    for word in sys.argv[1:]:
        LAUNCHES[word]() if word in LAUNCHES else exec(word)
