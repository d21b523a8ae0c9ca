"""Instructions that work lane by lane. Repeats run in order, and each reads before it writes."""

import operator
from dataclasses import dataclass
from functools import partialmethod

import numpy as np

from oracle import numbers
from oracle.lanes import Lanes, at, strides_of
from oracle.memory import ANYTHING, Tensor
from oracle.numbers import converted, larger, rounded, smaller, wide


@dataclass
class Strides:
    block: int
    repeat: int


def _shift_left(a, n, dtype):
    """A signed number keeps its sign bit."""
    low, high = numbers.limits(dtype)
    return (a << n & high) + np.where(a < 0, low, 0)


class Vector(Lanes):
    def _map(self, formula, dst, sources, extent):
        """`formula` takes the sources, then the old destination."""
        tensors = [source for source in sources if isinstance(source, Tensor)]
        for _, out, *places in self.steps([dst, *tensors], extent):
            values = [wide(tensor[place]) for tensor, place in zip(tensors, places, strict=True)]
            values += [rounded(scalar, tensors[0].dtype) for scalar in sources[len(tensors) :]]
            dst[out] = formula(*values, wide(dst[out]))

    def _unary(self, formula, dst, src, *extent):
        self._map(lambda a, _: rounded(formula(a), dst.dtype), dst, [src], extent)

    def _binary(self, formula, dst, src0, src1, *extent):
        self._map(lambda a, b, _: rounded(formula(a, b), dst.dtype), dst, [src0, src1], extent)

    def _compound(self, first, second, dst, src0, src1, *extent):
        """The first step is rounded in the source type; the second's result is converted."""

        def formula(a, b, _):
            result = second(rounded(first(a, b), src0.dtype))
            return result if dst.dtype == src0.dtype else converted(result, src0.dtype, dst.dtype)

        self._map(formula, dst, [src0, src1], extent)

    abs = partialmethod(_unary, np.abs)
    bitwise_not = partialmethod(_unary, np.invert)
    exp = partialmethod(_unary, np.exp)
    ln = partialmethod(_unary, np.log)
    reciprocal = partialmethod(_unary, numbers.reciprocal)
    relu = partialmethod(_unary, lambda a: larger(a, 0))
    rsqrt = partialmethod(_unary, numbers.rsqrt)
    sqrt = partialmethod(_unary, np.sqrt)
    add = adds = partialmethod(_binary, np.add)
    bitwise_and = partialmethod(_binary, np.bitwise_and)
    bitwise_or = partialmethod(_binary, np.bitwise_or)
    div = partialmethod(_binary, np.divide)
    leaky_relu = partialmethod(_binary, lambda a, slope: np.where(a >= 0, a, a * slope))
    max = maxs = partialmethod(_binary, larger)
    min = mins = partialmethod(_binary, smaller)
    mul = muls = partialmethod(_binary, np.multiply)
    sub = partialmethod(_binary, np.subtract)
    add_relu = add_relu_cast = partialmethod(_compound, np.add, lambda x: larger(x, 0))
    sub_relu = sub_relu_cast = partialmethod(_compound, np.subtract, lambda x: larger(x, 0))
    mul_cast = partialmethod(_compound, np.multiply, lambda x: x)

    def shift_left(self, dst, src, n, *extent):
        self._unary(lambda a: _shift_left(a, n, dst.dtype), dst, src, *extent)

    def shift_right(self, dst, src, n, *extent, round_en=False):
        rounds = round_en and n > 0 and dst.dtype.startswith("int")
        self._unary(lambda a: (a >> n) + (a >> n - 1 & 1 if rounds else 0), dst, src, *extent)

    def mul_add_dst(self, dst, src0, src1, *extent):
        self._map(lambda a, b, c: rounded(rounded(a * b, dst.dtype) + c, dst.dtype), dst, [src0, src1], extent)

    axpy = mul_add_dst

    def _fused(self, last, dst, src0, src1, *extent):
        self._map(lambda a, b, c: last(rounded(rounded(a * c, dst.dtype) + b, dst.dtype)), dst, [src0, src1], extent)

    fused_mul_add = partialmethod(_fused, lambda x: x)
    fused_mul_add_relu = partialmethod(_fused, lambda x: larger(x, 0))

    def set_deq_scale(self, scale, offset=None, signed=None):
        """A factor; a word; or a tensor, which is given a word for each lane of a block."""

        def word(scale, offset, signed):
            return int(np.float32(scale).view(np.uint32)) | offset % 512 << 37 | signed << 46

        if isinstance(scale, Tensor):
            self.scale = np.array(list(map(word, offset.scale, offset.offset, offset.sign_mode)))
            scale[np.arange(16)] = self.scale
        else:
            self.scale = rounded(scale, "float16") if offset is None else np.full(16, word(scale, offset, signed))

    def _scaled(self, integers):
        return rounded(rounded(rounded(integers, "float32") * self.scale, "float32"), "float16")

    def cast(self, dst, src, mode, *extent):
        if (src.dtype, dst.dtype) == ("int32", "float16"):
            self._map(lambda a, _: self._scaled(a), dst, [src], extent)
        else:
            self._map(lambda a, _: converted(a, src.dtype, dst.dtype, mode.name[5:]), dst, [src], extent)

    def cast_deq(self, dst, src, *extent, is_vec_deq, half_block):
        for lanes, out, place in self.steps([dst.as_type("int16"), src], extent):
            values = numbers.quantised(wide(src[place]), self.scale[lanes % 16], src.dtype, dst.dtype)
            dst[out // 16 * 32 + 16 * half_block + out % 16] = values

    def add_deq_relu(self, dst, src0, src1, *extent):
        self._map(lambda a, b, _: larger(self._scaled(rounded(a + b, "int32")), 0), dst, [src0, src1], extent)
        for source in (src0, src1):
            source.mark(np.arange(2560), ANYTHING)

    def _filled(self, dst, *extent):
        return self.steps([dst], extent if len(extent) == 1 else (*extent[:2], Strides(*extent[2:4]), *extent[4:]))

    def duplicate(self, dst, value, *extent):
        for _, out in self._filled(dst, *extent):
            dst[out] = rounded(value, dst.dtype)

    def create_vec_index(self, dst, first, *extent):
        """Past the first block, or with a mask of bits the first repeat, each is a rounded step from an earlier one."""
        direct = dst.lanes if isinstance(extent[0], list | tuple) else dst.c0
        values = rounded(rounded(first, dst.dtype) + np.arange(direct), dst.dtype)
        for lanes, out in self._filled(dst, *extent):
            while len(lanes) and len(values) <= lanes.max():
                step = dst.c0 if len(values) < dst.lanes else dst.lanes
                values = np.r_[values, rounded(values[-step:] + step, dst.dtype)]
            dst[out] = values[lanes]

    def copy(self, dst, src, mask, repeats, params, is_set_mask=True):
        """In counter mode the count is that of each repeat."""
        lanes = self.by_repeats(dst.lanes, mask, repeats, is_set_mask)
        dst_strides, src_strides = strides_of(params)
        for repeat, active in enumerate([np.arange(self.register)] * repeats if self.counting else lanes):
            dst[at(dst, repeat, active, dst_strides)] = src[at(src, repeat, active, src_strides)]

    def compare(self, dst, src0, src1, mode, *extent):
        """The mask is ignored, a part of a repeat is dropped, and nothing holds for NaN."""
        repeats = extent[0] // src0.lanes if len(extent) == 1 else extent[1]
        strides, lanes = [(1, 8)] * 3 if len(extent) == 1 else strides_of(extent[2]), np.arange(src0.lanes)
        for repeat in range(repeats):
            a = wide(src0[at(src0, repeat, lanes, strides[1])])
            b = (
                wide(src1[at(src1, repeat, lanes, strides[2])])
                if isinstance(src1, Tensor)
                else rounded(src1, src0.dtype)
            )
            bits = np.packbits(getattr(operator, mode.name.lower())(a, b) & (a == a) & (b == b), bitorder="little")
            dst.bytes[repeat * len(bits) + np.arange(len(bits))] = bits

    compare_scalar = compare

    def select(self, dst, bits, src0, src1, mode, *extent):
        tensors = [dst, src0, src1] if isinstance(src1, Tensor) else [dst, src0]
        for lanes, out, first, *second in self.steps(tensors, extent):
            chosen = bits.bit(lanes % dst.lanes if mode.name == "VSEL_CMPMASK_SPR" else lanes)
            other = src1[second[0]] if second else rounded(src1, dst.dtype).astype(dst.dtype)
            dst[out] = np.where(chosen, src0[first], other)
