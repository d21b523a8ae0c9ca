"""The steps of a small float16 product on a cube core, each followed by a full barrier."""

from twins import ALL, POS, TYPES, f16, f32

from npusim import asc

cube = asc.jit(auto_sync=False, kernel_type=TYPES.AIC_ONLY)


def to_l1(source, address, rows, columns, pitch=None):
    """Groups of 16 columns lie `pitch` rows apart."""
    tile = asc.LocalTensor(f16, POS.A1, address, (pitch or rows) * columns)
    fill_l1(tile, source, rows, columns, pitch or rows)
    return tile


def fill_l1(tile, source, rows, columns, pitch):
    asc.data_copy(tile, source, asc.Nd2NzParams(1, rows, columns, 0, columns, pitch, 1, 0))
    asc.pipe_barrier(ALL)


def to_l0a(left, tile, m, k):
    for i in range(m // 16):
        asc.load_data(left[i * 16 * k :], tile, asc.LoadData2DParams(i, k // 16, m // 16))
    asc.pipe_barrier(ALL)


def to_l0b(right, tile, k, n, transpose=True):
    for i in range(k // 16):
        asc.load_data(right[i * 16 * n :], tile, asc.LoadData2DParams(i, n // 16, k // 16, if_transpose=transpose))
    asc.pipe_barrier(ALL)


def operands(a, b, m, k, n):
    left, right = asc.LocalTensor(f16, POS.A2, 0, m * k), asc.LocalTensor(f16, POS.B2, 0, k * n)
    to_l0a(left, to_l1(a, 0, m, k), m, k)
    to_l0b(right, to_l1(b, 1 << 17, k, n), k, n)
    return left, right


def multiply(z, pitch, a, right, m, k, n):
    """z = a @ right, with `a` in GM and `right` in L0B."""
    left, product = asc.LocalTensor(f16, POS.A2, 0, m * k), asc.LocalTensor(f32, POS.CO1, 0, m * n)
    to_l0a(left, to_l1(a, 1 << 18, m, k), m, k)
    asc.mmad(product, left, right, asc.MmadParams(m, n, k))
    asc.pipe_barrier(ALL)
    asc.fixpipe(z, product, asc.FixpipeParamsV220(n, m, m, pitch))
    asc.pipe_barrier(ALL)
