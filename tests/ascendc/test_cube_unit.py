"""Each overload of the copies and of the cube unit issues what the same call does in Python."""

import numpy as np
import pytest
from cpp import compiled, issued

import npusim
from npusim import asc
from npusim.asc.runtime.config import KernelType

# A tensor is named by its memory, then its type. Each has 4 KB of its own, but for those in the two small tables.
MEMORIES = {"u": "VECCALC", "l": "A1", "a": "A2", "b": "B2", "c": "CO1", "t": "C2", "f": "C2PIPE2GM"}
TYPES = {
    **{"h": ("half", asc.float16), "f": ("float", asc.float32), "i": ("int32_t", asc.int32)},
    **{"c": ("int8_t", asc.int8), "b": ("uint8_t", asc.uint8), "q": ("uint64_t", asc.uint64)},
}
LOCALS = {
    memory + letter: (position, letter, 0, 512) if memory in "tf" else (position, letter, 4096 * slot, 4096)
    for memory, position in MEMORIES.items()
    for slot, letter in enumerate(TYPES)
}
LOCALS = {name + "_": place for name, place in LOCALS.items()}
SCALE = 0x3F800000 | 1 << 46
ON_VECTOR = {
    "DataCopy(uh_, gh, 64); DataCopy(uh_[64], uh_, 64); DataCopy(gh, uh_, 32)": (
        "data_copy(uh_, gh, 64); data_copy(uh_[64], uh_, 64); data_copy(gh, uh_, 32)"
    ),
    "DataCopyParams p; p.blockCount = 2; p.blockLen = 3; p.srcGap = 4; p.dstStride = 5; DataCopy(uf_, gf, p)": (
        "data_copy(uf_, gf, DataCopyParams(2, 3, 4, 5))"
    ),
    "DataCopy(gf, uf_, {2, 3, 4, 5}, DataCopyEnhancedParams())": (
        "data_copy(gf, uf_, DataCopyParams(2, 3, 4, 5), DataCopyEnhancedParams())"
    ),
    "DataCopy(uh_, gh, Nd2NzParams(1, 3, 32, 0, 40, 4, 1, 0))": (
        "data_copy(uh_, gh, Nd2NzParams(1, 3, 32, 0, 40, 4, 1, 0))"
    ),
    "DataCopy(gh, uh_, Nz2NdParamsFull(2, 3, 32, 1, 4, 40, 200))": (
        "data_copy(gh, uh_, Nz2NdParamsFull(2, 3, 32, 1, 4, 40, 200))"
    ),
    "SliceInfo u[] = {{0, 15, 0, 1, 16}}, g[] = {{3, 23, 5, 1, 40}}; DataCopy(uf_, gf, u, g); "
    "DataCopy(gf, uf_, g, u)": (
        "u, g = [SliceInfo(0, 15, 0, 1, 16)], [SliceInfo(3, 23, 5, 1, 40)]; "
        "data_copy(uf_, gf, u, g, 1); data_copy(gf, uf_, g, u, 1)"
    ),
    "DataCopyPad(uh_, gh, {2, 6, 10, 1, 0}, {true, 1, 2, 0.5}); DataCopyPad(gh, uh_, {2, 6, 1, 10, 0})": (
        "data_copy_pad(uh_, gh, DataCopyExtParams(2, 6, 10, 1), DataCopyPadExtParams(float16, True, 1, 2, 0.5)); "
        "data_copy_pad(gh, uh_, DataCopyExtParams(2, 6, 1, 10))"
    ),
    "DataCopyPad(uh_, gh, {2, 6, 10, 1}, {true, 1, 2, 7}); DataCopyPad(gh, uh_, {2, 6, 1, 10})": (
        "data_copy_pad(uh_, gh, DataCopyParams(2, 6, 10, 1), DataCopyPadParams(True, 1, 2, 7)); "
        "data_copy_pad(gh, uh_, DataCopyParams(2, 6, 1, 10))"
    ),
    "SetPadValue(2.5f); InitSocState(); DataCopyPad(uf_, gf, {1, 4, 0, 0, 0}, {false, 0, 7, 0})": (
        "set_pad_value(2.5); "
        "data_copy_pad(uf_, gf, DataCopyExtParams(1, 4), DataCopyPadExtParams(float32, False, 0, 7))"
    ),
    **{
        f"SetAtomic{name}<half>(); SetAtomicType<float>(); DataCopy(gf, uf_, 8); {off}(); DataCopy(gf, uf_, 8)": (
            f"set_atomic_{name.lower()}(float32); data_copy(gf, uf_, 8); set_atomic_none(); data_copy(gf, uf_, 8)"
        )
        for name, off in (("Add", "SetAtomicNone"), ("Max", "DisableDmaAtomic"), ("Min", "InitSocState"))
    },
    "DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE, DcciDst::CACHELINE_OUT>(gf[40])": (
        "data_cache_clean_and_invalid(CacheLine.SINGLE_CACHE_LINE, gf[40], DcciDst.CACHELINE_OUT)"
    ),
}
WINDOW = "4, 8, 16, 32, 16, 16, 0, 1, 1, 3, 1, 1, 1"
ON_CUBE = {
    "DataCopy(lh_, gh, Nd2NzParams(2, 3, 20, 90, 30, 4, 1, 256)); DataCopy(gh, lh_, {1, 2, 0, 0})": (
        "data_copy(lh_, gh, Nd2NzParams(2, 3, 20, 90, 30, 4, 1, 256)); data_copy(gh, lh_, DataCopyParams(1, 2))"
    ),
    "DataCopy(tf_, lh_, {1, 1, 0, 0}); DataCopy(fq_, lq_, 16)": (
        "data_copy(tf_, lh_, DataCopyParams(1, 1)); data_copy(fq_, lq_, 16)"
    ),
    "Fill(lh_, {2, 3, 4, 1.5}); InitConstValue(ai_, {1, 2, 0, -7})": (
        "init_const_value(lh_, InitConstValueParams(2, 3, 4, 1.5)); "
        "init_const_value(ai_, InitConstValueParams(1, 2, 0, -7))"
    ),
    "LoadData(ah_, lh_, LoadData2dParams(1, 2, 3, 0, 4, true, 0)); LoadData(lh_, gh, {3, 2, 1, 0, 0, false, 1})": (
        "load_data(ah_, lh_, LoadData2DParams(1, 2, 3, 0, 4, True)); "
        "load_data(lh_, gh, LoadData2DParams(3, 2, 1, addr_mode=1))"
    ),
    "LoadDataWithTranspose(bc_, lc_, {1, 2, 1, 3, 1})": (
        "load_data_with_transpose(bc_, lc_, LoadData2dTransposeParams(1, 2, 1, 3, 1))"
    ),
    f"LoadData(ah_, lh_, LoadData3DParamsV2<half>(sides, {WINDOW}, true, false, 2))": (
        f"load_data(ah_, lh_, LoadData3DParamsV2(sides, {WINDOW}, True, 2))"
    ),
    "SetFmatrix(4, 8, sides, FmatrixMode::FMATRIX_LEFT); SetLoadDataPaddingValue<half>(2); SetLoadDataBoundary(8192); "
    "LoadData<half, kKeeps>(bh_, lh_, {none, 1, 1, 16, 32, 16, 16, 0, 1, 1, 3, 1, 1, 1, false, false, 9})": (
        f"load_data(bh_, lh_, LoadData3DParamsV2(sides, {WINDOW}, False, 2))"
    ),
    "SetFmatrix(2, 16, none, FmatrixMode::FMATRIX_RIGHT); SetLoadDataRepeat({1, 2, 0}); LoadData(ah_, lh_, "
    "LoadData3DParamsV2Pro(16, false, false, false, false, true, 16 << LOAD_M_EXTENSION | 16, 0x10101010101))": (
        "load_data(ah_, lh_, LoadData3DParamsV2((0, 0, 0, 0), 2, 16, 16, 16, 32))"
    ),
    "Mmad(cf_, ah_, bh_, {17, 18, 19, 0, false, false}); Mmad(cf_, ah_, bh_, tf_, {16, 32, 48, 2, false, false})": (
        "mmad(cf_, ah_, bh_, MmadParams(17, 18, 19, cmatrix_init_val=False)); "
        "mmad(cf_, ah_, bh_, tf_, MmadParams(16, 32, 48, unit_flag=2, cmatrix_init_val=False))"
    ),
    "SetHF32Mode(HF32Mode::ENABLE); SetHF32TransMode(HF32TransMode::NEAREST_ZERO); SetMMRowMajor(); "
    "MmadParams p(17, 16, 8, true, 0, false, false, false); p.kDirectionAlign = true; Mmad(cf_, af_, bf_, p)": (
        "set_hf32_mode(True); set_hf32_trans_mode(True); "
        "mmad(cf_, af_, bf_, MmadParams(17, 16, 8, True, k_direction_align=True))"
    ),
    "LoadDataWithSparse(bc_, lc_, lb_, {1, 2, 0, 0, 0, false, 0}); "
    "MmadWithSparse(ci_, ac_, bc_, {16, 16, 64, 0, false, true})": (
        "load_data_with_sparse(bc_, lc_, lb_, LoadData2DParams(1, 2)); "
        "mmad_with_sparse(ci_, ac_, bc_, MmadParams(16, 16, 64))"
    ),
    "Fixpipe(gh, cf_, FixpipeParamsV220(16, 5, 16, 20, true, F322F16, 0, 2, 1, 200, 0))": (
        "fixpipe(gh, cf_, FixpipeParamsV220(16, 5, 16, 20, QuantModes.F322F16, 0, 2, 1, 200, True))"
    ),
    "FixpipeParamsV220 p(32, 16, 16, 16, false); p.quantPre = VREQ8; "
    "Fixpipe<int8_t, int32_t, CFG_NZ>(lc_, ci_, lq_, p)": (
        "fixpipe(lc_, ci_, lq_, FixpipeParamsV220(32, 16, 16, 16, QuantModes.VREQ8), FixpipeConfig.cfg_nz)"
    ),
    "FixpipeParams<float> p(2, 10, 0, 3); Fixpipe(gf, cf_, p); p.nz2ndParams = {true, 1, 0, 0, 20}; p.dstStride = 24; "
    "Fixpipe(gf, cf_, p)": (
        "fixpipe(gf, cf_, FixpipeParamsV220(32, 5, 16, 13), FixpipeConfig.cfg_nz); "
        "fixpipe(gf, cf_, FixpipeParamsV220(20, 5, 16, 24))"
    ),
    f"SetFixpipePreQuantFlag({SCALE}); SetFixpipeNz2ndFlag(2, 1, 400); "
    "DataCopy(gc, ci_, DataCopyCO12DstParams(16, 5, 20, 16, REQ8, 1, false, true))": (
        f"set_fix_pipe_pre_quant_flag({SCALE}); set_fixpipe_nz2nd_flag(2, 1, 400); "
        "data_copy(gc, ci_, DataCopyCO12DstParams(16, 5, 20, 16, QuantModes.REQ8, 1, False, True))"
    ),
}


