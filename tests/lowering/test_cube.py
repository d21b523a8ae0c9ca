import numpy as np
import pytest
from oracle.memory import bits_of
from oracle.moves import up
from rig import Rig, seeds

from npusim import asc

Q = asc.QuantModes
ROW_MAJOR, NZ = asc.FixpipeConfig.cfg_row_major(), asc.FixpipeConfig.cfg_nz()


@pytest.mark.parametrize("space", ["L1", "L0A", "L0B"])
@pytest.mark.parametrize("dtype", ["float16", "int32"])
def test_init_const_value(dtype, space):
    rig = Rig()
    rig.init_const_value(rig.tensor(dtype, 8192, space), asc.InitConstValueParams(3, 2, 1, 7))
    rig.check()


@pytest.mark.parametrize("route", ["L1 L0A", "L1 L0B", "GM L0A", "GM L0B", "GM L1"])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_load_data(dtype, route):
    for seed in range(3):
        rig = Rig(dtype, route, seed)
        src, dst = (rig.tensor(dtype, 16384, space) for space in route.split())
        transpose, backwards = seed and dtype == "float16" and src.space == "L1", seed and dst.space == "L1"
        shape = rig.between(9, 12), rig.between(1, 4), rig.between(0, 3), 0, rig.between(0, 2)
        rig.load_data(dst, src, asc.LoadData2DParams(*shape, bool(transpose), int(bool(backwards))))
        rig.check()


@seeds(4)
@pytest.mark.parametrize("dtype", ["int4", "int8", "bfloat16", "float32"])
def test_load_data_with_transpose(dtype, seed):
    rig = Rig(dtype, seed)
    gaps = rig.pick((3, 0), (0, 2), (7, 1))
    params = asc.LoadData2dTransposeParams(4, rig.between(1, 3), rig.between(0, 2), *gaps)
    rig.load_data_with_transpose(rig.tensor(dtype, 16384, "L0B"), rig.tensor(dtype, 20480, "L1"), params)
    rig.check()


@pytest.mark.parametrize(("space", "transpose"), [("L0A", False), ("L0A", True), ("L0B", False)])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_load_data_3d_of_a_matrix(dtype, space, transpose):
    for seed in range(3):
        rig = Rig(dtype, space, transpose, seed)
        window = (16 * rig.between(low, 2) for low in (1, 1, 0, 0))
        params = asc.LoadData3DParamsV2((0, 0, 0, 0), 4, 16, 64, *window, en_transpose=transpose)
        rig.load_data(rig.tensor(dtype, 8192, space), rig.tensor(dtype, 16384, "L1"), params)
        rig.check()


@seeds(4)
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_load_data_3d_of_a_convolution(dtype, seed):
    rig, c0 = Rig(dtype, seed), 256 // bits_of(dtype)
    pads, (stride_w, stride_h, dilation_w, dilation_h) = rig.random.integers(0, 3, 4), rig.random.integers(1, 3, 4)
    window, taps = (5 * c0, 16, c0 * rig.between(0, 7), 0), (stride_w, stride_h, 3, 2, dilation_w, dilation_h)
    params = asc.LoadData3DParamsV2(pads.tolist(), 12, 13, 2 * c0, *window, *map(int, taps), pad_value=3)
    rig.load_data(rig.tensor(dtype, 8192, "L0A"), rig.tensor(dtype, 16384, "L1"), params)
    rig.check()


def product(rig, dtype, initial, draw, most=70):
    """An Mmad of a random shape, now and then with the one row that makes it a matrix-vector product."""
    m, n, k = (rig.pick(1, 16, 64, *(rig.between(2, most) for _ in range(3))) for _ in range(3))
    wide, k = "float32" if "float" in dtype else "int32", k + k % 2 * (dtype == "int4")
    dst = rig.tensor(wide, draw(up(m, 16) * up(n, 16)), "L0C")
    sources = [rig.tensor(dtype, draw(up(side, 16) * up(k, 64)), space) for side, space in ((m, "L0A"), (n, "L0B"))]
    sources += [rig.tensor(wide, draw(up(n, 16)), "BT")] * (initial == "bias")
    aligned = rig.pick(False, True)
    rig.mmad(dst, *sources, asc.MmadParams(m, n, k, cmatrix_init_val=initial == "zero", k_direction_align=aligned))
    return dst, k


@pytest.mark.parametrize(
    ("dtype", "initial"),
    [
        (dtype, initial)
        for dtype in ("float16", "bfloat16", "float32", "int8", "int4")
        for initial in ("zero", "destination", "bias")
        if (dtype, initial) != ("int4", "bias")
    ],
)
def test_mmad_of_whole_numbers_is_exact(dtype, initial):
    for seed in range(6):
        rig = Rig(dtype, initial, seed)
        dst, _ = product(rig, dtype, initial, lambda count, rig=rig: rig.random.integers(-128, 128, count))
        rig.check(dst, within=1e-30)  # but for the sign of 0


