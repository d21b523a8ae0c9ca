"""Parameter structs. Their fields are narrow and unsigned, so an oversized value wraps, as it does on the device."""

import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar, dataclass_transform

from npusim.asc.dtypes import DataType
from npusim.asc.enums import CO2Layout, QuantModes
from npusim.runtime.core import Core

P = TypeVar("P", bound="Params")


def narrow(core: Core, name: str, value: Any, bits: int) -> int:
    """What a field of this width holds when it is given `value`."""
    value = operator.index(value)
    if value >> bits:
        kept = value % (1 << bits)
        message = f"{name} is {value:,}, which does not fit its field (0 to {(1 << bits) - 1:,}): the device would use {kept:,}"
        fix = (
            "it must not be negative"
            if value < 0
            else "split the work over several calls, or use a form with wider fields"
        )
        core.fault("integer-width", message, fix, variety=name)
        return kept
    return int(value)


def at_most(core: Core, name: str, value: int, most: int) -> int:
    """For a field whose struct is wider than the hardware, where the vendor leaves the effect of the excess open."""
    if value > most:
        message = f"{name} is {value:,}, but the instruction takes at most {most:,}"
        core.fault("integer-width", message, "split the work over several calls", variety=name)
    return min(value, most)


class Params:
    __slots__ = ()
    _layout: ClassVar[struct.Struct]
    _names: ClassVar[tuple[str, ...]]
    _get: ClassVar[Callable[[Any], tuple[Any, ...]]]

    def _read(self, core: Core) -> tuple[int, ...]:
        """The integer fields, in order, as the device holds them."""
        values, layout = self._get(self), self._layout  # type: ignore[call-arg]
        try:
            return layout.unpack(layout.pack(*values))
        except struct.error:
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
        cls._names = tuple(name for name, code in zip(names, codes, strict=True) if code != "-")
        cls._layout, cls._get = struct.Struct("<" + codes.replace("-", "")), operator.attrgetter(*cls._names)
        return cls

    return define


@params("HHHH")
class DataCopyParams(Params):
    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


@params("HIII-")
class DataCopyExtParams(Params):
    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


@params("?BB-")
class DataCopyPadParams(Params):
    """`padding_value` is taken as raw bits."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: int = 0


@params("-?BB-")
class DataCopyPadExtParams(Params):
    dtype: DataType
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


@params("HHHHHHHH")
class Nd2NzParams(Params):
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
    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_n_stride: int
    dst_d_stride: int
    dst_nd_matrix_stride: int


@params("HHBB")
class UnaryRepeatParams(Params):
    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


@params("BBBBBB")
class BinaryRepeatParams(Params):
    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


@params("HH")
class BrcbRepeatParams(Params):
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@params("HHHH")
class CopyRepeatParams(Params):
    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


@params("HHH-")
class InitConstValueParams(Params):
    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: float = 0


@params("HBH-H?B")
class LoadData2DParams(Params):
    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0


@params("HBHHHB")
class LoadData2dTransposeParams(Params):
    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


@params("HHH?----B??")
class MmadParams(Params):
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


@params("HHHI-QHHH?B?")
class FixpipeParamsV220(Params):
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


@dataclass(frozen=True)
class FixpipeConfig:
    layout: CO2Layout

    @classmethod
    def cfg_nz(cls) -> "FixpipeConfig":
        return cls(CO2Layout.NZ)

    @classmethod
    def cfg_row_major(cls) -> "FixpipeConfig":
        return cls(CO2Layout.ROW_MAJOR)
