"""Calls of npu_fusion_attention that our kernel could run, but that the card refuses, or runs without an argument."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from npusim.check.faults import fault
from npusim.errors import InputError
from npusim.kernels.attention.problem import Inputs, Problem
from npusim.runtime.arguments import as_argument

MOST_PREFIXES = 1024  # with TND
ROPE_HEAD_DIM = 512


def refuse_as_the_card(problem: Problem, inputs: Inputs, call: Mapping[str, Any]) -> None:
    """`call` has the operator's arguments by name. Raises InputError."""
    counts = [0 if call[name] is None else len(call[name]) for name in ("actual_seq_qlen", "actual_seq_kvlen")]
    if inputs.packed and counts[0] != counts[1]:
        sizes = f"not {counts[0]} and {counts[1]}"
        raise InputError(f"actual_seq_qlen and actual_seq_kvlen need equally many entries, unused ones too, {sizes}")
    if all(counts) and not inputs.packed:
        raise InputError(
            f"actual_seq_qlen and actual_seq_kvlen select the operator for TND, which refuses {inputs.layout}: "
            "use TND, or hide the padding with atten_mask"
        )
    if call["pse"] is None and call["pse_type"] != 1:
        raise InputError(f"without a pse, pse_type must be 1, not {call['pse_type']}")
    if inputs.packed and call["pse"] is not None and call["pse_type"] < 2:
        if as_argument(call["pse"]).ndim == 4 and not problem.bias_rows:
            raise InputError("with TND a pse is flat, each sequence's [N,Sq,Skv] or [N,Skv] in turn: flatten it")
    if call["atten_mask"] is not None:
        _refuse_mask(problem, inputs.packed, call)
    if problem.rope_dim:
        _refuse_rope(problem, inputs.packed, call)


def _refuse_mask(problem: Problem, packed: bool, call: Mapping[str, Any]) -> None:
    mode, pre, following = call["sparse_mode"], int(call["pre_tokens"]), int(call["next_tokens"])
    shape = as_argument(call["atten_mask"]).shape
    if mode == 5 and problem.batch > 1 and (len(shape) < 4 or shape[0] == 1):
        raise InputError(f"sparse_mode 5 needs a mask for each sequence, [B,N,Sq,Skv] or [B,1,Sq,Skv], not {shape}")
    if mode == 6 and packed and problem.batch > MOST_PREFIXES:
        raise InputError(f"with TND, sparse_mode 6 takes at most {MOST_PREFIXES:,} sequences, not {problem.batch:,}")
    if not packed or mode not in (0, 4):
        return
    # With TND the card has no way to deal with a row that sees no key.
    names, limits = ("pre_tockens", "next_tockens"), (pre, following)
    signed, reaching = (1, 0) if mode == 0 else (0, 1)
    if limits[signed] < 0:
        raise InputError(f"with TND and sparse_mode {mode}, {names[signed]} cannot be negative")
    surplus = (problem.q_lens - problem.kv_lens)[(problem.q_lens > 0) & (problem.kv_lens > 0)]
    if len(surplus) and surplus.max() > limits[reaching]:
        raise InputError(
            f"with TND and sparse_mode {mode} every query must see a key, which needs {names[reaching]} of at least "
            f"{surplus.max()}, not {limits[reaching]}"
        )


def _refuse_rope(problem: Problem, packed: bool, call: Mapping[str, Any]) -> None:
    sizes = np.array([problem.rope_dim, problem.value_dim, problem.head_dim])
    needs = {
        "bfloat16": problem.dtype.name == "bfloat16",
        "the TND layout": packed,
        "an atten_mask": call["atten_mask"] is not None,
        "a sparse_mode other than 6": call["sparse_mode"] != 6,
        "no pse": call["pse"] is None,
        "no dropout": call["keep_prob"] == 1 and call["dropout_mask"] is None,
        f"head sizes that are multiples of 8, up to {ROPE_HEAD_DIM}": not any(sizes % 8)
        and max(sizes) <= ROPE_HEAD_DIM,
        "a head size of their own that is at most the value's": problem.rope_dim <= problem.value_dim,
    }
    if lacking := [need for need, met in needs.items() if not met]:
        raise InputError(f"query_rope and key_rope need {' and '.join(lacking)}; or join them to query and key")


def warn_of_ignored(problem: Problem, inputs: Inputs, call: Mapping[str, Any]) -> None:
    """Each argument that would matter if the card read it gets a warning."""
    mode, masked = call["sparse_mode"], call["atten_mask"] is not None
    narrow = call["pre_tokens"] < max(problem.longest) - 1 or call["next_tokens"] < 0
    starts = any(call[name] is not None and np.any(call[name]) for name in ("q_start_idx", "kv_start_idx"))
    ignored = {
        "argument.ignored-window": masked and mode in (1, 2, 3, 5, 6) and narrow,
        "argument.ignored-prefix": call["prefix"] is not None and len(call["prefix"]) and mode not in (5, 6),
        "argument.ignored-lengths": not inputs.packed
        and any(call[name] is not None and len(call[name]) for name in ("actual_seq_qlen", "actual_seq_kvlen")),
        "argument.ignored-starts": starts and call["pse_type"] < 2,
        "argument.ignored-dropout-mask": call["dropout_mask"] is not None and call["keep_prob"] == 1,
        "argument.ignored-seed": call["dropout_mask"] is None and call["keep_prob"] < 1 and call["is_seeded"],
    }
    problem.faults += [
        fault(rule, severity="warning", mode=mode, layout=inputs.layout, tokens="tockens")
        for rule, is_so in ignored.items()
        if is_so
    ]
