"""The shapes whose bits `bit2int8_copy_in` misreads. The vendor's loader takes them without a word."""

import sys

from npusim.asc.python.core import running


def check_bit_rows(offset: int, rows: int, width: int, total: int, in_blocks: bool) -> None:
    """Report them at the line that calls the loader. `in_blocks` says that it copies whole blocks."""
    offset, rows, width, total = map(int, (offset, rows, width, total))
    if rows < 1 or width < 1:
        return
    core, frame = running(), sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("npusim.kernels.masks", "npusim.asc")):
        frame = frame.f_back
    core.site = core.site_of(frame)
    if rows > 1 and total % 8:
        core.error("alignment.bit-rows", total=total, padded=total + -total % 8)
    elif offset % 8:
        core.error("alignment.bit-offset", offset=offset)
    elif in_blocks and width % 8:
        core.error("alignment.bit-width", width=width, padded=width + -width % 8)
