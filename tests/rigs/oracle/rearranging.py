"""Broadcast, gather, transpose and sort."""

from dataclasses import astuple

import numpy as np

from oracle.lanes import FULL, Lanes, at
from oracle.memory import ANYTHING
from oracle.numbers import wide


class Rearranging(Lanes):
    def brcb(self, dst, src, repeats, params):
        self.register, lanes = FULL, np.arange(dst.lanes)
        for repeat in range(repeats):
            dst[at(dst, repeat, lanes, astuple(params))] = src[8 * repeat + lanes // dst.c0]

    def gather(self, dst, src, offsets, base, *extent):
        repeats = self.by_count(dst.lanes, *extent) if len(extent) == 1 else self.by_repeats(dst.lanes, *extent[:2])
        for repeat, lanes in enumerate(repeats):
            chosen = (base + offsets[repeat * dst.lanes + lanes]) // src.size
            dst[at(dst, repeat, lanes, (1, 8 if len(extent) == 1 else extent[2]))] = src[chosen]

    def gatherb(self, dst, src, offsets, repeats, params):
        strides, lanes = (params.dst_blk_stride or 1, params.dst_rep_stride), np.arange(256)
        for repeat in range(repeats):
            dst.bytes[at(dst.bytes, repeat, lanes, strides)] = src.bytes[offsets[8 * repeat + lanes // 32] + lanes % 32]

    def gather_mask(self, dst, src, pattern, counts, mask, params):
        block_stride, repeats, repeat_stride, pattern_stride = astuple(params)
        lanes, kept = np.arange(mask if counts else src.lanes), 0
        for repeat in range(repeats):
            if isinstance(pattern, int):
                chosen = lanes % 2 == pattern - 1 if pattern < 3 else (lanes % 4 == pattern - 3) | (pattern == 7)
            else:
                chosen = pattern.bit(256 * repeat * pattern_stride + lanes)
            values = src[at(src, repeat, lanes[chosen], (block_stride, repeat_stride))]
            dst[kept + np.arange(len(values))] = values
            kept += len(values)
        return kept

    def transpose(self, dst, src, work=None, params=None):
        shape = 1, 16, 16
        if params:
            images, channels, height, width, kind = astuple(params)
            forwards = kind.name == "TRANSPOSE_NCHW2NHWC"
            shape = (images, channels, height * width) if forwards else (images, height * width, channels)
            work.mark(np.arange((2 * channels + 2) * 1024 // work.size), ANYTHING)
        places = np.arange(np.prod(shape))
        dst[places] = src[places.reshape(shape).swapaxes(1, 2).ravel()]

    def trans_data_to_5hd(self, targets, sources, params):
        dst_high, src_high, repeats, dst_stride, src_stride = astuple(params)
        c0, count = sources[0].c0, min(sources[0].c0, 16)
        dst_first, src_first = (16 * dst_high, 16 * src_high) if c0 == 32 else (0, 0)
        for repeat in [1] if repeats == 1 else range(repeats):
            rows = np.array([block[repeat * src_stride * c0 + src_first + np.arange(count)] for block in sources])
            for block, values in zip(targets, rows.T.reshape(16, count), strict=True):
                block[repeat * dst_stride * c0 + dst_first + np.arange(count)] = values

    def sort32(self, dst, scores, indices, repeats, run=32):
        for first in range(0, 32 * repeats, run):
            places = first + np.arange(run)
            order = places[np.argsort(-wide(scores[places]), kind="stable")]
            dst[places * 8 // dst.size] = scores[order]
            dst.as_type("uint32")[2 * places + 1] = indices[order]
            if dst.size == 2:
                dst.mark(4 * places + 1, ANYTHING)

    def sort(self, dst, scores, indices, work, repeats, is_full_sort):
        self.sort32(dst, scores, indices, repeats, 32 * repeats if is_full_sort else 32)
        work.bytes.mark(np.arange(256 * repeats), ANYTHING)

    def mrg_sort(self, dst, lists, params):
        """Of equal scores, that of the earlier list comes first."""
        lists = [lists.src1, lists.src2, lists.src3, lists.src4][: params.valid_bit.bit_count()]
        lengths = params.element_lengths[: len(lists)]
        for first in range(0, params.repeat_times * sum(lengths), sum(lengths)):
            entries = [
                (-float(tensor[(first + i) * 8 // dst.size]), number, i)
                for number, tensor in enumerate(lists)
                for i in range(lengths[number])
            ]
            self.taken = [0] * 4
            for place, (_, number, i) in enumerate(sorted(entries)):
                dst.as_type("uint64")[first + place] = lists[number].as_type("uint64")[first + i]
                self.taken[number] += 1
                if params.if_exhausted_suspension and i + 1 == lengths[number]:
                    dst.as_type("uint64").mark(np.arange(place + 1, len(entries)), ANYTHING)
                    break

    def get_mrg_sort_result(self):
        return tuple(self.taken)
