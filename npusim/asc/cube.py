"""The cube path: loading fractals into L0A and L0B, Mmad, and Fixpipe."""

from collections.abc import Callable
from typing import Any, overload

from npusim.asc import scalars, vector, windows
from npusim.asc.atomics import store_mode
from npusim.asc.dtypes import B16_B32, bfloat16, float16, float32, int4, int8, int32, uint8, uint64
from npusim.asc.enums import CO2Layout, QuantModes
from npusim.asc.moves import emit_copy, route
from npusim.asc.params import (
    DataCopyCO12DstParams,
    FixpipeConfig,
    FixpipeParamsV220,
    InitConstValueParams,
    LoadData2DParams,
    LoadData2dTransposeParams,
    LoadData3DParamsV2,
    LoadData3DParamsV2Pro,
    MmadParams,
    at_most,
)
from npusim.asc.repeats import repeatable
from npusim.asc.tensors import LocalTensor, Tensor
from npusim.isa.machine import BLOCK, FRACTAL, Pipe, Space
from npusim.isa.records import COPY, FIXPIPE, LOAD_TRANSPOSED, MMAD, Fill, Hf32, Initial, Op, Quant
from npusim.runtime.core import Core, here
from npusim.runtime.faults import Effect

FROM_L1 = {(Space.L1, Space.L0A), (Space.L1, Space.L0B)}
LOAD_ROUTES = FROM_L1 | {(Space.GM, Space.L0A), (Space.GM, Space.L0B), (Space.GM, Space.L1)}
ACCUMULATORS = {float16: float32, bfloat16: float32, float32: float32, int8: int32, int4: int32}
Config = FixpipeConfig | Callable[[], FixpipeConfig]
BYTES = (int8, uint8)
# How each mode converts, from which type, and to which.
CONVERSIONS = {
    QuantModes.F322F16: (Quant.ROUND, float32, (float16,)),
    QuantModes.F322BF16: (Quant.ROUND, float32, (bfloat16,)),
    **dict.fromkeys((QuantModes.DEQF16, QuantModes.VDEQF16), (Quant.SCALE, int32, (float16,))),
    **dict.fromkeys((QuantModes.REQ8, QuantModes.VREQ8), (Quant.SCALE, int32, BYTES)),
    **dict.fromkeys((QuantModes.QF322B8_PRE, QuantModes.VQF322B8_PRE), (Quant.SCALE, float32, BYTES)),
}


