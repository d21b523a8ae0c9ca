import numpy as np
import pytest
from oracle.memory import bits_of
from rig import Rig, seeds

from npusim import asc

WIDTHS = ("uint8", "float16", "float32", "int64")
ROUTES = ("GM UB", "UB GM", "UB UB", "GM L1", "L1 GM")
ATOMIC_TYPES = ("int8", "int16", "int32", "float16", "bfloat16", "float32")


def ends(rig, route, dtype, size=4096):
    """The destination and the source. In GM they start on any element."""
    tensors = [rig.tensor(dtype, size + 128, space) for space in reversed(route.split())]
    return [tensor[rig.between(0, 9) :] if tensor.space == "GM" else tensor for tensor in tensors]


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("route", ROUTES)
def test_blocks(route, dtype):
    for seed in range(3):
        rig = Rig(route, dtype, seed)
        params = asc.DataCopyParams(*(rig.between(0, most) for most in (9, 5, 3, 3)))
        rig.data_copy(*ends(rig, route, dtype), params)
        rig.check()


@pytest.mark.parametrize("count", [0, 15, 16, 47, 2048])
def test_the_count_form_drops_a_part_of_a_block(count):
    rig = Rig()
    rig.data_copy(*ends(rig, "GM UB", "float16"), count)
    rig.check(findings=[("granularity", "error")] * (count % 16 > 0))


@pytest.mark.parametrize(("source", "dtype"), [("float16", "float32"), ("float32", "float32"), ("int32", "int32")])
def test_into_the_bias_table(source, dtype):
    rig = Rig(source)
    dst = rig.tensor(dtype, 960, "BT")
    rig.data_copy(dst, rig.tensor(source, space="L1"), asc.DataCopyParams(2, 2, 3, 1))
    rig.check(dst, findings=[("portability", "note")])


def test_into_the_fixpipe_buffer():
    rig = Rig()
    rig.data_copy(rig.tensor("uint64", 1024, "FB"), rig.tensor("uint64", space="L1"), asc.DataCopyParams(2, 2, 3, 1))
    rig.check(findings=[("portability", "note")])


@seeds(4)
@pytest.mark.parametrize("dtype", WIDTHS[:3])
def test_nd2nz(dtype, seed):
    rig, c0 = Rig(dtype, seed), 256 // bits_of(dtype)
    rows, columns, n_stride = rig.between(1, 20), rig.between(1, 3 * c0), rig.between(1, 2)
    pitch, c0_stride = columns + rig.between(0, 9), rows * n_stride + rig.between(0, 3)
    shape = rig.between(1, 3), rows, columns, rows * pitch + 3, pitch, c0_stride, n_stride, 3 * c0_stride * c0
    rig.data_copy(*ends(rig, "GM L1", dtype, 16384), asc.Nd2NzParams(*shape))
    rig.check()


@pytest.mark.parametrize(("dtype", "rows", "pitch"), [("uint8", 20, 70), ("float16", 33, 99), ("float16", 300, 64)])
def test_nd2nz_into_ub_where_the_vendor_agrees_with_itself(dtype, rows, pitch):
    rig = Rig()
    rig.data_copy(*ends(rig, "GM UB", dtype, 40960), asc.Nd2NzParams(1, rows, 64, 0, pitch, rows + 2, 1, 0))
    rig.check()


def test_nd2nz_into_ub_fails_elsewhere():
    rig = Rig()
    rig.data_copy(*ends(rig, "GM UB", "float32"), asc.Nd2NzParams(1, 4, 16, 0, 16, 8, 1, 0))
    assert rig.run().findings == [("portability", "error")]


@seeds(4)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_nz2nd(dtype, seed):
    rig = Rig(dtype, seed)
    rows, columns = rig.between(1, 20), 16 * rig.between(1, 3)
    pitch = columns + rig.between(0, 9)
    params = asc.Nz2NdParamsFull(rig.between(1, 2), rows, columns, 5, rows + rig.between(0, 3), pitch, rows * pitch + 1)
    rig.data_copy(*ends(rig, "UB GM", dtype, 16384), params)
    rig.check()


@seeds(4)
@pytest.mark.parametrize("route", ROUTES[:2])
def test_slices(route, seed):
    rig = Rig(route, seed)
    runs, burst, lines, gap, skip = (rig.between(1, 3) for _ in range(5))
    width = runs * burst * 8
    outer = [asc.SliceInfo(5, 4 + width + (runs - 1) * gap, gap, burst, 99)]
    outer += [asc.SliceInfo(1, 1 + (lines - 1) * (skip + 1), skip, 1, 11), asc.SliceInfo(1, 2, 0, 1, 3)]
    inner = [asc.SliceInfo(0, width - 1, 0, burst, width), asc.SliceInfo(0, lines - 1, 0, 1, lines)]
    inner += [asc.SliceInfo(0, 1, 0, 1, 2)]
    rig.data_copy(*ends(rig, route, "float32", 16384), *((inner, outer) if route == "GM UB" else (outer, inner)), 3)
    rig.check()