def all_cases(name, kind, cases):
    tensors = [
        f"LocalTensor<{cpp}> {tensor}(TPosition::{position}, {start}, {size} / sizeof({cpp}));"
        for tensor, (position, letter, start, size) in LOCALS.items()
        for cpp in TYPES[letter][:1]
        if any(tensor in case for case in cases)
    ]
    tensors += [f"auto g{letter} = Global<{cpp}>(memory);" for letter, (cpp, _) in TYPES.items()]
    branches = [f"if (which == {number}) {{ {case}; }}" for number, case in enumerate(cases)]
    return f"__global__ {kind} void {name}(GM_ADDR memory, int which)\n{{\n" + "\n".join(tensors + branches) + "\n}\n"


KERNELS = f"""
constexpr uint8_t sides[] = {{1, 1, 0, 0}}, none[4] = {{}};
constexpr IsResetLoad3dConfig kKeeps(false, false);

template <class T>
__aicore__ inline GlobalTensor<T> Global(GM_ADDR memory)
{{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T*)memory);
    return tensor;
}}

{all_cases("on_vector", "__vector__", ON_VECTOR)}
{all_cases("on_cube", "__cube__", ON_CUBE)}
"""
KERNELS += """
// Every column of the product is 16. `route` 1 lets a Fixpipe pass its own words through the buffer first.
__global__ __cube__ void scaled(GM_ADDR words, GM_ADDR z, int route)
{
    LocalTensor<half> a(TPosition::A2, 0, 256), b(TPosition::B2, 0, 512);
    LocalTensor<float> c(TPosition::CO1, 0, 512);
    LocalTensor<uint64_t> staged(TPosition::C1, 0, 32), table(TPosition::C2PIPE2GM, 0, 32);
    Fill(a, {1, 1, 0, 1});
    Fill(b, {1, 2, 0, 1});
    DataCopy(staged, Global<uint64_t>(words), 32);
    PipeBarrier<PIPE_ALL>();
    DataCopy(table, staged, 32);
    Mmad(c, a, b, {16, 32, 16, 0, false, true});
    PipeBarrier<PIPE_ALL>();
    FixpipeParamsV220 params(32, 1, 16, 32, false);
    params.quantPre = VQF322B8_PRE;
    if (route == 1) {
        Fixpipe(Global<int8_t>(z), c, staged, params);
    }
    SetFixPipeConfig(table);
    Fixpipe(Global<int8_t>(z), c, params);
}

// The first product is left half read, so its unit flags stay set.
__global__ __cube__ void half_read(GM_ADDR z, bool clears)
{
    LocalTensor<half> a(TPosition::A2, 0, 256), b(TPosition::B2, 0, 512);
    LocalTensor<float> c(TPosition::CO1, 0, 512);
    Fill(a, {1, 1, 0, 1});
    Fill(b, {1, 2, 0, 1});
    for (int i = 0; i < 2; ++i) {
        PipeBarrier<PIPE_ALL>();
        Mmad(c, a, b, {16, 32, 16, 3, false, true});
        Fixpipe(Global<float>(z), c, FixpipeParamsV220(16, 16, 16, 16, false, NoQuant, 0, 1, 0, 0, 3));
        SetFixPipeConfig<float, false>(c, clears);
    }
}

// The cores write neighbouring words, then core 0 waits for them all and adds them up.
__global__ __vector__ void neighbours(__gm__ int32_t* words, __gm__ int32_t* total)
{
    WriteGmByPassDCache<int32_t>(words + GetBlockIdx(), GetBlockIdx() + 1);
    if (GetBlockIdx() == 0) {
        int32_t sum = 0;
        for (int i = 0; i < GetBlockNum(); ++i) {
            while (ReadGmByPassDCache(words + i) == 0) {
            }
            sum += ReadGmByPassDCache(words + i);
        }
        WriteGmByPassDCache(total, sum);
    }
}

__global__ __vector__ void past_a_cached_line(__gm__ int32_t* words, bool cleans)
{
    Global<int32_t>((GM_ADDR)words).SetValue(0, 1);
    if (cleans) {
        DataCacheCleanAndInvalid<int32_t, CacheLine::ENTIRE_DATA_CACHE>(GlobalTensor<int32_t>());
    }
    WriteGmByPassDCache(words + 1, 2);
}

__global__ __vector__ void settings(__gm__ int64_t* z, bool saturates)
{
    uint16_t type, operation;
    SetStoreAtomicConfig<AtomicDtype::ATOMIC_S16, AtomicOp::ATOMIC_SUM>();
    GetStoreAtomicConfig(type, operation);
    SetSaturationFlag<SaturationMode::FLOAT>(saturates);
    SetCtrlSpr<48, 48>(1);
    DataCachePreload(Global<uint64_t>((GM_ADDR)z), int64_t{0});
    ICachePreLoad(2);
    const int64_t read[] = {type, operation, GetCtrlSpr<48, 48>(), GetSaturationFlag<SaturationMode::CAST>()};
    for (int i = 0; i < 4; ++i) {
        WriteGmByPassDCache(z + i, read[i] + GetICachePreloadStatus());
    }
}
"""


