"""What a host tells a Matmul tiler, in either language. Types, places and schedules go by the vendor's names."""

import math
from collections.abc import Mapping
from operator import index

from npusim.errors import InputError
from npusim.lowering.dtypes import bfloat16, float16, float32, int4, int8
from npusim.lowering.library.matmul.configs import CubeTiling
from npusim.lowering.library.matmul.matrices import SIDE, c0_of
from npusim.lowering.library.matmul.partition import Axis

FACTORS = {
    **{"DT_FLOAT": float32, "DT_FLOAT16": float16, "DT_BF16": bfloat16, "DT_BFLOAT16": bfloat16},
    **{"DT_INT8": int8, "DT_INT4": int4},
}


class Refusal(InputError):
    """The host's call returns -1."""


class Request:
    """In the arguments, -1 leaves a size as it is, or without a bound."""

    def __init__(self, memory: Mapping[str, int]) -> None:
        self._chip, self.memory = dict(memory), dict(memory)
        self.axes = [Axis(), Axis(), Axis()]
        self.fields: dict[str, int] = {}
        """Those of the tiling that the host states itself."""
        self.factor, self.places = "DT_FLOAT", ["GM"] * 3
        self.in_bulk, self.schedule = True, "INNER_PRODUCT"
        self.has_scales = self.sparse = self.split_k = False
        self.cores = 1
        self.last = CubeTiling()
        """The latest tiling that was made for it."""

    def _state(self, **fields: int) -> None:
        self.fields |= {name: index(value) for name, value in fields.items()}

    def set_type(self, matrix: int, place: str, dtype: str) -> None:
        """Of A, B or C. That of A is the factors'."""
        self.places[matrix], self.factor = place, self.factor if matrix else dtype

    def enable_bias(self, on: bool) -> None:
        """There is then room for one of any type."""
        self._state(is_bias=bool(on))

    def set_scales(self, for_each_column: bool) -> None:
        """They take room in L1."""
        self.has_scales = bool(for_each_column)

    def set_sparse(self, on: bool) -> None:
        """A sparse B has twice as much of K in a fractal."""
        self.sparse = bool(on)

    def set_mad_type(self, is_mx: bool) -> None:
        """The others do not change the tiling."""
        if is_mx:
            raise Refusal("the 910B has no MX formats")

    def set_shape(self, *sizes: int) -> None:
        """The part of the product to be worked out."""
        for axis, size in zip(self.axes, sizes, strict=True):
            axis.size = index(size)

    def set_org_shape(self, m: int, n: int, k_a: int, k_b: int) -> None:
        """The whole matrices."""
        self._state(m=m, n=n, k_a=k_a, k_b=k_b)

    def set_layout(self, matrix: int, *sizes: int) -> None:
        """The batch, sequence, heads, group and head size of A, B or C."""
        axes = ("b", "s1", "n", "g", "s2") if matrix == 2 else "bsngd"
        self._state(**{f"{'abc'[matrix]}_layout_info_{axis}": size for axis, size in zip(axes, sizes, strict=True)})

    def set_plain_batch(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> None:
        """Matrices that lie end to end."""
        if min(batch_a, batch_b, m, n, k) <= 0:
            raise Refusal("a batch needs sizes above 0")
        self.set_layout(0, batch_a, m, 1, 1, k)
        self.set_layout(1, batch_b, n, 1, 1, k)
        self.set_layout(2, max(batch_a, batch_b), m, 1, 1, n)
        self._state(batch_num=max(batch_a, batch_b))

    def set_batch_num(self, count: int) -> None:
        """The most matrices in one call."""
        if count <= 0:
            raise Refusal(f"a batch cannot have {count} matrices")
        self._state(batch_num=count)

    def set_fix_split(self, *bases: int) -> None:
        """A tile's sides."""
        for name, base, unit in zip("mnk", bases, (SIDE, SIDE, c0_of(FACTORS.get(self.factor, float32))), strict=True):
            if base != -1 and (base <= 0 or base % unit):
                raise Refusal(f"base_{name} is {base}, not a multiple of {unit}")
        for axis, base in zip(self.axes, bases, strict=True):
            axis.base = axis.base if base == -1 else index(base)

    def set_split_range(self, *limits: int) -> None:
        """The largest M, N and K of a tile, then the smallest."""
        for axis, most, least in zip(self.axes, limits[:3], limits[3:], strict=True):
            axis.bases = _bounds(least // SIDE * SIDE, most)

    def set_single_range(self, *limits: int) -> None:
        """The same for a core's part."""
        for axis, most, least in zip(self.axes, limits[:3], limits[3:], strict=True):
            axis.singles = _bounds(least, most)

    def set_single_shape(self, *singles: int) -> None:
        """With any of these fixed, the other axes are left whole and all the cores count as used."""
        for axis, single in zip(self.axes, singles, strict=True):
            axis.single = index(single) if single > 0 else axis.single

    def set_align_split(self, *multiples: int) -> None:
        """Of a core's part."""
        for axis, align in zip(self.axes, multiples, strict=True):
            axis.align = index(align) if align > 0 else axis.align

    def set_buffer_space(self, *sizes: int) -> None:
        """The bytes of L1, L0C, UB and the bias table that the product may use."""
        self._limit(dict(zip(("L1", "L0C", "UB", "BT"), sizes, strict=True)))

    def set_memories(self, *sizes: int) -> None:
        """The bytes of L1, L0C, L0A and L0B."""
        self._limit(dict(zip(("L1", "L0C", "L0A", "L0B"), sizes, strict=True)))

    def _limit(self, sizes: dict[str, int]) -> None:
        for name, size in sizes.items():
            if not -1 <= size <= self._chip[name]:
                raise Refusal(f"{name} has {self._chip[name]:,} B, not {size:,}")
        self.memory |= {name: size for name, size in sizes.items() if size != -1}

    def set_order(self, along_n_first: bool) -> None:
        """In which the tiles of C advance."""
        self._state(iterate_order=bool(along_n_first))

    def set_schedule(self, in_bulk: bool, schedule: str) -> None:
        """Whether the kernel has MDL, and its ScheduleType."""
        self.in_bulk, self.schedule = bool(in_bulk), schedule

    def set_dim(self, cores: int) -> None:
        """The most to use."""
        if not 0 < index(cores) <= 0xFFFF:
            raise Refusal(f"a product cannot be cut between {cores} cores")
        self.cores = index(cores)

    def set_split_k(self, on: bool) -> None:
        """Whether K may be cut between cores too."""
        self.split_k = bool(on)

    def sizes(self) -> list[int]:
        """M, N and K of the part to be worked out."""
        wholes = (self.fields.get(name, 0) for name in ("m", "n", "k_a"))
        return [whole if axis.size == -1 else axis.size for axis, whole in zip(self.axes, wholes, strict=True)]

    def bases(self) -> tuple[int, ...]:
        """A tile's sides, as chosen or else as fixed."""
        chosen = self.last.base_m, self.last.base_n, self.last.base_k
        return tuple(size or axis.base for size, axis in zip(chosen, self.axes, strict=True))

    def singles(self) -> tuple[int, int, int]:
        """A core's part, as chosen."""
        return self.last.single_core_m, self.last.single_core_n, self.last.single_core_k

    def parts(self) -> tuple[int, ...]:
        """The cores in all, then along M and along N."""
        pairs = zip(self.sizes()[:2], self.singles(), strict=False)
        return self.last.used_core_num, *(-(-size // single) if single else 0 for size, single in pairs)


def _bounds(least: int, most: int) -> tuple[float, float]:
    return max(least, 1), most if most > 0 else math.inf
