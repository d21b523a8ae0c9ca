"""The tilers, which fill in a TCubeTiling. Their cuts are legal, but they are ours and not the vendor's.

As in pyasc, a method returns 0, or -1 if it refuses; here a warning then says why.
"""

import warnings
from dataclasses import dataclass
from operator import index
from typing import Any

from npusim import chips
from npusim.asc.adv.tiling import TCubeTiling
from npusim.asc.lib.kinds import (
    CubeFormat,
    DataType,
    DequantType,
    MatmulConfigParams,
    MatrixMadType,
    MatrixTraverse,
    ScheduleType,
    TPosition,
)
from npusim.lowering.library.matmul import tiler
from npusim.lowering.library.matmul.configs import CubeTiling
from npusim.lowering.library.matmul.matrices import SIDE
from npusim.runtime import current_device

__all__ = [
    "BatchMatmulTiling",
    "CubeFormat",
    "DataType",
    "DequantType",
    "MatmulApiTiling",
    "MatmulConfigParams",
    "MatrixMadType",
    "MatrixTraverse",
    "MultiCoreMatmulTiling",
    "PlatformAscendC",
    "PlatformAscendCManager",
    "ScheduleType",
    "TPosition",
    "get_ascendc_platform",
]


@dataclass(frozen=True)
class PlatformAscendC:
    """A chip, whose memory sizes bound a tiler's tiles."""

    _chip: chips.Chip


class PlatformAscendCManager:
    """Hands out platforms, as in the vendor's host library."""

    @staticmethod
    def get_instance(soc_version: str | None = None) -> PlatformAscendC:
        """For the chip of that name, or else that of the current Device."""
        return PlatformAscendC(chips.load(soc_version) if soc_version else current_device().chip)


def get_ascendc_platform() -> PlatformAscendC:
    """For the chip of the current Device."""
    return PlatformAscendCManager.get_instance()


def _refuse(reason: str) -> int:
    warnings.warn(f"{reason}, so this call returns -1", stacklevel=3)
    return -1


