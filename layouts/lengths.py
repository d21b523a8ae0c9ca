"""Sequence lengths, given plainly or as running totals, and the message for mixing the two up."""

import operator
from collections.abc import Iterable
from itertools import pairwise

from npusim.errors import InputError

Lengths = Iterable[int] | None

_PLAIN, _RUNNING = "seq_lens (--seq-lens)", "cu_seq_lens (--cu-seq-lens)"


def whole_numbers(values: Iterable[int], what: str) -> list[int]:
    try:
        numbers = [operator.index(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]
    except TypeError:
        raise InputError(f"{what} must be a list of whole numbers") from None
    if min(numbers, default=0) < 0:
        raise InputError(f"{what} cannot be negative, but holds {min(numbers)}")
    return numbers


def positive(value: int, what: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise InputError(f"{what} must be a whole number above 0, not {value!r}")
    return operator.index(value)


def _differences(totals: list[int], batch: int | None) -> list[int]:
    """Lengths from running totals, with or without a leading 0. Negative ones show that they were no totals."""
    ends = list(totals)
    if ends[:1] == [0] and len(ends) != batch:
        del ends[0]
    for index in reversed(range(len(ends))):  # Ascend marks unused batch slots by zeros at the end
        if ends[index]:
            ends[index:] = [ends[index]] * (len(ends) - index)
            break
    return [end - start for start, end in pairwise([0, *ends])]


def _misfit(lengths: list[int], batch: int | None, seq: int | None, tokens: int | None) -> str | None:
    if min(lengths, default=0) < 0:
        return "falls, which running totals never do"
    if batch is not None and len(lengths) != batch:
        return f"describes {len(lengths)} sequences, but the batch has {batch}"
    if tokens is not None and sum(lengths) != tokens:
        return f"describes {sum(lengths)} tokens, but the tensor has {tokens}"
    if seq is not None and max(lengths, default=0) > seq:
        return f"describes a sequence of {max(lengths)} tokens, but there is room for {seq}"
    return None


def plain_lengths(
    seq_lens: Lengths,
    cu_seq_lens: Lengths,
    *,
    batch: int | None = None,
    seq: int | None = None,
    tokens: int | None = None,
) -> list[int] | None:
    """The lengths of `batch` sequences, each at most `seq`, `tokens` in all. None if neither list is given."""
    if seq_lens is not None and cu_seq_lens is not None:
        raise InputError(f"give {_PLAIN} or {_RUNNING}, not both")
    if seq_lens is not None:
        name, given = _PLAIN, whole_numbers(seq_lens, "seq_lens")
        meant, other = given, _differences(given, batch)
        hint = f"; these look like running totals, which go in {_RUNNING}"
    elif cu_seq_lens is not None:
        name, given = _RUNNING, whole_numbers(cu_seq_lens, "cu_seq_lens")
        meant, other = _differences(given, batch), given
        hint = f"; these look like plain lengths, which go in {_PLAIN}"
    else:
        return None
    if problem := _misfit(meant, batch, seq, tokens):
        raise InputError(f"{name} {problem}{'' if _misfit(other, batch, seq, tokens) else hint}")
    return meant