def in_python(text, kind):
    in_gm = next((letter for letter in TYPES if f"g{letter}," in text or f"g{letter}[" in text), "b")

    def run(memory):
        names = {**vars(asc), "sides": (1, 1, 0, 0)}
        for tensor, (position, letter, start, size) in LOCALS.items():
            if tensor in text or (tensor == "fq_" and kind == KernelType.AIC_ONLY):  # Fixpipe overwrites that one
                dtype = TYPES[letter][1]
                names[tensor] = asc.LocalTensor(dtype, asc.TPosition[position], start, size // dtype.sizeof())
        names[f"g{in_gm}"] = asc.GlobalTensor()
        names[f"g{in_gm}"].set_global_buffer(memory)
        exec(text, names)

    @asc.jit(kernel_type=kind, auto_sync=False)
    def kernel(memory: asc.GlobalAddress, body: asc.ConstExpr):
        body(memory)

    return kernel[1](np.zeros(8192, TYPES[in_gm][1].numpy), run)


def instructions(run):
    return [record for record in issued(run) if record[8] != npusim.isa.records.Op.MARK]


@pytest.mark.parametrize(
    ("name", "which", "python"),
    [
        pytest.param(name, which, python, id=cpp[:40])
        for name, cases in (("on_vector", ON_VECTOR), ("on_cube", ON_CUBE))
        for which, (cpp, python) in enumerate(cases.items())
    ],
)
def test_a_call_issues_what_it_does_in_python(name, which, python):
    with npusim.Device(check=False, timing=False, values=False):
        cpp = compiled(KERNELS)[name][1](np.zeros(8192, np.uint8), which)
        twin = in_python(python, KernelType.AIC_ONLY if name == "on_cube" else KernelType.MIX_AIV_1_0)
    assert instructions(cpp) == instructions(twin) != []


def rules(kernel, *args, blocks=1):
    with npusim.Device(timing=False, keep_going=True):
        return [finding.rule for finding in compiled(KERNELS)[kernel][blocks](*args).findings]


def test_scales_come_from_the_table_that_the_register_names():
    scales, z = np.arange(32, dtype=np.float32) / 16, np.zeros(32, np.int8)
    words = scales.view(np.uint32).astype(np.uint64) | np.uint64(1 << 46)
    assert rules("scaled", words, z, 0) == []
    assert z.tolist() == list(range(32))
    assert rules("scaled", words, z, 1) == ["undefined.output"]


def test_unit_flags_can_be_cleared():
    assert rules("half_read", np.zeros(256, np.float32), True) == []
    assert rules("half_read", np.zeros(256, np.float32), False) == ["event.unit-flag"]


def test_cores_share_a_line_that_they_write_past_the_cache():
    words, total = np.zeros(4, np.int32), np.zeros(1, np.int32)
    assert rules("neighbours", words, total, blocks=4) == []
    assert (words.tolist(), total[0]) == ([1, 2, 3, 4], 10)


@pytest.mark.parametrize(("cleans", "found", "left"), [(True, [], 2), (False, ["scalar-cache.shared-line"], 0)])
def test_a_dirty_line_overwrites_what_went_past_it(cleans, found, left):
    words = np.zeros(2, np.int32)
    assert rules("past_a_cached_line", words, cleans) == found
    assert words.tolist() == [1, left]


def test_settings_read_back_and_another_saturation_is_refused():
    z = np.zeros(4, np.int64)
    assert rules("settings", z, False) == []
    assert z.tolist() == [3, 0, 1, 1]
    assert rules("settings", z, True) == ["argument.unsupported"]
