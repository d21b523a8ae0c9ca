"""Which lanes a vector instruction covers, and where they lie."""

from dataclasses import astuple

import numpy as np

FULL = (1 << 128) - 1


def at(tensor, repeat, lanes, strides):
    block_stride, repeat_stride = strides
    return (repeat * repeat_stride + lanes // tensor.c0 * block_stride) * tensor.c0 + lanes % tensor.c0


def strides_of(params):
    """The block and repeat stride of each operand, the destination first."""
    fields = astuple(params)
    return list(zip(fields[: len(fields) // 2], fields[len(fields) // 2 :], strict=True))


def counted(count, width):
    return [np.arange(min(width, count - first)) for first in range(0, count, width)]


class Lanes:
    register, counting = FULL, False

    def set_mask_count(self):
        self.counting = True

    def set_mask_norm(self):
        self.counting = False

    def reset_mask(self):
        self.register = FULL

    def set_vector_mask(self, high, low, dtype, mode):
        self.register = high << 64 | low

    def by_count(self, width, count):
        self.register, self.counting = FULL, False
        return counted(count, width)

    def by_repeats(self, width, mask, repeats, is_set_mask=True):
        """The active lanes of each repeat."""
        if is_set_mask:
            self.register = mask[1] << 64 | mask[0] if isinstance(mask, list) else (1 << mask) - 1
        if self.counting:
            return counted(self.register % 2**32, width)
        return [np.array([i for i in range(width) if self.register >> i & 1], np.int64)] * repeats

    def steps(self, tensors, extent):
        """For `(count)` or `(mask, repeats, params)`: each repeat's lane numbers, and their places in each tensor."""
        width = min(128, *(tensor.lanes for tensor in tensors))
        if len(extent) == 1:
            repeats, strides = self.by_count(width, *extent), [(1, width // tensor.c0) for tensor in tensors]
        else:
            repeats, strides = self.by_repeats(width, *extent[:2], *extent[3:]), strides_of(extent[2])
        for repeat, lanes in enumerate(repeats):
            if len(lanes):
                places = [at(tensor, repeat, lanes, pair) for tensor, pair in zip(tensors, strides, strict=False)]
                yield repeat * width + lanes, *places
