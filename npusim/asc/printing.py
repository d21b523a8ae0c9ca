"""`printf` and the dumps, which work on a card too."""

import re
from typing import Any

from npusim.asc.python import scalars
from npusim.asc.python.core import here
from npusim.asc.python.taints import Undefined
from npusim.asc.shapes import ShapeInfo
from npusim.asc.tensors import GlobalAddress, Tensor
from npusim.lowering import printing

# pyasc pastes the text into C++ as it is, so the C++ compiler reads the escapes.
ESCAPES = {"\\n": "\n", "\\t": "\t", '\\"': '"', "\\\\": "\\"}


def printf(desc: str, *params: Any) -> None:
    r"""As in C, with %d %i %u %x %f %s and %p. End a line with "\\n": pyasc needs both backslashes."""
    text = re.sub(r'\\[nt"\\]', lambda escape: ESCAPES[escape[0]], desc)
    printing.printf(here(), text, [_printable(scalars.boxed(value)) for value in params])


def _printable(value: Any) -> object:
    if isinstance(value, scalars.Scalar):
        return printing.Typed(None if isinstance(value.taint, Undefined) else value.value, value.dtype)
    return printing.Address(value.address) if isinstance(value, GlobalAddress) else value


def dump_tensor(tensor: Tensor, desc: int, dump_size: int, shape_info: ShapeInfo | None = None) -> None:
    """Print the first `dump_size` elements, in the order of memory. `desc` is a number to know the dump by."""
    printing.dump_tensor(here(), tensor, desc, dump_size, shape_info._shape.padded if shape_info else ())


def dump_acc_chk_point(tensor: Tensor, index: int, count_off: int, dump_size: int) -> None:
    """`dump_tensor`, from element `count_off`."""
    printing.dump_tensor(here(), tensor[count_off:], index, dump_size)


def print_time_stamp(desc_id: int) -> None:
    """The stamp is that of `get_system_cycle`, which only grows. For simulated time, see the Run."""
    printing.print_time_stamp(here(), desc_id)
