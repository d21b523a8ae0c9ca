"""One call of a serving operator, under the names that npu_fused_infer_attention_score gives its arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.kernels.attention.fusion import NO_LIMIT
from npusim.kernels.attention.operands import FLOATS, Strided, Tensor, in_layout, tensor, whole
from npusim.layouts.formats import PACKED
from npusim.layouts.lengths import positive, whole_numbers

INT8 = np.dtype(np.int8)
# Before the underscore stands the layout of the inputs, and after it that of the output.
LAYOUTS = (
    *("BSH", "BSND", "BNSD", "TND", "NTD"),
    *("BNSD_BSND", "BSH_BNSD", "BSND_BNSD", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD", "NTD_TND"),
)
Lengths = Sequence[int] | None


@dataclass(frozen=True, eq=False)
class Call:
    query: Tensor
    key: Tensor
    value: Tensor
    num_heads: int = 1
    num_key_value_heads: int = 0
    input_layout: str = "BSH"
    scale: float = 1.0
    actual_seq_lengths: Lengths = None
    actual_seq_lengths_kv: Lengths = None
    block_table: Tensor = None
    block_size: int = 0
    query_rope: Tensor = None
    key_rope: Tensor = None
    pse_shift: Tensor = None
    atten_mask: Tensor = None
    sparse_mode: int = 0
    pre_tokens: int = NO_LIMIT
    next_tokens: int = NO_LIMIT
    inner_precise: int = 0
    learnable_sink: Tensor = None
    softmax_lse_flag: bool = False
    antiquant_scale: Tensor = None
    antiquant_offset: Tensor = None
    antiquant_mode: int = 0
    key_antiquant_scale: Tensor = None
    key_antiquant_offset: Tensor = None
    key_antiquant_mode: int = 0
    value_antiquant_scale: Tensor = None
    value_antiquant_offset: Tensor = None
    value_antiquant_mode: int = 0
    dequant_scale_query: Tensor = None
    query_quant_mode: int = 0
    prompt: bool = False
    """Of npu_prompt_flash_attention, for which a single query is nothing special."""

    def __post_init__(self) -> None:
        if self.input_layout not in LAYOUTS:
            raise InputError(f"input_layout must be one of {', '.join(LAYOUTS)}, not {self.input_layout!r}")
        if (self.query_rope is None) != (self.key_rope is None):
            raise InputError("query_rope and key_rope go together")
        positive(self.num_heads, "num_heads")
        if self.kv_heads < 1 or self.num_heads % self.kv_heads:
            raise InputError(f"num_heads, {self.num_heads}, must be a multiple of num_key_value_heads, {self.kv_heads}")

    @property
    def layout(self) -> str:
        return self.input_layout.partition("_")[0]

    @property
    def out_layout(self) -> str:
        return self.input_layout.rpartition("_")[2]

    @property
    def packed(self) -> bool:
        return self.layout in PACKED

    @property
    def paged(self) -> bool:
        return self.block_table is not None

    @property
    def kv_heads(self) -> int:
        return whole(self.num_key_value_heads, "num_key_value_heads") or self.num_heads

    @property
    def decodes(self) -> bool:
        """Whether the card takes its branch for one query, which has rules of its own."""
        return not self.packed and not self.prompt and self.q.shape[2] == 1

    @cached_property
    def q(self) -> Strided:
        return self.by_head(self.query, "query", (*FLOATS, INT8), "num_heads")

    @cached_property
    def dtype(self) -> np.dtype:
        """Of the output."""
        if self.q.data.dtype != INT8:
            return self.q.data.dtype
        if self.query_rope is None:
            raise InputError("npusim does not simulate an int8 query, except in MLA: pass query in a 16-bit type")
        return tensor(self.query_rope, "query_rope", FLOATS[:2]).dtype

    @cached_property
    def q_lens(self) -> np.ndarray:
        batch, _, rows, _ = self.q.shape
        if self.packed:
            return from_totals(self.actual_seq_lengths, "actual_seq_lengths", rows)
        return for_batch(None if self.decodes else self.actual_seq_lengths, "actual_seq_lengths", batch, rows)

    def by_head(self, given: Tensor, name: str, dtypes: Sequence[np.dtype], counted_by: str) -> Strided:
        """A tensor in the inputs' layout, with as many heads as the argument `counted_by` says."""
        heads, x = self.num_heads if counted_by == "num_heads" else self.kv_heads, tensor(given, name, dtypes)
        strided = in_layout(x, name, self.layout, heads)
        if (count := strided.shape[1]) != heads:
            read = f"read as {self.layout}, {name} of shape {x.shape}"
            raise InputError(f"{read} has {count} heads, but {counted_by} says {heads}")
        return strided


def from_totals(given: Lengths, name: str, tokens: int) -> np.ndarray:
    """The lengths of sequences that lie end to end."""
    if given is None:
        raise InputError(f"a packed layout needs {name}: where each sequence ends, such as [3, 7] for lengths 3 and 4")
    totals = whole_numbers(given, name)
    lengths = [end - start for start, end in pairwise([0, *totals])]
    if (falls := min(lengths, default=0) < 0) or sum(lengths) != tokens:
        fault = "decreases" if falls else f"ends at {sum(lengths)}"
        fix = f"; its sum is {tokens}, so pass {list(accumulate(totals))}" if sum(totals) == tokens else ""
        raise InputError(f"{name} must hold running totals that end at the {tokens} tokens, but it {fault}{fix}")
    return np.array(lengths, np.int64)


def for_batch(given: Lengths, name: str, batch: int, room: int, holder: str = "the tensor") -> np.ndarray:
    """Plain lengths. One serves all the sequences, and those past the batch do not count."""
    lengths = ([] if given is None else whole_numbers(given, name)) or [room]
    if 1 < len(lengths) < batch:
        raise InputError(f"{name} has {len(lengths)} entries for a batch of {batch}")
    lengths = lengths * batch if len(lengths) == 1 else lengths[:batch]
    if (longest := max(lengths, default=0)) > room:
        hint = "; it holds plain lengths here, not running totals" * (batch > 1 and lengths == sorted(set(lengths)))
        entry = f"{name}[{lengths.index(longest)}]"
        raise InputError(f"{entry} is {longest}, but {holder} has room for {room} tokens{hint}")
    return np.array(lengths, np.int64)


def refuse_unsimulated(arguments: Mapping[str, Any], reasons: Mapping[str, str]) -> None:
    """Raises InputError if an argument that `reasons` names was given."""
    for name, reason in reasons.items():
        if arguments.get(name) is not None:
            raise InputError(f"npusim does not simulate {name}: {reason}")
