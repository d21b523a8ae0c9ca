"""The shapes whose bits `bit2int8_copy_in` misreads. The vendor's loader takes them without a word."""

import sys

from npusim.runtime.core import running
from npusim.runtime.faults import Effect

_EXPAND = "unpack the whole mask with expand_bits and load that with bool_copy_in, as in examples/ragged_masks.py"


def check_bit_rows(offset: int, rows: int, width: int, total: int, in_blocks: bool) -> None:
    """Report them at the line that calls the loader. `in_blocks` says that it copies whole blocks."""
    offset, rows, width, total = map(int, (offset, rows, width, total))
    if rows < 1 or width < 1:
        return
    if rows > 1 and total % 8:
        message = f"rows of {total} bits do not start on bytes, so bit2int8_copy_in misreads those after the first"
        fix = f"pad each row to {-(-total // 8) * 8} bits and pass that length; or {_EXPAND}"
    elif offset % 8:
        message = f"bit2int8_copy_in rounds the offset of {offset} bits down to a byte, so it loads the wrong bits"
        fix = f"start each tile at a multiple of 8 bits; or {_EXPAND}"
    elif in_blocks and width % 8:
        message = f"bit2int8_copy_in copies whole blocks, so it loses the last {width % 8} of each row's {width} bits"
        fix = f"ask for {-(-width // 8) * 8} bits of each row"
    else:
        return
    core, frame = running(), sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("npusim.kernels.masks", "npusim.asc")):
        frame = frame.f_back
    core.site = core.site_of(frame)
    core.fault("alignment", message, fix, effect=Effect.NONE)
