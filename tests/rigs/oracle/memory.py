"""Memories as bytes, and tensors as typed windows on them."""

import ml_dtypes
import numpy as np

# The sanitizer must take FILLER and UNDEFINED bytes for undefined, though filler has a known value. ANYTHING is
# the working of a library routine, of which nothing is asked.
DEFINED, FILLER, UNDEFINED, ANYTHING = range(4)


def numpy_type(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def bits_of(name):
    return 4 if name == "int4" else 8 * numpy_type(name).itemsize


class Tensor:
    """Indexed by arrays of element numbers, which may be negative. `state` says of each byte how well it is known."""

    def __init__(self, space, memory, state, address, dtype):
        self.space, self.memory, self.state, self.address, self.dtype = space, memory, state, address, dtype
        self.bits = bits_of(dtype)
        self.size, self.c0, self.lanes = self.bits // 8, 256 // self.bits, 2048 // self.bits

    def as_type(self, dtype, byte=0):
        return Tensor(self.space, self.memory, self.state, self.address + byte, dtype)

    @property
    def bytes(self):
        return self.as_type("uint8")

    def _places(self, index):
        return self.address + np.asarray(index, np.int64)[..., None] * self.size + np.arange(self.size)

    def __getitem__(self, index):
        if self.bits == 4:
            nibbles = self.bytes[index // 2].astype(np.int64) >> index % 2 * 4 & 15
            return np.where(nibbles > 7, nibbles - 16, nibbles)
        return np.ascontiguousarray(self.memory[self._places(index)]).view(numpy_type(self.dtype))[..., 0]

    def __setitem__(self, index, values):
        values = np.broadcast_to(values, np.shape(index))
        if self.bits == 4:
            for half in (0, 1):
                at, new = index[index % 2 == half] // 2, values[index % 2 == half].astype(np.int64) & 15
                self.bytes[at] = self.bytes[at] & 0xF0 >> 4 * half | new << 4 * half
            return
        self.memory[self._places(index)] = values.astype(numpy_type(self.dtype), "C")[..., None].view(np.uint8)

    def mark(self, index, state):
        self.state[self._places(index)] = state

    def bit(self, index):
        """Bits count from the lowest of each byte."""
        return self.bytes[index // 8] >> index % 8 & 1 == 1
