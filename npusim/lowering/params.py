"""Parameter structs. Their fields are narrow and unsigned, so an oversized value wraps, as it does on the device."""

import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar, dataclass_transform

from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import BlockMode, CO2Layout, DeqScale, QuantModes, TransposeType, pad_t
from npusim.lowering.fields import narrow
from npusim.lowering.issuer import Issuer

P = TypeVar("P", bound="Params")


class Params:
    __slots__ = ()
    _layout: ClassVar[struct.Struct]
    _key: ClassVar[Any]
    _names: ClassVar[tuple[str, ...]]
    _get: ClassVar[Callable[[Any], tuple[Any, ...]]]

    def _read(self, core: Issuer) -> tuple[int, ...]:
        """The integer fields, in order, as the device holds them."""
        values, layout = self._get(self), self._layout  # type: ignore[call-arg]
        try:
            return layout.unpack(layout.pack(*values))
        except struct.error:
            values = tuple(
                int(v) if isinstance(v, float) and v % 1 == 0 else v for v in values
            )  # 8.0 is a key equal to 8
            return tuple(
                bool(value) if code == "?" else narrow(core, name, value, 8 * struct.calcsize(code))
                for name, value, code in zip(self._names, values, layout.format[1:], strict=True)
            )


@dataclass_transform()
def params(codes: str) -> Callable[[type[P]], type[P]]:
    """`codes` has a letter for each field: B, H, I, Q for 8 to 64 bits, ? for a flag, and - for anything else."""

    def define(cls: type[P]) -> type[P]:
        cls = dataclass(slots=True)(cls)
        names = [field.name for field in fields(cls)]  # type: ignore[arg-type]
        cls._key = vars(cls).get("_key") or property(operator.attrgetter("__class__", *names))
        cls._names = tuple(name for name, code in zip(names, codes, strict=True) if code != "-")
        cls._layout, cls._get = struct.Struct("<" + codes.replace("-", "")), operator.attrgetter(*cls._names)
        return cls

    return define


@params("HHHH")
class DataCopyParams(Params):
    """`block_count` rows of `block_len` blocks of 32 B. The strides are gaps between rows, in blocks.

    For `data_copy_pad`, the length and the gap in GM are in bytes.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


@params("HIII-")
class DataCopyExtParams(Params):
    """`block_count` rows of `block_len` bytes. The strides are gaps: in bytes in GM, in blocks of 32 B in UB."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


@dataclass(slots=True)
class DataCopyEnhancedParams:
    """The 910B ignores these on every route that it has."""

    block_mode: BlockMode = BlockMode.BLOCK_MODE_NORMAL
    deq_scale: DeqScale = DeqScale.DEQ_NONE
    deq_value_in: int = 0
    sid_store_mode_in: int = 0
    is_relu_in: bool = False
    pad_mode_in: pad_t = pad_t.PAD_NONE
    pad_value_in: int = 0


@params("IIIII")
class SliceInfo(Params):
    """One dimension of a slice. `end_index` is inclusive, `stride` is a gap, and `burst_len` counts blocks."""

    start_index: int = 0
    end_index: int = 31
    stride: int = 0
    burst_len: int = 32
    shape_value: int = 0


@params("?BB-")
class DataCopyPadParams(Params):
    """`padding_value` is taken as raw bits."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: int = 0


@params("-?BB-")
class DataCopyPadExtParams(Params):
    """Elements to add left and right of each row, at most 32 B each; with `is_pad` they hold `padding_value`."""

    dtype: DataType
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0

    @property
    def _key(self) -> tuple[Any, ...]:
        return self.dtype, self.is_pad, self.left_padding, self.right_padding, repr(self.padding_value)


@params("HHHHHHHH")
class Nd2NzParams(Params):
    """`nd_num` matrices of `n_value` rows by `d_value` columns, from rows to fractals.

    Strides run from start to start, in elements, but for `dst_nz_c0_stride` (between columns of blocks) and
    `dst_nz_n_stride` (between rows), which are in blocks of 32 B. `src_d_value` is the source's row pitch.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_d_value: int
    dst_nz_c0_stride: int
    dst_nz_n_stride: int
    dst_nz_matrix_stride: int


@params("HHHHHHH")
class Nz2NdParamsFull(Params):
    """`nd_num` matrices of `n_value` rows by `d_value` columns, from fractals to rows.

    Strides run from start to start: the source's in 256 elements between matrices and 16 between columns of fractals,
    the destination's in elements.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_n_stride: int
    dst_d_stride: int
    dst_nd_matrix_stride: int


@params("HHBB")
class UnaryRepeatParams(Params):
    """Start to start, in blocks of 32 B: between the 8 blocks of a repeat, and between repeats."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


@params("BBBBBB")
class BinaryRepeatParams(Params):
    """Start to start, in blocks of 32 B: between the 8 blocks of a repeat, and between repeats. At most 255."""

    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


@params("HH")
class BrcbRepeatParams(Params):
    """Start to start, in blocks of 32 B: between the 8 blocks that a repeat fills, and between repeats."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@params("HHHH")
class CopyRepeatParams(Params):
    """Start to start, in blocks of 32 B: a `stride` is between blocks, and a `repeat_size` between repeats."""

    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


@params("BH")
class GatherRepeatParams(Params):
    """Start to start, in blocks of 32 B: between the 8 blocks that a repeat fetches, and between repeats."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@params("BHHB")
