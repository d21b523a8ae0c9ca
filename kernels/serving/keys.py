"""Where a serving call's keys, values and rope columns lie: in the query's layout, or in pools of pages."""

from dataclasses import dataclass

import numpy as np

from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.operands import Operand, Strided, in_layout, tensor, whole
from npusim.kernels.attention.problem import Problem
from npusim.kernels.serving.call import INT8, Call, for_batch, from_totals
from npusim.layouts.formats import BLOCK_BYTES
from npusim.runtime.arguments import Argument, as_argument, is_tensor
from npusim.runtime.transfers import packed

_PAGE_STRIDES = {params.KEY: "page_stride", params.VALUE: "value_page_stride", params.KEY_ROPE: "rope_page_stride"}


@dataclass(frozen=True)
class Keys:
    parts: dict[int, Strided]
    """By their index in the view table. In a pool, the batch axis counts pages."""
    lengths: np.ndarray
    table: Argument | None
    fractal: bool

    @classmethod
    def of(cls, call: Call) -> "Keys":
        if is_tensor(call.key) and as_argument(call.key).dtype == np.int32:
            raise InputError("npusim does not simulate an int4 cache, as a key of int32 is: use int8")
        key = tensor(call.key, "key", [call.dtype, INT8])
        value = tensor(call.value, "value, like key,", [key.dtype])
        given = {params.KEY: ("key", key), params.VALUE: ("value", value)}
        if call.key_rope is not None:
            given[params.KEY_ROPE] = "key_rope", tensor(call.key_rope, "key_rope", [call.dtype])
        if len({x.ndim == 5 for _, x in given.values()}) > 1:
            raise InputError("either all of key, value and key_rope are in the NZ format, with 5 axes, or none is")
        parts = {
            index: _pool(call, x, name) if call.paged else call.by_head(x, name, [x.dtype], "num_key_value_heads")
            for index, (name, x) in given.items()
        }
        slots, _, room, width = parts[params.KEY].shape
        for index, (name, x) in given.items():
            if parts[index].shape[:3] != parts[params.KEY].shape[:3]:
                raise InputError(f"key {key.shape} and {name} {x.shape} may differ only in head size")
        if width != call.q.shape[3]:
            heads = f"with num_heads={call.num_heads} and num_key_value_heads={call.kv_heads}"
            raise InputError(f"{heads}, query has a head size of {call.q.shape[3]} but key of {width}")
        batch, name = len(call.q_lens), "actual_seq_lengths_kv"
        if call.paged:
            table = tensor(call.block_table, "block_table", [np.dtype(np.int32)], [2])
            return cls(parts, _paged_lengths(call, table, slots), table, key.ndim == 5)
        if slots != call.q.shape[0]:
            raise InputError(f"key holds {slots} sequences but query has {batch}; a pool of pages needs a block_table")
        lengths = call.actual_seq_lengths_kv
        keys = from_totals(lengths, name, room) if call.packed else for_batch(lengths, name, batch, room)
        if len(keys) != batch:
            raise InputError(f"{name} has {len(keys)} entries, but actual_seq_lengths has {batch}")
        return cls(parts, keys, None, False)

    def width(self, index: int) -> int:
        return self.parts[index].shape[3] if index in self.parts else 0

    @property
    def quantised(self) -> bool:
        return self.parts[params.KEY].data.dtype == INT8

    @property
    def columns(self) -> int:
        """How many keys a mask, a bias or the tokens' scales must cover."""
        room = self.parts[params.KEY].shape[2]
        return room if self.table is None else -(-int(self.lengths.max(initial=0)) // room) * room

    def add_to(self, problem: Problem, end_to_end: bool) -> None:
        problem.use(cache=params.Cache.INT8 if self.quantised else params.Cache.PLAIN)
        for index, part in self.parts.items():
            if self.table is None:
                problem.operands[index] = part.by_lengths(self.lengths) if end_to_end else part.by_batch(problem.batch)
            else:
                problem.operands[index] = Operand(part.data, 0, *part.strides[1:3])
                problem.constants[_PAGE_STRIDES[index]] = part.strides[0]
        if self.table is not None:
            size = self.parts[params.KEY].shape[2]
            problem.tensors["page_table"] = self.table
            problem.constants |= {"run": size, "page_size": size, "max_pages": self.table.shape[1]}
            problem.use(paged=True, fractal=self.fractal)


def _pool(call: Call, x: Argument, name: str) -> Strided:
    heads, size = call.kv_heads, whole(call.block_size, "block_size")
    if size < 1:
        raise InputError("a block_table needs block_size, the tokens of a page")
    strip = BLOCK_BYTES // x.dtype.itemsize
    if x.ndim == 3 and x.shape[1] == size:
        return in_layout(x, name, "BSH", heads)
    if x.ndim == 4 and x.shape[1:3] == (heads, size):
        return in_layout(x, name, "BNSD")
    if x.ndim == 5 and (x.shape[1], *x.shape[3:]) == (heads, size, strip):
        width = x.shape[2] * strip
        return Strided(packed(x), (x.shape[0], heads, size, width), (heads * size * width, size * width, strip))
    forms = f"[pages, {size}, {heads}*D], [pages, {heads}, {size}, D] or [pages, {heads}, D/{strip}, {size}, {strip}]"
    hint = ": merge its last two axes" if x.ndim == 4 and x.shape[1:3] == (size, heads) else ""
    raise InputError(
        f"with block_size={size} and num_key_value_heads={heads}, {name} must be {forms}, not {x.shape}{hint}"
    )


def _paged_lengths(call: Call, table: Argument, pages: int) -> np.ndarray:
    """Every page that will be read must lie in the pool. The other entries of the table may hold anything."""
    batch, size, given = len(call.q_lens), call.block_size, call.actual_seq_lengths_kv
    if given is None or (batch and not len(given)):
        raise InputError("a block_table needs actual_seq_lengths_kv, the plain length of each sequence")
    if table.array is None:
        raise InputError("block_table needs its values even in a timing run")
    if table.shape[0] < batch:
        raise InputError(f"block_table has {table.shape[0]} rows for a batch of {batch}")
    if call.packed and len(given) < batch:
        raise InputError(f"actual_seq_lengths_kv has {len(given)} entries, but actual_seq_lengths has {batch}")
    holder = f"a row of block_table, with {table.shape[1]} pages of {size},"
    lengths = for_batch(given, "actual_seq_lengths_kv", batch, table.shape[1] * size, holder)
    entries = table.array[:batch]
    used = np.arange(table.shape[1]) * size < (lengths * (call.q_lens > 0))[:, None]
    if (outside := np.argwhere(used & ((entries < 0) | (entries >= pages)))).size:
        sequence, place = outside[0]
        raise InputError(
            f"block_table[{sequence}, {place}] is {entries[sequence, place]}, but the pool has {pages} pages; "
            f"that sequence has {lengths[sequence]} tokens, so its first {used[sequence].sum()} entries are read"
        )
    return lengths