def padded_rows(rig, dtype):
    size = bits_of(dtype) // 8
    shape = rig.between(1, 6), size * rig.between(1, 100 // size), size * rig.between(0, 5), rig.between(0, 2)
    return rig.pick(asc.DataCopyParams, asc.DataCopyExtParams)(*shape)


@pytest.mark.parametrize("is_pad", [False, True])
@pytest.mark.parametrize("sides", ["", "left", "right", "left right"])
@pytest.mark.parametrize("dtype", WIDTHS)
def test_padding_into_ub(dtype, sides, is_pad):
    for seed in range(4):
        rig, c0 = Rig(dtype, sides, is_pad, seed), 256 // bits_of(dtype)
        params, value = padded_rows(rig, dtype), 0 if dtype == "int64" else rig.between(1, 200)
        left, right = (rig.between(1, c0) * (side in sides) for side in ("left", "right"))
        if seed % 2:
            rig.set_pad_value(asc.number(7 * (dtype != "int64"), asc.DataType(dtype)))
        pad = is_pad, left, right, value
        raw = isinstance(params, asc.DataCopyParams)
        pad = asc.DataCopyPadParams(*pad) if raw else asc.DataCopyPadExtParams(asc.DataType(dtype), *pad)
        rig.data_copy_pad(*ends(rig, "GM UB", dtype), params, pad)
        wasteful = params.block_len % 32 == 0 and not left and 0 < right < c0
        rig.check(findings=[("granularity", "warning")] * wasteful)


@seeds(6)
@pytest.mark.parametrize("dtype", WIDTHS)
def test_rows_out_of_ub(dtype, seed):
    rig = Rig(dtype, seed)
    params = padded_rows(rig, dtype)
    params.src_stride, params.dst_stride = params.dst_stride, params.src_stride
    rig.data_copy_pad(*ends(rig, "UB GM", dtype), params)
    rig.check()


def one_row(*pads):
    """The block that the last of these copies makes of 5, 6, 7, and which of its elements are undefined."""
    rig = Rig()
    dst, src = rig.tensor("float16", np.zeros(16)), rig.tensor("float16", [5, 6, 7], "GM")
    for pad in pads:
        rig.data_copy_pad(dst, src, asc.DataCopyParams(1, 6, 0, 0), pad)
    outcome = rig.run()
    return outcome[dst].tolist(), np.flatnonzero(outcome.undefined["UB"][::2]).tolist()


def typed(*fields):
    return asc.DataCopyPadExtParams(asc.float16, *fields)


@pytest.mark.parametrize("is_pad", [False, True])
def test_without_padding_the_dummy_bytes_repeat_the_first_element(is_pad):
    assert one_row(typed(is_pad, 0, 0, 9)) == ([5, 6, 7] + [5] * 13, list(range(3, 16)))


def test_with_padding_the_dummy_bytes_take_its_value():
    assert one_row(typed(True, 2, 0, 9)) == ([9, 9, 5, 6, 7] + [9] * 11, [])


def test_the_narrow_struct_gives_raw_bits():
    assert one_row(asc.DataCopyPadParams(True, 0, 1, 1))[0] == [5, 6, 7] + [2.0**-24] * 13


def test_the_value_of_an_earlier_copy_cannot_be_relied_on():
    assert one_row(typed(True, 0, 1, 9), typed(False, 1, 0, 9))[1] == [0, *range(4, 16)]


@pytest.mark.parametrize(
    ("dtype", "params", "pad", "kind"),
    [
        ("float16", asc.DataCopyParams(1, 6), asc.DataCopyPadParams(True, 17, 0), "argument"),
        ("int64", asc.DataCopyParams(1, 8), asc.DataCopyPadParams(True, 0, 1, 5), "argument"),
        ("float16", asc.DataCopyParams(1, 7), asc.DataCopyPadParams(), "granularity"),
        ("uint8", asc.DataCopyParams(2, 8, 65536), asc.DataCopyPadParams(), "integer-width"),
        ("uint8", asc.DataCopyExtParams(4096, 0), asc.DataCopyPadParams(), "integer-width"),
    ],
)
def test_what_data_copy_pad_refuses(dtype, params, pad, kind):
    rig = Rig()
    rig.data_copy_pad(*ends(rig, "GM UB", dtype), params, pad)
    assert rig.run().findings == [(kind, "error")]


@pytest.mark.parametrize("route", ["GM L1", "L1 GM", "UB UB"])
def test_routes_that_data_copy_pad_lacks(route):
    rig = Rig()
    rig.data_copy_pad(*ends(rig, route, "float16"), asc.DataCopyParams(1, 32))
    assert rig.run().findings == [("argument", "error")]


@pytest.mark.parametrize("mode", ["add", "max", "min"])
@pytest.mark.parametrize("dtype", ATOMIC_TYPES)
def test_atomics(dtype, mode):
    rig = Rig(dtype, mode)
    dst, src = ends(rig, "UB GM", dtype)
    getattr(rig, f"set_atomic_{mode}")(asc.DataType(dtype))
    rig.data_copy(dst, src, asc.DataCopyParams(3, 9, 1, 2))
    rig.data_copy_pad(dst[600:], src, asc.DataCopyParams(2, 44, 1, 12))
    rig.set_atomic_none()
    rig.check(dst)