class MatmulApiTiling:
    """For one core."""

    def __init__(self, platform: PlatformAscendC) -> None:
        self._chip, self._request = platform._chip, tiler.Request(dict(platform._chip.memory))
        self._axes, self._last = self._request.axes, CubeTiling()

    def set_a_type(self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False) -> int:
        """`data_type` decides how many elements fit a tile, and a factor in TSCM takes its part of L1."""
        self._request.factor, self._request.places[0] = DataType(data_type).name, TPosition(pos).name
        return 0

    def set_b_type(self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False) -> int:
        """B has the element type of A."""
        self._request.places[1] = TPosition(pos).name
        return 0

    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        """Outside GM, a tile of C must fit UB too."""
        self._request.places[2] = TPosition(pos).name
        return 0

    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        """`enable_bias` leaves room for one of any type."""
        return 0

    def enable_bias(self, is_bias_in: bool = False) -> int:
        """Sets the tiling's `is_bias`; called with no argument, it turns the bias off."""
        return self._set(is_bias=bool(is_bias_in))

    def _set(self, **fields: int) -> int:
        self._request.fields |= {name: index(value) for name, value in fields.items()}
        return 0

    def set_shape(self, m: int, n: int, k: int) -> int:
        """The part of the product to be worked out; -1 for the whole."""
        for axis, size in zip(self._axes, (m, n, k), strict=True):
            axis.size = index(size)
        return 0

    def set_org_shape(
        self,
        org_m_in: int,
        org_n_in: int,
        org_k_in: int | None = None,
        org_kb_in: int | None = None,
        *,
        org_ka_in: int = -1,
    ) -> int:
        """The whole matrices, which give the pitch of their rows."""
        k = org_ka_in if org_k_in is None else org_k_in
        return self._set(m=org_m_in, n=org_n_in, k_a=k, k_b=k if org_kb_in is None else org_kb_in)

    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """For a batch: A's batch, sequence, heads, group and head size, in elements."""
        return self._set_layout("a", b=b, s=s, n=n, g=g, d=d)

    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """For a batch: B's batch, sequence, heads, group and head size, in elements."""
        return self._set_layout("b", b=b, s=s, n=n, g=g, d=d)

    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """For a batch: C's batch, rows, heads, group and columns, in elements."""
        return self._set_layout("c", b=b, s1=s, n=n, g=g, s2=d)

    def _set_layout(self, operand: str, **sizes: int) -> int:
        return self._set(**{f"{operand}_layout_info_{axis}": size for axis, size in sizes.items()})

    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        """Sets all three layouts for matrices that lie end to end. C has the larger of the two batches."""
        if min(batch_a, batch_b, m, n, k) <= 0:
            return _refuse("a batch needs sizes above 0")
        self.set_a_layout(batch_a, m, 1, 1, k)
        self.set_b_layout(batch_b, n, 1, 1, k)
        return self.set_c_layout(max(batch_a, batch_b), m, 1, 1, n)

    def set_batch_num(self, batch: int) -> int:
        """The most matrices that one `iterate_batch` multiplies."""
        return self._set(batch_num=batch) if batch > 0 else _refuse(f"a batch cannot have {batch} matrices")

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        """Fixes a tile's sides, in elements: multiples of 16, and of 32 B along K. -1 leaves one as it is."""
        try:
            tiler.require_fractals(bases := (base_m_in, base_n_in, base_k_in), self._request.factor)
        except tiler.Refusal as refusal:
            return _refuse(str(refusal))
        for axis, base in zip(self._axes, bases, strict=True):
            axis.base = axis.base if base == -1 else index(base)
        return 0

    def get_base_m(self) -> int:
        """A tile's rows, as fixed or as `get_tiling` chose them; -1 before either."""
        return max(self._axes[0].base, self._last.base_m or -1)

    def get_base_n(self) -> int:
        """A tile's columns, as fixed or as `get_tiling` chose them; -1 before either."""
        return max(self._axes[1].base, self._last.base_n or -1)

    def get_base_k(self) -> int:
        """A tile's depth, as fixed or as `get_tiling` chose it; -1 before either."""
        return max(self._axes[2].base, self._last.base_k or -1)

    def set_split_range(
        self,
        max_base_m: int = -1,
        max_base_n: int = -1,
        max_base_k: int = -1,
        min_base_m: int = -1,
        min_base_n: int = -1,
        min_base_k: int = -1,
    ) -> int:
        """Bounds on a tile's sides, in elements; -1 for none."""
        limits = (min_base_m, max_base_m), (min_base_n, max_base_n), (min_base_k, max_base_k)
        for axis, (least, most) in zip(self._axes, limits, strict=True):
            axis.bases = tiler.bounds(least // SIDE * SIDE, most)
        return 0

    def set_buffer_space(self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1) -> int:
        """The bytes of each memory that the product may use; -1 leaves one as it is."""
        sizes = {"L1": l1_size, "L0C": l0_c_size, "UB": ub_size, "BT": bt_size}
        for name, size in sizes.items():
            if not -1 <= size <= self._chip.memory[name]:
                return _refuse(f"{name} has {self._chip.memory[name]:,} B, not {size:,}")
        self._request.memory |= {name: size for name, size in sizes.items() if size != -1}
        return 0

    def set_traverse(self, traverse: MatrixTraverse) -> int:
        """The axis along which tiles advance first, which becomes the tiling's `iterate_order`."""
        return self._set(iterate_order=traverse == MatrixTraverse.FIRSTN)

    def set_matmul_config_params(self, *args: Any, **named: Any) -> None:
        """A MatmulConfigParams, or its fields. The schedule and `traverse` change the cut."""
        given = [*args, *named.values()]
        whole = given and isinstance(given[0], MatmulConfigParams)
        params = given[0] if whole else MatmulConfigParams(*args, **named)
        self._request.in_bulk, self._request.schedule = (
            bool(params.mm_config_type),
            ScheduleType(params.schedule_type).name,
        )
        self.set_traverse(params.traverse)

    def set_mad_type(self, mad_type: MatrixMadType) -> int:
        """It does not change the cut. MX formats are refused."""
        return _refuse("the 910B has no MX formats") if mad_type == MatrixMadType.MXMODE else 0

    def set_dequant_type(self, dequant_type: DequantType) -> int:
        """With TENSOR, L1 gets room for a scale for each column."""
        self._request.has_scales = dequant_type == DequantType.TENSOR
        return 0

    def set_double_buffer(
        self, a: bool, b: bool, c: bool, bias: bool, trans_nd2nz: bool = True, trans_nz2nd: bool = True
    ) -> int:
        """The vendor's tiler ignores this too."""
        return 0

    def set_sparse(self, is_sparce_in: bool = False) -> int:  # pyasc's spelling
        """It does not change the cut."""
        return 0

    def get_tiling(self, tiling: TCubeTiling) -> int:
        """Works out the cut and overwrites every field of `tiling`, which a refusal leaves as it was."""
        try:
            self._last = tiler.tiling_for(self._request)
        except tiler.Refusal as refusal:
            return _refuse(str(refusal))
        for name in TCubeTiling.struct_fields:
            setattr(tiling, name, getattr(self._last, name))
        return 0

    def _parts(self) -> tuple[int, ...]:
        tiling, singles = self._last, (self._last.single_core_m, self._last.single_core_n)
        sizes = [
            whole if axis.size == -1 else axis.size
            for axis, whole in zip(self._axes, (tiling.m, tiling.n), strict=False)
        ]
        parts = (-(-size // single) if single else 0 for size, single in zip(sizes, singles, strict=True))
        return tiling.used_core_num, *parts


class MultiCoreMatmulTiling(MatmulApiTiling):
    """Cuts one product between cores, and each core's part into tiles."""

    def set_dim(self, dim: int) -> int:
        """The most cores to use: vector cores for a mixed kernel, and cube cores for one without."""
        if not 0 < index(dim) <= 0xFFFF:
            return _refuse(f"a product cannot be cut between {dim} cores")
        self._request.cores = index(dim)
        return 0

    def enable_multi_core_split_k(self, flag: bool) -> None:
        """Lets K be cut between cores too. The kernel must then add their results atomically."""
        self._request.split_k = bool(flag)

    def set_single_shape(self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1) -> int:
        """With any of these fixed, the other axes are left whole and all the cores of `set_dim` count as used."""
        for axis, single in zip(self._axes, (single_m_in, single_n_in, single_k_in), strict=True):
            axis.single = index(single) if single > 0 else axis.single
        return 0

    def set_single_range(
        self, max_m: int = -1, max_n: int = -1, max_k: int = -1, min_m: int = -1, min_n: int = -1, min_k: int = -1
    ) -> int:
        """Bounds on one core's part, in elements; -1 for none."""
        for axis, limits in zip(self._axes, ((min_m, max_m), (min_n, max_n), (min_k, max_k)), strict=True):
            axis.singles = tiler.bounds(*limits)
        return 0

    def set_align_split(self, align_m: int, align_n: int, align_k: int) -> int:
        """One core's part is a multiple of so many elements along each axis; -1 leaves one as it is."""
        for axis, align in zip(self._axes, (align_m, align_n, align_k), strict=True):
            axis.align = index(align) if align > 0 else axis.align
        return 0

    def get_single_shape(self) -> tuple[int, int, int]:
        """M, N and K of one core's part, from the last `get_tiling`."""
        return self._last.single_core_m, self._last.single_core_n, self._last.single_core_k

    def get_core_num(self) -> tuple[int, ...]:
        """The cores in all, then along M and along N."""
        return self._parts()


class BatchMatmulTiling(MatmulApiTiling):
    """For a batch of products on one core."""

    def get_core_num(self) -> tuple[int, ...]:
        """The cores in all, along M and along N, then along the two batch axes, which are never cut."""
        return *self._parts(), 1, 1
