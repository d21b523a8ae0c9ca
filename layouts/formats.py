"""The attention layouts: their names, their axes and their strides."""

from enum import IntEnum
from typing import NamedTuple

from npusim.errors import InputError

# Each spelling's axes in memory order: batch, sequence position, head, element. A packed layout is one long sequence.
AXES = {"BSH": "BSND", "SBH": "SBND", "BSND": "BSND", "BNSD": "BNSD", "TND": "BSND", "NTD": "BNSD"}
PACKED = ("TND", "NTD")
BLOCK_BYTES = 32  # the unit of on-chip addresses, and the width of a fractal


class Layout(IntEnum):
    """The vendor's enumeration. BSND is BSH's memory. NTD_TND takes NTD in and gives TND out."""

    NONE = 0
    BSH = 1
    SBH = 2
    BNSD = 3
    TND = 4
    NTD_TND = 5

    @classmethod
    def parse(cls, name: "str | int") -> "Layout":
        """The layout of a name in any letter case. BSND gives BSH, and NTD gives NTD_TND."""
        spelled = spelling(name)
        return cls[{"BSND": "BSH", "NTD": "NTD_TND"}.get(spelled, spelled)]

    @property
    def packed(self) -> bool:
        """Whether sequences lie end to end, with no batch axis."""
        return self in (Layout.TND, Layout.NTD_TND)


class Strides(NamedTuple):
    """Distances in elements. The elements of a row are always adjacent."""

    batch: int
    head: int
    row: int


def spelling(layout: str | int) -> str:
    """A key of AXES. Unlike a Layout, it tells BSND from BSH, whose arrays differ in shape."""
    names = {int(member): member.name for member in Layout}
    name = names.get(layout, "") if isinstance(layout, int) else str(layout).strip().upper()
    name = "NTD" if name == "NTD_TND" else name
    if name not in AXES:
        raise InputError(f"unknown layout {layout!r}: choose from {', '.join(AXES)}")
    return name


def strides(layout: str | int, *, batch: int, heads: int, seq: int, head_dim: int) -> Strides:
    """Where element (b, n, s, d) lies: at b * batch + n * head + s * row + d.

    In a packed layout `seq` is the token count and the batch stride is 0: a sequence starts at its first token's row.
    NTD_TND gives the strides of its input, NTD.
    """
    name = spelling(layout)
    sizes = {"B": batch, "S": seq, "N": heads, "D": head_dim}
    steps, step = {}, 1
    for axis in reversed(AXES[name]):
        steps[axis] = step
        step *= sizes[axis]
    return Strides(0 if name in PACKED else steps["B"], steps["N"], steps["S"])