@seeds(4)
@pytest.mark.parametrize(("dtype", "hf32"), [("float16", 0), ("bfloat16", 0), ("float32", 0), ("float32", 1)])
def test_mmad_rounds_as_a_float32_sum_does(dtype, hf32, seed):
    """With terms up to 1, each of the k + 1 roundings loses at most 2^-24 of a sum of at most k + 1."""
    rig = Rig(dtype, hf32, seed)
    rig.set_hf32_mode(hf32)
    dst, k = product(rig, dtype, "destination", lambda count: rig.random.uniform(-1, 1, count), 40)
    rig.check(dst, within=(k + 1) ** 2 * 2.0**-24)


def test_mmad_passes_on_infinity_and_nan():
    rig = Rig()
    odds = [0.3, 0.3, 0.38, 0.01, 0.005, 0.005]
    dst, _ = product(
        rig, "float16", "zero", lambda n: rig.random.choice([0, 1, -2, np.inf, -np.inf, np.nan], n, p=odds)
    )
    rig.check(dst, within=1e-30)


def test_mmad_saturates_integers():
    rig = Rig()
    dst = rig.tensor("int32", [2**31 - 5, 5 - 2**31] * 128, "L0C")
    sources = (rig.tensor("int8", 512, space) for space in ("L0A", "L0B"))
    rig.mmad(dst, *sources, asc.MmadParams(16, 16, 32, cmatrix_init_val=False))
    rig.check()


CONVERSIONS = [
    *((Q.NoQuant, dtype, dtype) for dtype in ("float32", "int32")),
    (Q.F322F16, "float32", "float16"),
    (Q.F322BF16, "float32", "bfloat16"),
    *((mode, "int32", "float16") for mode in (Q.DEQF16, Q.VDEQF16)),
    *((mode, "int32", dtype) for mode in (Q.REQ8, Q.VREQ8) for dtype in ("int8", "uint8")),
    *((mode, "float32", dtype) for mode in (Q.QF322B8_PRE, Q.VQF322B8_PRE) for dtype in ("int8", "uint8")),
]


def word(rig, dtype):
    scale = int(np.float32(rig.pick(1, 0.0123, -3.3)).view(np.uint32))
    return scale | rig.between(0, 31) << 32 | rig.between(0, 511) << 37 | (dtype == "int8") << 46


@pytest.mark.parametrize("config", [ROW_MAJOR, NZ], ids=["rows", "fractals"])
@pytest.mark.parametrize(("mode", "source", "dtype"), CONVERSIONS)
def test_fixpipe(mode, source, dtype, config):
    for seed in range(4):
        rig = Rig(int(mode), dtype, config == NZ, seed)
        rows, columns = rig.between(1, 30), rig.between(1, 48) if config == ROW_MAJOR else 16 * rig.between(1, 3)
        pitch = (columns if config == ROW_MAJOR else 2 * rows) + rig.between(0, 5)
        params = asc.FixpipeParamsV220(columns, rows, up(rows, 16), pitch, mode, word(rig, dtype))
        params.relu_en, params.is_channel_split = (
            rig.pick(True, False),
            dtype == "float32" and config == NZ and rig.pick(True, False),
        )
        if config == ROW_MAJOR:
            params.nd_num, params.src_nd_stride, params.dst_nd_stride = rig.between(1, 2), 6, rows * pitch + 3
        dst = rig.tensor(dtype, 16384, "GM" if config == ROW_MAJOR or mode == Q.NoQuant else rig.pick("GM", "L1"))
        table = [rig.tensor("uint64", [word(rig, dtype) for _ in range(48)], "L1")] * mode.name.startswith("V")
        rig.fixpipe(dst, rig.tensor(source, 12288, "L0C"), *table, params, config)
        rig.check(dst)


@pytest.mark.parametrize(("mode", "dtype"), [(Q.NoQuant, "float32"), (Q.F322F16, "float16")])
def test_fixpipe_adds_atomically(mode, dtype):
    rig = Rig()
    dst = rig.tensor(dtype, space="GM")
    rig.set_atomic_add(asc.DataType(dtype))
    rig.fixpipe(dst, rig.tensor("float32", space="L0C"), asc.FixpipeParamsV220(21, 13, 16, 25, mode), ROW_MAJOR)
    rig.set_atomic_none()
    rig.check(dst)


def test_fixpipe_never_infers_its_conversion():
    rig = Rig()
    rig.fixpipe(rig.tensor("float16", space="GM"), rig.tensor("float32", space="L0C"), asc.FixpipeParamsV220(*[16] * 4))
    [finding] = rig.run().run.findings
    assert finding.kind == "type" and "F322F16" in finding.fix
