"""The native runtime, as Python sees it. csrc/context.h has the same structs."""

import ctypes
import functools
import struct
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

ANSWER_WORDS, MOST_VALUES, MOST_FRAMES, VALUE_WORDS = 8, 256, 128, 4


class Exchange(ctypes.Structure):
    """One call, and its answer."""

    _fields_ = (
        ("name", c_uint64),
        ("mark", c_uint64),
        ("count", c_uint64),
        ("records", c_uint64),
        ("record_bytes", c_uint64),
        ("reads", c_uint64),
        ("read_bytes", c_uint64),
        ("states", c_uint64 * 2),
        ("answer", c_uint64 * ANSWER_WORDS),
        ("depth", c_uint64),
        ("chain", c_uint64 * MOST_FRAMES),
        ("values", c_uint64 * (MOST_VALUES * VALUE_WORDS)),
    )


HEAD = struct.Struct(f"<9Q{8 * ANSWER_WORDS}xQ")
"""An Exchange up to its chain, but for the answer. Through these and its bytes, Python reads it quickest."""
STATES, ANSWER, VALUE = struct.Struct("<2Q"), struct.Struct(f"<{ANSWER_WORDS}Q"), struct.Struct(f"<{VALUE_WORDS}Q")
STATES_AT, ANSWER_AT = Exchange.states.offset, Exchange.answer.offset
CHAIN_AT, VALUES_AT = Exchange.chain.offset, Exchange.values.offset


class Chain(ctypes.Structure):
    """The return addresses that lead to a call."""

    _fields_ = (("depth", c_uint64), ("addresses", c_uint64 * MOST_FRAMES))


Server = CFUNCTYPE(c_int, c_void_p)
"""It is given an Exchange, and returns 0 to stop the code that called."""

_FUNCTIONS = {
    "image": (c_void_p, c_void_p, c_void_p, c_void_p),
    "run_core": (None, Server, c_uint32, c_void_p, c_void_p, c_char_p, c_size_t),
    "start_program": (c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_int, POINTER(c_char_p)),
    "last_words": (None, c_char_p, c_char_p, c_char_p),
    "call_back": (None, c_void_p, c_void_p, c_char_p),
    "argument_alignment": (c_size_t,),
    "doubt": (c_int, c_void_p, c_void_p, c_void_p),
    "resume_program": (None, c_void_p),
    "is_accessible": (c_int, c_uint64, c_size_t, c_int),
    "remember_read": (None, c_void_p, c_char_p),
    "remember": (None, c_void_p, c_int, c_uint64, c_char_p, c_size_t, c_char_p, c_size_t),
    **dict.fromkeys(("catch_signals", "forget", "forget_reads", "forget_reports", "remove_pages"), (None,)),
}


@functools.cache
def runtime(path: Path) -> ctypes.CDLL:
    """The library, whose functions start with `npusim_`."""
    library = ctypes.CDLL(str(path))
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, f"npusim_{name}")
        function.restype, function.argtypes = result, arguments
    return library


bytes_at = ctypes.string_at


def text_at(address: int) -> str:
    """A C string."""
    return ctypes.string_at(address).decode(errors="replace")


literal_at = functools.cache(text_at)
"""For a string that never changes. No library is ever unloaded, so its address names it."""
