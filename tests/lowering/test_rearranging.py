import numpy as np
import pytest
from oracle.memory import bits_of
from rig import FLOATS, Rig, seeds

from npusim import asc

WIDTHS = pytest.mark.parametrize("dtype", ["float16", "uint32"])
WITH_BYTES = pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])


@seeds(5)
@WIDTHS
def test_brcb(dtype, seed):
    rig = Rig(dtype, seed)
    params = asc.BrcbRepeatParams(*rig.strides(written=True))
    rig.brcb(rig.tensor(dtype, 10240), rig.tensor(dtype), rig.between(1, 18), params)
    rig.check()


@seeds(8)
@WIDTHS
def test_gather(dtype, seed):
    rig, size = Rig(dtype, seed), bits_of(dtype) // 8
    offsets = rig.tensor("uint32", rig.random.integers(0, 900, 512) * size, steers=True)
    extent = rig.pick((rig.between(1, 512),), (rig.mask(256 // size), rig.between(1, 4), rig.between(8, 12)))
    rig.gather(rig.tensor(dtype), rig.tensor(dtype), offsets, rig.between(0, 50) * size, *extent)
    rig.check()


@pytest.mark.parametrize(("offset", "kind"), [(3, "alignment"), (1 << 20, "local-overrun")])
def test_a_bad_gather_offset_is_reported(offset, kind):
    rig = Rig()
    rig.gather(rig.tensor("float32"), rig.tensor("float32"), rig.tensor("uint32", [0, offset]), 0, 2)
    assert rig.run().findings == [(kind, "error")]


@seeds(5)
@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_gatherb(dtype, seed):
    rig = Rig(dtype, seed)
    offsets = rig.tensor("uint32", rig.random.integers(0, 128, 32) * 32, steers=True)
    params = asc.GatherRepeatParams(*rig.pick((1, 8), (0, 9), (2, 16)))
    rig.gatherb(rig.tensor(dtype), rig.tensor(dtype), offsets, rig.between(1, 4), params)
    rig.check()


@pytest.mark.parametrize("pattern", [*range(1, 8), *["tensor"] * 4])
@WIDTHS
def test_gather_mask(dtype, pattern, request):
    rig = Rig(request.node.name)
    if pattern == "tensor":
        pattern = rig.tensor(f"uint{bits_of(dtype)}", 512, steers=True)
    params = asc.GatherMaskParams(rig.between(1, 2), rig.between(1, 4), rig.between(0, 12), rig.between(0, 2))
    rig.gather_mask(rig.tensor(dtype), rig.tensor(dtype), pattern, rig.pick(True, False), rig.between(1, 200), params)
    rig.check()


@pytest.mark.parametrize("in_place", [False, True])
def test_transpose(in_place):
    rig = Rig()
    src = rig.tensor("float16", 512)
    rig.transpose(src if in_place else rig.tensor("float16", 512), src)
    rig.check()


@pytest.mark.parametrize("kind", [asc.TransposeType.TRANSPOSE_NCHW2NHWC, asc.TransposeType.TRANSPOSE_NHWC2NCHW])
@WITH_BYTES
def test_transposing_images(dtype, kind):
    rig = Rig(dtype, int(kind))
    params = asc.TransposeParamsExt(rig.between(1, 3), rig.between(2, 5), 4, 16, kind)
    rig.transpose(rig.tensor(dtype), rig.tensor(dtype), rig.tensor("uint8", 12 * 1024), params)
    rig.check()


@seeds(6)
@WITH_BYTES
def test_trans_data_to_5hd(dtype, seed):
    rig = Rig(dtype, seed)
    wholes, c0 = (rig.tensor(dtype), rig.tensor(dtype)), 256 // bits_of(dtype)
    lists = ([whole[int(i) * c0 :] for i in rig.random.permutation(20)[:16]] for whole in wholes)
    halves = rig.pick(True, False), rig.pick(True, False)
    rig.trans_data_to_5hd(*lists, asc.TransDataTo5HDParams(*halves, rig.between(1, 3), 20, rig.between(0, 20)))
    rig.check()


def scores(rig, count):
    """With ties and infinities. The vendor does not say where NaN goes."""
    return rig.random.choice(np.r_[np.arange(-20, 20) / 4, np.inf, -np.inf], count)


@pytest.mark.parametrize("repeats", [1, 3, 4, 5, 6, 16, 21])
@pytest.mark.parametrize("dtype", FLOATS)
def test_sort(dtype, repeats):
    rig = Rig(dtype, repeats)
    sources = rig.tensor(dtype, scores(rig, 32 * repeats)), rig.tensor("uint32", 128 * repeats)
    rig.sort32(rig.tensor(dtype, 256 * repeats), *sources, repeats)
    rig.sort(rig.tensor(dtype, 256 * repeats), *sources, rig.tensor(dtype, 256 * repeats), repeats, True)
    rig.check()


def entries(rig, dtype, lengths):
    """Sorted lists, end to end."""
    table = rig.values(dtype, sum(lengths) * 64 // bits_of(dtype)).reshape(sum(lengths), -1)
    table[:, 0] = np.concatenate([-np.sort(scores(rig, length)) for length in lengths])
    return rig.tensor(dtype, table)


@seeds(8)
@pytest.mark.parametrize("dtype", FLOATS)
def test_mrg_sort(dtype, seed):
    rig = Rig(dtype, seed)
    lengths = [rig.between(1, 40) for _ in range(4)]
    lists = asc.MrgSortSrcList(asc.DataType(dtype), *(entries(rig, dtype, [length]) for length in lengths))
    rig.mrg_sort(rig.tensor(dtype), lists, asc.MrgSort4Info(lengths, seed % 2 == 1, rig.pick(3, 7, 15), 1))
    if seed % 2:
        rig.get_mrg_sort_result()
    rig.check()


def test_mrg_sort_repeated():
    rig = Rig()
    whole = entries(rig, "float32", [5] * 12)
    lists = asc.MrgSortSrcList(asc.float32, *(whole[10 * i :] for i in range(4)))
    rig.mrg_sort(rig.tensor("float32"), lists, asc.MrgSort4Info([5] * 4, False, 15, 3))
    rig.check()
