"""Operands that overlap, for each kind of instruction: the nearest placing that is legal, and one that is not."""

import itertools

import numpy as np
import pytest
from bodies import assert_bound, settle, slot
from twins import POS, f16, f32, i32, ub

from npusim import asc
from npusim.check.overwrites import _meet

u8, u32 = asc.uint8, asc.uint32
TO_NHWC = asc.TransposeParamsExt(1, 2, 8, 16, asc.TransposeType.TRANSPOSE_NCHW2NHWC)


def shifted(call, dtype=f32):
    """`call(dst, src)` with the destination so many blocks after the source."""

    def body(blocks):
        x = slot(0, slots=2)[512:]
        call(x[8 * blocks :].reinterpret_cast(dtype), x)

    return body


def turn(dst, src, repeats=1, dst_stride=0, src_stride=0):
    lists = ([tensor[8 * i :] for i in range(16)] for tensor in (dst, src))
    asc.trans_data_to_5hd(*lists, asc.TransDataTo5HDParams(False, False, repeats, dst_stride, src_stride))


def dequantise(dst, src):
    asc.set_deq_scale(1.0, 0, False)
    asc.cast_deq(dst, src.reinterpret_cast(asc.int16), 256, False)


def interpolate(block_stride=1, weights=8192 * 3):
    sources = slot(1, f16), slot(2, u32, 0), ub(weights, 16, f16)
    asc.bilinear_interpolation(slot(0, f16), *sources, 128, 2, False, block_stride, 144, 2, slot(4, u8))


def as_halves(tensor):
    return tensor.reinterpret_cast(f16)


PLACINGS = {
    "narrowing": (shifted(lambda z, x: asc.cast(z, x, asc.RoundMode.CAST_RINT, 64), f16), 0, 1),
    "narrowing, from below": (shifted(lambda z, x: asc.cast(z, x, asc.RoundMode.CAST_RINT, 256), f16), -1, 8),
    "adding to a wider type": (shifted(lambda z, x: asc.mul_add_dst(z, as_halves(x), as_halves(x), 128)), -16, -15),
    "compare": (shifted(lambda z, x: asc.compare_scalar(z, x, 0, asc.CMPMODE.LT, 64), u8), 0, 7),
    "pairs": (shifted(lambda z, x: asc.pair_reduce_sum(z, x, 1, 64, 1, 1, 8)), 0, 2),
    "cast_deq": (shifted(dequantise, u8), 0, 1),
    "cast_deq, a repeat on": (shifted(dequantise, u8), 16, 8),
    "sort32's scores": (shifted(lambda z, x: asc.sort32(z, x, slot(2, u32), 2)), 8, 0),
    "sort32's indices": (shifted(lambda z, x: asc.sort32(z, slot(2), x.reinterpret_cast(u32), 3)), -24, 8),
    "blocks": (shifted(turn), 0, 15),
    "blocks, a repeat on": (shifted(lambda z, x: turn(z, x, 2, 16, 16)), 32, 16),
    "blocks with no stride": (lambda stride: turn(slot(0), slot(1), 2, stride, 16), 16, 0),
    "gather": (shifted(lambda z, x: asc.gather(z, x, slot(2, u32, 2048), 0, 8)), 1, 0),
    "gather with no stride": (lambda n: asc.gather(slot(0), slot(1), slot(2, u32, 0), 0, 64, 2, n), 8, 0),
    "gather_mask": (shifted(lambda z, x: asc.gather_mask(z, x, 1, False, 0, asc.GatherMaskParams(1, 4, 8, 0))), 0, 8),
    "channels": (shifted(lambda z, x: asc.transpose(as_halves(z), as_halves(x), slot(2, u8), TO_NHWC)), 16, 0),
    "brcb's repeats": (lambda n: asc.brcb(slot(0), slot(1), n, asc.BrcbRepeatParams(4, 1)), 4, 5),
    "interpolated results": (interpolate, 2, 3),
    "interpolation's weights": (lambda start: interpolate(weights=start), 8192 - 32, 8192 + 64),
}


@pytest.mark.parametrize("name", PLACINGS)
def test_the_vector_unit(name):
    assert_bound(*PLACINGS[name], "overlap")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ((2, 8, 8, 64, 8, 8, 1, 64), (2, 8, 8, 64, 8, 8, 1, 56)),
        ((1, 8, 16, 0, 16, 1, 2, 0), (1, 8, 16, 0, 16, 2, 2, 0)),
    ],
)
def test_nd2nz_writes_each_block_once(right, wrong):
    def body(memory, fields):
        asc.data_copy(slot(0, position=POS.A1), memory, asc.Nd2NzParams(*fields))

    assert_bound(body, right, wrong, "fractal", cube=True)


def test_a_transposing_load_writes_each_fractal_once():
    def body(memory, gap):
        operands = slot(0, position=POS.A2), slot(0, position=POS.A1)
        asc.load_data_with_transpose(*operands, asc.LoadData2dTransposeParams(0, 3, 1, 0, gap))

    assert_bound(body, 2, 1, "overlap", cube=True)


def test_fixpipe_writes_each_matrix_apart():
    def body(memory, stride):
        params = asc.FixpipeParamsV220(16, 16, 16, 32, nd_num=2, src_nd_stride=1, dst_nd_stride=stride)
        asc.fixpipe(memory, slot(0, position=POS.CO1), params, asc.FixpipeConfig.cfg_row_major())

    assert_bound(body, 16, 40, "overlap", cube=True)


def test_the_arithmetic_of_a_grid_agrees_with_listing_its_pieces():
    random = np.random.default_rng(0)
    for _ in range(2000):
        width, counts, strides = random.integers(1, 4), random.integers(1, 4, 3), random.integers(0, 16, 3)
        starts = np.sort([np.dot(place, strides) for place in itertools.product(*map(range, counts))])
        assert _meet.py_func(width, *np.c_[counts, strides].ravel()) == (np.diff(starts) < width).any()


def test_integers_that_a_narrowing_cast_has_overwritten_are_not_cast_again():
    def body(start):
        x = slot(0, i32, 5)
        asc.cast(as_halves(x), slot(1, fill=1.0), asc.RoundMode.CAST_RINT, 64)
        settle()
        asc.cast(slot(2), x[start:], asc.RoundMode.CAST_RINT, 8)

    assert_bound(body, 32, 24, "type")
