"""Where the matrices of a batch lie, in each layout."""

from typing import NamedTuple

from npusim.lowering.enums import LayoutMode
from npusim.lowering.library.matmul.configs import CubeTiling


class Batch(NamedTuple):
    """How many matrices A and B have, and the elements from one to the next; 0 if they lie end to end."""

    counts: tuple[int, int]
    strides: tuple[int, int]
    dense: bool = False
    """The vendor's enSequentialWrite."""


class Axes(NamedTuple):
    """Batch, sequence, heads, group and head size, from the tiling."""

    b: int
    s: int
    n: int
    g: int
    d: int

    @classmethod
    def of(cls, tiling: CubeTiling, operand: str) -> "Axes":
        names = ("b", "s1", "n", "g", "s2") if operand == "c" else cls._fields
        return cls(*(getattr(tiling, f"{operand}_layout_info_{name}") for name in names))

    def pitch(self, layout: LayoutMode) -> int | None:
        """Of a row, where other matrices lie between the rows of one."""
        return {LayoutMode.BSNGD: self.n * self.g * self.d, LayoutMode.SBNGD: self.b * self.n * self.g * self.d}.get(
            layout
        )

    def offset(self, layout: LayoutMode, index: int, stride: int) -> int:
        """`stride` is the distance between matrices that lie one after another."""
        if layout == LayoutMode.BSNGD:
            batch, head = divmod(index, max(self.n * self.g, 1))
            return (batch * self.s * self.n * self.g + head) * self.d
        return index * (self.d if layout == LayoutMode.SBNGD else stride)


def source_of(index: int, own: Axes, other: Axes, layout: LayoutMode, repeats: int) -> int:
    """Which of a factor's matrices goes into product `index`. An axis of 1 is broadcast, or else each is repeated."""
    if layout not in (LayoutMode.NONE, LayoutMode.NORMAL):
        for axis, inner in (("g", 1), ("n", other.g), ("b", other.g * other.n)):
            if getattr(own, axis) == 1 and (length := getattr(other, axis)) > 1:
                return index // (inner * length) * inner + index % inner
    return index // repeats


def summed(a: Axes, b: Axes, c: Axes, layout: LayoutMode) -> int:
    """How many products are added into one matrix of C: a group, where C has none."""
    return max(a.g, b.g, 1) if c.g == 1 and layout not in (LayoutMode.NONE, LayoutMode.NORMAL) else 1