def init_const_value(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fill L1 in blocks, or L0A or L0B in fractals."""
    core = here()
    if dst.space not in (Space.L1, Space.L0A, Space.L0B):
        fix = "it fills L1, L0A and L0B; in UB use duplicate"
        core.fatal("argument", f"init_const_value cannot fill {dst.space.name}", fix)
    code = vector.require(core, "init_const_value", B16_B32, dst).code
    pipe, unit = (Pipe.MTE2, BLOCK) if dst.space == Space.L1 else (Pipe.MTE1, FRACTAL)
    names = "repeat_times", "block_num", "dst_gap"
    rows, blocks, gap = (
        at_most(core, *field, 32767) for field in zip(names, init_const_value_params._read(core), strict=True)
    )
    value, _ = scalars.encode(init_const_value_params.init_value, dst.dtype)
    if core.has(pipe, dst.space) and rows and blocks:
        shape = 0, rows, 0, (blocks + gap) * unit, 0, 0, blocks * unit
        core.emit(
            pipe, COPY.pack(Op.COPY, pipe, 0, 0, code, code, dst.view.id, dst.address, 0, 0, *shape, Fill.VALUE, value)
        )


@repeatable()
def load_data(
    core: Core, dst: LocalTensor, src: Tensor, params: LoadData2DParams | LoadData3DParamsV2 | LoadData3DParamsV2Pro
) -> None:
    """In the 2D form, repeat r moves source fractal `start_index + r * src_stride` to fractal `r * (1 + dst_gap)`."""
    if not isinstance(params, LoadData2DParams):
        if route(core, dst, src, FROM_L1, "a 3D load_data") is not None:
            windows.load_window(core, dst, src, params)
        return
    if (pipe := route(core, dst, src, LOAD_ROUTES, "load_data")) is None:
        return
    start, repeats, stride, gap, transpose, backwards = params._read(core)
    if backwards and dst.space != Space.L1:
        core.fatal("argument", "only a load from GM to L1 can step backwards", "set addr_mode to 0")
    src = src[start * FRACTAL * 8 // src.dtype.bitwidth :] if start else src
    pitches = (1 + gap) * FRACTAL, stride * (-FRACTAL if backwards else FRACTAL)
    if not transpose:
        emit_copy(core, pipe, dst, src, repeats, FRACTAL, pitches)
    elif src.space != Space.L1 or src.dtype.bitwidth != 16:
        message = f"load_data transposes only 16-bit types from L1, not {src.dtype} from {src.space.name}"
        core.fatal("argument", message, "use load_data_with_transpose, from L1")
    else:
        _emit_transposed(core, dst, src, repeats, pitches[1], pitches[0], FRACTAL)


@repeatable()
def load_data_with_transpose(core: Core, dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParams) -> None:
    """Transposes squares of one fractal (16 bits), two (8 and 32 bits) or four (4 bits)."""
    routes = {(Space.L1, Space.L0B)} if dst.dtype is int4 else FROM_L1
    if route(core, dst, src, routes, "load_data_with_transpose") is None:
        return
    vector.require(core, "load_data_with_transpose", (*B16_B32, *BYTES, int4), dst)
    start, repeats, stride, gap, piece_gap, backwards = params._read(core)
    square = FRACTAL * {16: 1, 4: 4}.get(dst.dtype.bitwidth, 2)
    src, stride = src[start * square * 8 // src.dtype.bitwidth :], -stride if backwards else stride
    _emit_transposed(core, dst, src, repeats, stride * square, (1 + gap) * FRACTAL, (1 + piece_gap) * FRACTAL)


def _emit_transposed(core: Core, dst: Tensor, src: Tensor, squares: int, *pitches: int) -> None:
    code, operands = dst.dtype.code, (dst.view.id, dst.address, src.view.id, src.address)
    if squares:
        core.emit(
            Pipe.MTE1,
            LOAD_TRANSPOSED.pack(Op.LOAD_TRANSPOSED, Pipe.MTE1, 0, 0, code, code, *operands, squares, *pitches),
        )


def _unit_flag(core: Core, flag: int) -> int:
    if flag not in (0, 2, 3):
        core.fatal("argument", f"unit_flag is {flag}", "use 0 for off, 2 to keep the flag, or 3 to flip it")
    return flag


@repeatable()
def mmad(
    core: Core,
    dst: LocalTensor,
    fm: LocalTensor,
    filter: LocalTensor,
    bias: Any = None,
    params: MmadParams | None = None,
) -> None:
    """`(dst, fm, filter, params)` or `(dst, fm, filter, bias, params)`: dst = fm @ filter, plus the initial value."""
    if params is None:
        bias, params = None, bias
    operands = [(dst, Space.L0C), (fm, Space.L0A), (filter, Space.L0B)]
    for tensor, space in operands:
        if tensor.space != space:
            fix = "dst goes in CO1, fm in A2 and filter in B2"
            core.fatal(
                "argument", f"`{tensor.view.name}` is in {tensor.space.name}, but mmad needs it in {space.name}", fix
            )
    if fm.dtype is not filter.dtype or ACCUMULATORS.get(fm.dtype) is not dst.dtype:
        allowed = "float16, bfloat16 or float32 into float32, and int8 or int4 into int32"
        vector.wrong_types(core, "mmad", (dst.dtype, fm.dtype, filter.dtype), allowed)
    m, n, k, is_bias, unit_flag, from_table, clear, k_aligned = params._read(core)
    m, n, k = at_most(core, "m", m, 4095), at_most(core, "n", n, 4095), at_most(core, "k", k, 4095)
    from_table = from_table if bias is None else bias.space == Space.BT
    initial = Initial.BIAS if from_table else Initial.DESTINATION
    if clear and not (is_bias and bias is None):
        initial = Initial.ZERO
    if bias is not None and clear:
        core.fault(
            "argument",
            "the bias is ignored, because cmatrix_init_val is true",
            "pass cmatrix_init_val=False",
            effect=Effect.NONE,
        )
    if not core.has(Pipe.M, Space.L0C) or not (m and n and k):
        return
    table = _bias_table(core, bias) if initial == Initial.BIAS else (0, 0)
    places = [field for tensor, _ in operands for field in (tensor.view.id, tensor.address)]
    fractals, hf32 = -(-k * fm.dtype.bitwidth // 256), Hf32.OFF
    if fm.dtype is float32:
        fractals += fractals % 2 * k_aligned
        if core.registers.get("hf32"):
            hf32 = Hf32.TO_ZERO if core.registers.get("hf32 ties to zero") else Hf32.TO_EVEN
    shape = m, n, k, fractals, _unit_flag(core, unit_flag), hf32
    core.emit(Pipe.M, MMAD.pack(Op.MMAD, Pipe.M, 0, initial, dst.dtype.code, fm.dtype.code, *places, *table, *shape))


def set_hf32_mode(hf32_mode: bool) -> None:
    """While on, mmad rounds float32 operands to a shorter format, and runs faster."""
    _switch(here(), "hf32", hf32_mode)


def set_hf32_trans_mode(trans_mode: bool) -> None:
    """Whether that rounding takes ties towards zero, and not to even."""
    _switch(here(), "hf32 ties to zero", trans_mode)


def _switch(core: Core, register: str, on: bool) -> None:
    if on:
        core.registers[register] = True
    else:
        core.registers.pop(register, None)


def _bias_table(core: Core, bias: LocalTensor | None) -> tuple[int, int]:
    """Without a tensor, the bias is read from the start of the table."""
    if bias is not None:
        return bias.view.id, bias.address
    for buffer in core.buffers:
        if buffer.space == Space.BT and buffer.start == 0:
            core.registers["bias table"] = buffer  # the call now depends on more than its arguments
            return core.launch.memories.view(buffer, 0, float32.code, None).id, 0
    core.fatal(
        "argument", "cmatrix_source asks for a bias, but nothing is in the bias table", "copy the bias to a C2 tensor"
    )


@overload
def fixpipe(
    dst: Tensor, src: LocalTensor, params: FixpipeParamsV220, config: Config = FixpipeConfig.cfg_row_major
) -> None: ...
@overload
def fixpipe(
    dst: Tensor,
    src: LocalTensor,
    cbuf_workspace: LocalTensor,
    params: FixpipeParamsV220,
    config: Config = FixpipeConfig.cfg_row_major,
) -> None: ...
@repeatable()
def fixpipe(core: Core, dst: Tensor, src: LocalTensor, *rest: Any, **named: Any) -> None:
    """Move a product out of L0C, converting on the way. `cbuf_workspace` has a quantisation word for each column."""
    if "cbuf_workspace" not in named and not (rest and isinstance(rest[0], LocalTensor)):
        rest = None, *rest
    _fixpipe(core, dst, src, *rest, **named)


def set_fix_pipe_pre_quant_flag(config: int) -> None:
    """The quantisation word of copies with DataCopyCO12DstParams."""
    here().registers["quantisation word"] = config


def copy_out(core: Core, dst: Tensor, src: Tensor, params: DataCopyCO12DstParams) -> None:
    """The same instruction as a fixpipe of one matrix."""
    sizes = params.n_size, params.m_size, params.src_stride, params.dst_stride
    word = core.registers.get("quantisation word", 0)
    same = FixpipeParamsV220(
        *sizes, params.quant_pre, word, relu_en=bool(params.relu_pre), is_channel_split=params.channel_split
    )
    _fixpipe(core, dst, src, None, same, FixpipeConfig.cfg_row_major if params.nz2nd_en else FixpipeConfig.cfg_nz)


def _fixpipe(
    core: Core,
    dst: Tensor,
    src: Tensor,
    cbuf_workspace: LocalTensor | None,
    params: FixpipeParamsV220,
    config: Config = FixpipeConfig.cfg_row_major,
) -> None:
    if src.space != Space.L0C or dst.space not in (Space.GM, Space.L1):
        message = f"fixpipe cannot move data from {src.space.name} to {dst.space.name}"
        core.fatal("argument", message, "it moves L0C to GM or L1; the vector cores read the result from GM")
    mode = QuantModes(params.quant_pre)
    quant, source, targets = CONVERSIONS.get(mode, (Quant.NONE, src.dtype, (src.dtype,)))
    if src.dtype is not source or dst.dtype not in targets or source not in (float32, int32):
        fits = [m.name for m, (_, a, b) in CONVERSIONS.items() if a is src.dtype and dst.dtype in b]
        fix = f"set quant_pre to QuantModes.{' or '.join(fits)}" if fits else "use NoQuant between equal types"
        core.fatal("type", f"quant_pre {mode.name} does not turn {src.dtype} into {dst.dtype}", fix)
    words = cbuf_workspace if mode.name.startswith("V") else None
    if mode.name.startswith("V") and (words is None or words.space != Space.L1 or words.dtype is not uint64):
        core.fatal("argument", f"{mode.name} needs a word for each column", "pass them as a uint64 tensor in L1")
    fields = params._read(core)
    columns, rows, src_rows, dst_stride, word, matrices, src_matrix, dst_matrix, relu, unit_flag, split = fields
    columns, size = at_most(core, "n_size", columns, 4095), dst.dtype.sizeof()
    if not core.has(Pipe.FIX, Space.L0C) or not (columns and rows and matrices):
        return
    if (config() if callable(config) else config).layout == CO2Layout.NZ:
        matrices, group = 1, 32 if size == 1 else 8 if split and size == 4 else 16
        target = 0, group * size, dst_stride * BLOCK
        if columns % min(group, 16):
            message = f"n_size is {columns}, but fractal output needs a multiple of {min(group, 16)}"
            core.fault("granularity", message, "round it up", effect=Effect.NONE)
    else:
        rows, matrices, group = at_most(core, "m_size", rows, 8192), at_most(core, "nd_num", matrices, 4095), columns
        target = dst_matrix * size, dst_stride * size, 0
    function, _ = store_mode(core, dst)
    table = (words.view.id, words.address) if words else (0, 0)
    operands = dst.view.id, dst.address, src.view.id, src.address, 0, 0, *table, dst.bypass_l2
    shape = matrices, rows, columns, src_rows, group, src_matrix * 1024, *target
    extras = relu, _unit_flag(core, unit_flag), word.to_bytes(8, "little")
    core.flags.barrier(Pipe.FIX)
    core.emit(
        Pipe.FIX,
        FIXPIPE.pack(Op.FIXPIPE, Pipe.FIX, function, quant, dst.dtype.code, source.code, *operands, *shape, *extras),
    )
