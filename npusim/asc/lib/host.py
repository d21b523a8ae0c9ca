"""The tilers, which fill in a TCubeTiling. Their cuts are legal, but they are ours and not the vendor's.

As in pyasc, a method returns 0, or -1 if it refuses; here a warning then says why.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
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
from npusim.lowering.library.matmul.requests import Refusal, Request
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


def _tell(method: Callable[..., None], *arguments: Any) -> int:
    try:
        method(*arguments)
    except Refusal as refusal:
        warnings.warn(f"{refusal}, so this call returns -1", stacklevel=3)
        return -1
    return 0


class MatmulApiTiling:
    """For one core."""

    def __init__(self, platform: PlatformAscendC) -> None:
        self._request = Request(platform._chip.memory)

    def set_a_type(self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False) -> int:
        """`data_type` decides how many elements fit a tile, and a factor in TSCM takes its part of L1."""
        return _tell(self._request.set_type, 0, TPosition(pos).name, DataType(data_type).name)

    def set_b_type(self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False) -> int:
        """B has the element type of A."""
        return _tell(self._request.set_type, 1, TPosition(pos).name, DataType(data_type).name)

    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        """Outside GM, a tile of C must fit UB too."""
        return _tell(self._request.set_type, 2, TPosition(pos).name, DataType(data_type).name)

    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        """`enable_bias` leaves room for one of any type."""
        return 0

    def enable_bias(self, is_bias_in: bool = False) -> int:
        """Sets the tiling's `is_bias`; called with no argument, it turns the bias off."""
        return _tell(self._request.enable_bias, is_bias_in)

    def set_shape(self, m: int, n: int, k: int) -> int:
        """The part of the product to be worked out; -1 for the whole."""
        return _tell(self._request.set_shape, m, n, k)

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
        return _tell(self._request.set_org_shape, org_m_in, org_n_in, k, k if org_kb_in is None else org_kb_in)

    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """For a batch: A's batch, sequence, heads, group and head size, in elements."""
        return _tell(self._request.set_layout, 0, b, s, n, g, d)

    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """For a batch: B's batch, sequence, heads, group and head size, in elements."""
        return _tell(self._request.set_layout, 1, b, s, n, g, d)

    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """For a batch: C's batch, rows, heads, group and columns, in elements."""
        return _tell(self._request.set_layout, 2, b, s, n, g, d)

    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        """Sets all three layouts for matrices that lie end to end. C has the larger of the two batches."""
        return _tell(self._request.set_plain_batch, batch_a, batch_b, m, n, k)

    def set_batch_num(self, batch: int) -> int:
        """The most matrices that one `iterate_batch` multiplies."""
        return _tell(self._request.set_batch_num, batch)

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        """Fixes a tile's sides, in elements: multiples of 16, and of 32 B along K. -1 leaves one as it is."""
        return _tell(self._request.set_fix_split, base_m_in, base_n_in, base_k_in)

    def get_base_m(self) -> int:
        """A tile's rows, as fixed or as `get_tiling` chose them; -1 before either."""
        return self._request.bases()[0]

    def get_base_n(self) -> int:
        """A tile's columns, as fixed or as `get_tiling` chose them; -1 before either."""
        return self._request.bases()[1]

    def get_base_k(self) -> int:
        """A tile's depth, as fixed or as `get_tiling` chose it; -1 before either."""
        return self._request.bases()[2]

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
        return _tell(
            self._request.set_split_range, max_base_m, max_base_n, max_base_k, min_base_m, min_base_n, min_base_k
        )

    def set_buffer_space(self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1) -> int:
        """The bytes of each memory that the product may use; -1 leaves one as it is."""
        return _tell(self._request.set_buffer_space, l1_size, l0_c_size, ub_size, bt_size)

    def set_traverse(self, traverse: MatrixTraverse) -> int:
        """The axis along which tiles advance first, which becomes the tiling's `iterate_order`."""
        return _tell(self._request.set_order, traverse == MatrixTraverse.FIRSTN)

    def set_matmul_config_params(self, *args: Any, **named: Any) -> None:
        """A MatmulConfigParams, or its fields. The schedule and `traverse` change the cut."""
        given = [*args, *named.values()]
        params = given[0] if given and isinstance(given[0], MatmulConfigParams) else MatmulConfigParams(*args, **named)
        self._request.set_schedule(bool(params.mm_config_type), ScheduleType(params.schedule_type).name)
        self.set_traverse(params.traverse)

    def set_mad_type(self, mad_type: MatrixMadType) -> int:
        """It does not change the cut. MX formats are refused."""
        return _tell(self._request.set_mad_type, mad_type == MatrixMadType.MXMODE)

    def set_dequant_type(self, dequant_type: DequantType) -> int:
        """With TENSOR, L1 gets room for a scale for each column."""
        return _tell(self._request.set_scales, dequant_type == DequantType.TENSOR)

    def set_double_buffer(
        self, a: bool, b: bool, c: bool, bias: bool, trans_nd2nz: bool = True, trans_nz2nd: bool = True
    ) -> int:
        """The vendor's tiler ignores this too."""
        return 0

    def set_sparse(self, is_sparce_in: bool = False) -> int:  # pyasc's spelling
        """A tile then has whole sparse fractals along K."""
        return _tell(self._request.set_sparse, is_sparce_in)

    def get_tiling(self, tiling: TCubeTiling) -> int:
        """Works out the cut and overwrites every field of `tiling`, which a refusal leaves as it was."""
        return _tell(self._fill, tiling)

    def _fill(self, tiling: TCubeTiling) -> None:
        words = tiler.tiling_for(self._request)
        for name in TCubeTiling.struct_fields:
            setattr(tiling, name, getattr(words, name))


class MultiCoreMatmulTiling(MatmulApiTiling):
    """Cuts one product between cores, and each core's part into tiles."""

    def set_dim(self, dim: int) -> int:
        """The most cores to use: vector cores for a mixed kernel, and cube cores for one without."""
        return _tell(self._request.set_dim, dim)

    def enable_multi_core_split_k(self, flag: bool) -> None:
        """Lets K be cut between cores too. The kernel must then add their results atomically."""
        self._request.set_split_k(flag)

    def set_single_shape(self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1) -> int:
        """With any of these fixed, the other axes are left whole and all the cores of `set_dim` count as used."""
        return _tell(self._request.set_single_shape, single_m_in, single_n_in, single_k_in)

    def set_single_range(
        self, max_m: int = -1, max_n: int = -1, max_k: int = -1, min_m: int = -1, min_n: int = -1, min_k: int = -1
    ) -> int:
        """Bounds on one core's part, in elements; -1 for none."""
        return _tell(self._request.set_single_range, max_m, max_n, max_k, min_m, min_n, min_k)

    def set_align_split(self, align_m: int, align_n: int, align_k: int) -> int:
        """One core's part is a multiple of so many elements along each axis; -1 leaves one as it is."""
        return _tell(self._request.set_align_split, align_m, align_n, align_k)

    def get_single_shape(self) -> tuple[int, int, int]:
        """M, N and K of one core's part, from the last `get_tiling`."""
        return self._request.singles()

    def get_core_num(self) -> tuple[int, ...]:
        """The cores in all, then along M and along N."""
        return self._request.parts()


class BatchMatmulTiling(MatmulApiTiling):
    """For a batch of products on one core."""

    def get_core_num(self) -> tuple[int, ...]:
        """The cores in all, along M and along N, then along the two batch axes, which are never cut."""
        return *self._request.parts(), 1, 1
