"""Each bound and type of the vector unit's calls, from both sides."""

import pytest
from bodies import assert_bound, settle, slot
from twins import f16, f32, i32, ub

from npusim import asc

i8, u8, i16, u16, u32, bf16 = asc.int8, asc.uint8, asc.int16, asc.uint16, asc.uint32, asc.bfloat16
UNARY, BINARY, LT = asc.UnaryRepeatParams(), asc.BinaryRepeatParams(), asc.CMPMODE.LT
CHANNELS = asc.TransposeParamsExt(1, 2, 4, 4, asc.TransposeType.TRANSPOSE_NCHW2NHWC)


def gather(count):
    asc.gather(slot(1, slots=9), slot(0), slot(10, u32, 0, 9), 0, count)


def gatherb(dtype=u32, block=1, repeat=8):
    asc.gatherb(slot(2, dtype, slots=8), slot(0, dtype), slot(1, u32, 0), 1, asc.GatherRepeatParams(block, repeat))


def tile(dtype=u16, size=16):
    asc.transpose(slot(0, dtype), slot(1, dtype), slot(2, u8), asc.TransposeParamsExt(0, 0, 16, size))


def blocks(dtype):
    lists = ([slot(number, dtype)[16 * i :] for i in range(16)] for number in (0, 1))
    asc.trans_data_to_5hd(*lists, asc.TransDataTo5HDParams())


def dequantise(signs):
    if len(signs) == 1:
        asc.set_deq_scale(1.0, 0, *signs)
    else:
        asc.set_deq_scale(slot(2, asc.uint64), asc.VdeqInfo(sign_mode=signs))
    settle()
    asc.cast_deq(slot(0, u8), slot(1, i16), 64, len(signs) > 1)


def interpolate(terms=2, pitch=128, results=2):
    sources = slot(1, f16), slot(2, u32, 0), ub(3 * 8192, 256, f16)
    asc.bilinear_interpolation(slot(0, f16), *sources, 128, terms, False, 1, pitch, results, slot(4, u8, slots=10))


def place(row):
    values = slot(1, f16, 0.0, 17)
    values.set_value(128 * row, 1.0)
    settle()
    asc.reduce_max(slot(0, f16), values, slot(18, f16), 128, 520, 8, True)


BOUNDS = {
    "gather's count": (gather, 256 * 64 - 1, 256 * 64, "integer-width"),
    "gatherb's type": (gatherb, u16, i16, "type"),
    "gatherb's block stride": (lambda n: gatherb(block=n), 255, 256, "integer-width"),
    "gatherb's repeat stride": (lambda n: gatherb(repeat=n), 255, 256, "integer-width"),
    "gather_mask's count": (
        lambda n: asc.gather_mask(slot(0), slot(1), 7, True, n, asc.GatherMaskParams()),
        1,
        0,
        "argument",
    ),
    "compare's bits": (lambda t: asc.compare(slot(0, t), slot(1), slot(2), LT, 64), i8, u16, "type"),
    "compare_scalar's bits": (lambda t: asc.compare_scalar(slot(0, t), slot(1), 0, LT, 64), u8, i8, "type"),
    "select's bits": (
        lambda t: asc.select(slot(0), slot(1, t), slot(2), 0, asc.SelMode(1), 64),
        asc.uint64,
        i32,
        "type",
    ),
    "and, by repeats": (lambda t: asc.bitwise_and(slot(0, t), slot(1, t), slot(2, t), 64, 1, BINARY), u16, u32, "type"),
    "transpose's type": (lambda t: asc.transpose(slot(0, t), slot(1, t)), f16, bf16, "type"),
    "a tile's type": (tile, u16, f16, "type"),
    "a tile's size": (lambda n: tile(size=n), 16, 15, "argument"),
    "the type of channels": (lambda t: asc.transpose(slot(0, t), slot(1, t), slot(2, u8), CHANNELS), f16, bf16, "type"),
    "the type of blocks": (blocks, f16, bf16, "type"),
    "a count of int4": (
        lambda n: asc.cast(slot(0, f16), slot(1, asc.int4), asc.RoundMode(0), n),
        130,
        129,
        "granularity",
    ),
    "bits of int4": (
        lambda n: asc.cast(slot(0, f16), slot(1, asc.int4), asc.RoundMode(0), [3, n], 1, UNARY),
        3,
        6,
        "granularity",
    ),
    "one sign mode": (dequantise, [False], [True], "type"),
    "16 sign modes": (dequantise, [False] * 16, [False] * 15 + [True], "type"),
    "no terms": (lambda n: interpolate(terms=n), 1, 0, "argument"),
    "no results": (lambda n: interpolate(results=n), 1, 0, "argument"),
    "all terms": (lambda n: interpolate(17, results=n), 15, 16, "integer-width"),
    "the least pitch": (lambda n: interpolate(pitch=n, results=1), 128, 112, "argument"),
    "a pitch of blocks": (lambda n: interpolate(pitch=n), 144, 152, "alignment"),
    "a first int16": (lambda n: asc.create_vec_index(slot(0, i16), n, 1), -32768, -32769, "integer-width"),
    "a first float16": (lambda n: asc.create_vec_index(slot(0, f16), n, 1), 65504, 65536, "integer-width"),
    "a mask of indices": (lambda n: asc.create_vec_index(slot(0), 0, n, 1), 8, 7, "argument"),
    "a value with its index": (
        lambda n: asc.reduce_max(slot(0)[n:], slot(1, fill=0), slot(2), 128, True),
        2,
        3,
        "alignment",
    ),
    "an index in 16 bits": (place, 511, 512, "integer-width"),
    # The vendor's sources disagree on these, which are notes.
    "an empty sum": (lambda n: asc.reduce_sum(slot(0), slot(1), slot(2), n), 1, 0, "portability"),
    "a sort's boundary": (lambda n: asc.sort32(slot(0), slot(1)[n:], slot(2, u32), 1), 32, 8, "portability"),
    "room for the compare mask": (lambda n: asc.get_cmp_mask(ub(0, n, f32)), 32, 24, "portability"),
}


@pytest.mark.parametrize("name", BOUNDS)
def test_a_bound(name):
    assert_bound(*BOUNDS[name])
