"""The cube path, by the offset of each element in its fractal layout."""

from dataclasses import astuple

import numpy as np

from oracle.memory import UNDEFINED
from oracle.moves import up
from oracle.numbers import is_float, larger, quantised, rounded, wide

HF32_STEP = 2.0**-12  # of a mantissa in [0.5, 1)


def nz(r, c, rows, c0):
    return (c // c0 * rows + r) * c0 + c % c0


def zz(m, k, columns, c0):
    return ((m // 16 * (up(columns, c0) // c0) + k // c0) * 16 + m % 16) * c0 + k % c0


def zn(k, n, columns, c0):
    return ((k // c0 * (up(columns, 16) // 16) + n // 16) * 16 + n % 16) * c0 + k % c0


class Cube:
    hf32 = False
    indices = None

    def set_hf32_mode(self, on):
        self.hf32 = on

    def init_const_value(self, dst, params):
        rows, blocks, gap, value = astuple(params)
        unit = dst.c0 * (1 if dst.space == "L1" else 16)
        row, place = np.indices((rows, blocks * unit))
        dst[row * (blocks + gap) * unit + place] = value

    def load_data(self, dst, src, params):
        if type(params).__name__ != "LoadData2DParams":
            return self._load_window(dst, src, params)
        start, repeats, stride, _, gap, transpose, backwards = astuple(params)
        size = 16 * src.c0
        for repeat in range(repeats):
            fractal = src[(start + repeat * (-stride if backwards else stride)) * size + np.arange(size)]
            dst[repeat * (1 + gap) * size + np.arange(size)] = (
                fractal.reshape(16, 16).T.ravel() if transpose else fractal
            )

    def load_data_with_transpose(self, dst, src, params):
        """The fractals of a square lie one above the other, but those of 32-bit types side by side."""
        start, repeats, stride, gap, piece_gap, _ = astuple(params)
        side, size = max(16, src.c0), 16 * src.c0
        places = nz(*np.indices((side, side)), side, src.c0)
        for repeat in range(repeats):
            square = src[(start + repeat * stride) * side * side + places]
            dst[(repeat * (1 + gap) + places // size * (1 + piece_gap)) * size + places % size] = square.T

    def _load_window(self, dst, src, p):
        """Row m of the unrolled map is a place of the filter; its columns run by block of channels, tap, channel."""
        (left, right, top, _), c0 = p.pad_list, src.c0
        across = (left + p.l1_w + right - p.dilation_filter_w * (p.filter_w - 1) - 1) // p.stride_w + 1
        m, k = np.indices((p.m_extension, p.k_extension))
        line, place = np.divmod(m + p.m_start_pt, across)
        plane, tap = np.divmod((k + p.k_start_pt) // c0, p.filter_h * p.filter_w)
        y = line * p.stride_h + tap // p.filter_w * p.dilation_filter_h - top
        x = place * p.stride_w + tap % p.filter_w * p.dilation_filter_w - left
        inside = (0 <= y) & (y < p.l1_h) & (0 <= x) & (x < p.l1_w)
        values = src[nz(y * p.l1_w + x, plane * c0 + k % c0, p.l1_h * p.l1_w, c0) * inside]
        values[~inside] = p.pad_value
        if dst.space == "L0B":
            dst[zn(m, k, p.k_extension, c0)] = values
        else:
            dst[zz(k, m, up(p.m_extension, 16), c0) if p.en_transpose else zz(m, k, p.k_extension, c0)] = values

    def _operand(self, values):
        if not (self.hf32 and values.dtype == np.float32):
            return wide(values)
        mantissa, exponent = np.frexp(wide(values))
        return np.ldexp(np.rint(mantissa / HF32_STEP) * HF32_STEP, exponent)

    def mmad(self, dst, left, right, *rest):
        *bias, p = rest
        c0, (i, j) = left.c0, np.indices((up(p.m, 16), up(p.n, 16)))
        columns = up(p.k, 16) if p.k_direction_align and c0 == 8 else p.k
        a = self._operand(left[np.arange(p.k)[None] if p.m == 1 else zz(*np.indices((p.m, p.k)), columns, c0)])
        b = self._operand(right[zn(*np.indices((p.k, p.n)), p.n, c0)])
        places = nz(i, j, up(p.m, 16), 16)
        dst.mark(places[(i >= p.m) | (j >= p.n)], UNDEFINED)
        places = places[: p.m, : p.n]
        initial = 0 if p.cmatrix_init_val else wide(bias[0][np.arange(p.n)] if bias else dst[places])
        total = a @ b + initial
        dst[places] = total if is_float(dst.dtype) else np.clip(total, -(2**31), 2**31 - 1)

    def load_data_with_sparse(self, dst, src, indices, p):
        """Each element of L0B remembers its two bits."""
        places = np.arange(p.repeat_times * 512)
        sources = places + p.start_index * 512
        dst[places] = src[sources]
        self.indices = np.zeros(len(dst.memory), int) if self.indices is None else self.indices
        self.indices[dst.address + places] = indices[sources // 4] >> sources % 4 * 2 & 3

    def mmad_with_sparse(self, dst, left, right, p):
        """Unpack B to its full height, and multiply as usual."""
        row, column = np.indices((p.k // 2, p.n))
        packed = zn(row, column, p.n, 32)
        index, b = self.indices[right.address + packed], np.zeros((p.k + 1, p.n), np.int64)
        np.add.at(b, (row // 2 * 4 + row % 2 + index, column), right[packed])
        i, j = np.indices((up(p.m, 16), up(p.n, 16)))
        places = nz(i, j, up(p.m, 16), 16)
        dst.mark(places[(i >= p.m) | np.isin(j, column[index == 3]) | (j >= p.n)], UNDEFINED)
        places = places[: p.m, : p.n]
        total = wide(left[zz(*np.indices((p.m, p.k)), p.k, 32)]) @ b[:-1] + (0 if p.cmatrix_init_val else dst[places])
        dst[places] = np.clip(total, -(2**31), 2**31 - 1)

    def fixpipe(self, dst, src, *rest):
        *table, p, config = rest
        row_major, mode = config.layout.name == "ROW_MAJOR", p.quant_pre.name
        t, i, j = np.indices((p.nd_num if row_major else 1, p.m_size, p.n_size))
        values = src[t * p.src_nd_stride * 256 + nz(i, j, p.src_stride, 16)]
        if p.relu_en:
            values = larger(values, values.dtype.type(0))
        if mode in ("F322F16", "F322BF16"):
            values = rounded(wide(values), dst.dtype)
        elif mode != "NoQuant":
            values = quantised(wide(values), table[0][j] if table else [p.deq_scalar], src.dtype, dst.dtype)
        if row_major:
            places = t * p.dst_nd_stride + i * p.dst_stride + j
        else:
            group = 32 if dst.bits == 8 else 8 if p.is_channel_split else 16
            width = np.minimum(group, p.n_size - j // group * group)  # an odd last group of bytes stays 16 wide
            places = j // group * p.dst_stride * dst.c0 + i * width + j % group
        self.store(dst, places, values.astype(dst[0].dtype))