class GatherMaskParams(Params):
    """Strides in blocks of 32 B. With a `src1_repeat_stride` of 0, every repeat has the same pattern."""

    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


@params("HHHH-")
class TransposeParamsExt(Params):
    """The sizes of an NCHW or NHWC tensor, in elements."""

    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


@params("??BHH")
class TransDataTo5HDParams(Params):
    """Each repeat moves all 16 addresses on by a stride, in blocks. The halves matter for 8-bit types only."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


@params("-?HB")
class MrgSort4Info(Params):
    """The entries in each of four lists, and in `valid_bit` a bit for each list that takes part.

    With `if_exhausted_suspension`, the merge stops when the first list runs out.
    """

    element_lengths: Sequence[int]
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


@dataclass(slots=True)
class VdeqInfo:
    """Sixteen of each: lane i of every block takes number i."""

    scale: Sequence[float] = (1.0,) * 16
    offset: Sequence[int] = (0,) * 16
    sign_mode: Sequence[bool] = (False,) * 16


@params("HHH-")
class InitConstValueParams(Params):
    """`repeat_times` runs of `block_num` units, with gaps: a unit is 32 B in L1, and 512 B in L0A and L0B."""

    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: float = 0

    @property
    def _key(self) -> tuple[Any, ...]:
        return self.repeat_times, self.block_num, self.dst_gap, repr(self.init_value)


@params("HBH-H?B")
class LoadData2DParams(Params):
    """All in fractals of 512 B: `src_stride` is start to start, `dst_gap` end to start. `addr_mode` 1 counts down."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0


@params("HBHHHB")
class LoadData2dTransposeParams(Params):
    """The source is counted in squares, and the destination's gaps in fractals of 512 B.

    `dst_gap` is between the squares' first fractals, and `dst_frac_gap` between the fractals of one square.
    """

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


@params("-HHHHHHHBBBBBB?-???")
class LoadData3DParamsV2(Params):
    """`pad_list` is left, right, top, bottom."""

    pad_list: Sequence[int] = (0, 0, 0, 0)
    l1_h: int = 1
    l1_w: int = 1
    channel_size: int = 1
    k_extension: int = 1
    m_extension: int = 1
    k_start_pt: int = 0
    m_start_pt: int = 0
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1
    en_transpose: bool = False
    pad_value: float = 0
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False

    @property
    def _key(self) -> tuple[Any, ...]:
        return *self._get(self), *self.pad_list, repr(self.pad_value)  # type: ignore[call-arg]


@params("H?-???QQ")
class LoadData3DParamsV2Pro(Params):
    """The same fields, packed: four of 16 bits from `k_extension` on, and six of 8 bits from `stride_w` on."""

    channel_size: int = 0
    en_transpose: bool = False
    en_small_k: bool = False
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False
    ext_config: int = 0
    filter_config: int = 0x01_01_01_01_01_01


@params("BHB")
class LoadDataRepeatParam(Params):
    """How often a 3D load repeats: along M with `repeat_mode` 0, and along K with 1."""

    repeat_time: int = 1
    repeat_stride: int = 0
    repeat_mode: int = 0


@params("HHH?----B???")
class MmadParams(Params):
    """Sizes in elements. C starts from 0, or without `cmatrix_init_val` from itself or (`cmatrix_source`) a bias."""

    m: int = 0
    n: int = 0
    k: int = 0
    is_bias: bool = False
    fm_offset: int = 0
    en_ssparse: bool = False
    en_winograd_a: bool = False
    en_winograd_b: bool = False
    unit_flag: int = 0
    cmatrix_source: bool = False
    cmatrix_init_val: bool = True
    k_direction_align: bool = False
    """Rows of a float32 A take a multiple of 16 elements, as after a transposing load. pyasc lacks it."""


@params("HHHI-QHHH?B?")
class FixpipeParamsV220(Params):
    """`m_size` rows by `n_size` columns. `src_stride` is the rows in a column of fractals of L0C.

    `dst_stride` is the row pitch in elements, or for NZ the pitch of the fractals' columns in blocks of 32 B.
    """

    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: int = 0
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    relu_en: bool = False
    unit_flag: int = 0
    is_channel_split: bool = False


@params("HHIH-B??BBB")
class DataCopyCO12DstParams(Params):
    """Fixpipe as a `data_copy` from L0C: the units are FixpipeParamsV220's, and `nz2nd_en` stores rows."""

    n_size: int
    m_size: int
    dst_stride: int
    src_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    relu_pre: int = 0
    channel_split: bool = False
    nz2nd_en: bool = False
    unit_flag: int = 0
    """pyasc lacks this and the next two, which only later chips act on."""
    clip_relu_pre: int = 0
    elt_wise_op: int = 0


@dataclass(frozen=True)
class FixpipeConfig:
    """The layout of Fixpipe's destination."""

    layout: CO2Layout

    @classmethod
    def cfg_nz(cls) -> "FixpipeConfig":
        """The result stays in fractals."""
        return cls(CO2Layout.NZ)

    @classmethod
    def cfg_row_major(cls) -> "FixpipeConfig":
        """The result is stored row by row."""
        return cls(CO2Layout.ROW_MAJOR)
