"""DataCopy and DataCopyPad, with the atomic modes."""

import itertools
from dataclasses import astuple

import numpy as np

from oracle.memory import FILLER, UNDEFINED
from oracle.numbers import larger, rounded, smaller, wide


def up(x, unit):
    return -(-x // unit) * unit


def _picked(tensor, slices):
    """The elements of a slice in order, the innermost dimension running fastest."""
    picks, pitch = [], 1
    for dimension, (start, end, gap, burst, extent) in enumerate(map(astuple, slices)):
        run = 1 if dimension else burst * tensor.c0
        picks.append([pitch * i for i in range(start, end + 1) if (i - start) % (run + gap) < run])
        pitch *= extent
    return np.array([sum(offsets) for offsets in itertools.product(*reversed(picks))])


class Moves:
    atomic, pad_register = None, None

    def set_atomic_add(self, dtype):
        self.atomic = np.add

    def set_atomic_max(self, dtype):
        self.atomic = larger

    def set_atomic_min(self, dtype):
        self.atomic = smaller

    def set_atomic_none(self):
        self.atomic = None

    def set_pad_value(self, value):
        self.pad_register = value

    def store(self, dst, places, values):
        if self.atomic and dst.space == "GM":
            values = rounded(self.atomic(wide(dst[places]), wide(values)), dst.dtype)
        dst[places] = values

    def _rows(self, dst, src, rows, length, dst_pitch, src_pitch):
        places = np.arange(length // src.size)
        for row in range(rows):
            self.store(dst.as_type(dst.dtype, row * dst_pitch), places, src.as_type(src.dtype, row * src_pitch)[places])

    def data_copy(self, dst, src, form, src_slices=None, rank=None):
        unit = {"BT": 64, "FB": 128}.get(dst.space, 32)
        if rank:
            self.store(dst, _picked(dst, form), src[_picked(src, src_slices)])
        elif isinstance(form, int):
            self._rows(dst, src, 1, form * src.size // unit * unit, 0, 0)
        elif type(form).__name__ == "DataCopyParams":
            rows, blocks, src_gap, dst_gap = astuple(form)
            written = blocks * dst.size // src.size  # the bias table widens float16
            self._rows(dst, src, rows, blocks * unit, (written + dst_gap) * unit, blocks * unit + src_gap * 32)
        else:
            (self._nd2nz if type(form).__name__ == "Nd2NzParams" else self._nz2nd)(dst, src, *astuple(form))

    def _nd2nz(self, dst, src, matrices, rows, columns, src_matrix, src_pitch, c0_stride, n_stride, dst_matrix):
        c0 = src.c0
        t, r, c = np.indices((matrices, rows, up(columns, c0)))
        values = src[t * src_matrix + r * src_pitch + np.minimum(c, columns - 1)]
        values[c >= columns] = 0
        dst[t * dst_matrix + (c // c0 * c0_stride + r * n_stride) * c0 + c % c0] = values

    def _nz2nd(self, dst, src, matrices, rows, columns, src_matrix, src_rows, dst_pitch, dst_matrix):
        t, r, c = np.indices((matrices, rows, columns))
        values = src[t * src_matrix * 256 + (c // 16 * src_rows + r) * 16 + c % 16]
        self.store(dst, t * dst_matrix + r * dst_pitch + c, values)

    def data_copy_pad(self, dst, src, params, pad=None):
        rows, length, src_gap, dst_gap = astuple(params)[:4]
        if dst.space == "GM":
            self._rows(dst, src, rows, length, length + dst_gap, up(length, 32) + 32 * src_gap)
            return
        left, count = pad.left_padding, length // dst.size
        width = up(left + count + pad.right_padding, dst.c0)
        around = np.r_[:left, left + count : width]
        for row in range(rows if length else 0):
            data = src.as_type(src.dtype, row * (length + src_gap))[np.arange(count)]
            out = dst.as_type(dst.dtype, row * (width * dst.size + 32 * dst_gap))
            out[left + np.arange(count)] = data
            if not (left or pad.right_padding):
                out[around] = data[0]
                out.mark(around, FILLER)
            elif pad.is_pad and type(pad).__name__ == "DataCopyPadParams":  # raw bits
                out.as_type(f"uint{dst.bits}")[around] = pad.padding_value
            elif pad.is_pad or self.pad_register is not None:
                out[around] = pad.padding_value if pad.is_pad else self.pad_register
            else:
                out.mark(around, UNDEFINED)
        if pad.is_pad:
            self.pad_register = None
