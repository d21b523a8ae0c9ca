"""What a serving call hides from its queries, and what it adds to their scores."""

from dataclasses import replace

import numpy as np

from npusim.check.faults import Severity, fault
from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.advice import advise_on_mask
from npusim.kernels.attention.operands import BYTES, Operand, broadcast, tensor, whole
from npusim.kernels.attention.params import Mask
from npusim.kernels.attention.problem import UNLIMITED, Problem
from npusim.kernels.attention.sparse import set_compressed_mask, survey_mask
from npusim.kernels.attention.visibility import COMPRESSED
from npusim.kernels.serving.call import INT8, Call
from npusim.runtime.arguments import Argument
from npusim.runtime.transfers import packed

TREE_MODE = 9


def set_mask(problem: Problem, call: Call, columns: int) -> None:
    """`columns` is the least width of a full mask."""
    mode = whole(call.sparse_mode, "sparse_mode")
    if mode == TREE_MODE:
        raise InputError("npusim does not simulate sparse_mode 9: pass the tree in a full mask, with sparse_mode 0")
    if mode not in range(5):
        raise InputError(f"sparse_mode must be 0 to 4, not {mode}")
    pre, following = (
        max(-UNLIMITED, min(whole(getattr(call, name), name), UNLIMITED)) for name in ("pre_tokens", "next_tokens")
    )
    modeless = call.decodes and call.query_rope is None
    narrow = pre < max(problem.longest) - 1 or following < 0
    if modeless and (mode == 2 or (mode == 4 and narrow)):
        problem.faults.append(fault("argument.one-query-mode", severity="warning", mode=mode))
    if call.atten_mask is None:
        if mode and not modeless:
            raise InputError(f"sparse_mode {mode} needs an atten_mask")
        if not mode and narrow:
            problem.faults.append(fault("argument.no-mask", severity="warning"))
        return

    mask = packed(tensor(call.atten_mask, "atten_mask", (*BYTES, INT8)))
    if mask.dtype == INT8:
        mask = replace(mask, dtype=BYTES[1], array=None if mask.array is None else mask.array.view(np.uint8))
    if mask.shape in [(*ones, COMPRESSED, COMPRESSED) for ones in ((), (1,), (1, 1))] and mode > 1:
        set_compressed_mask(problem, mode, _reshaped(mask, mask.shape[-2:]))
    elif mode > 1 and not modeless:
        set_compressed_mask(problem, mode, mask)  # which refuses its shape
    else:
        mask = _reshaped(mask, _mask_shape(problem, call, mask, columns))
        problem.operands[params.MASK] = _top_left(mask, "atten_mask", problem.batch)
        problem.use(mask=Mask.BYTES)

    if not modeless and mode != 1 and not (call.decodes and mode == 0):
        corner = problem.kv_lens - problem.q_lens if mode > 2 else 0
        if mode in (2, 3):
            problem.right = corner
            if narrow:
                problem.faults.append(fault("argument.ignored-window", severity="warning", mode=mode, tokens="tokens"))
        elif pre + following < 0:
            raise InputError(f"pre_tokens={pre} and next_tokens={following} leave nothing visible")
        else:
            problem.left, problem.right = corner - pre, corner + following
    if problem.variant.mask is Mask.BYTES and mask.array is not None and mask.size:
        _advise(problem, call, mask)


def _reshaped(x: Argument, shape: tuple[int, ...]) -> Argument:
    return replace(x, shape=shape, array=None if x.array is None else x.array.reshape(shape))


def _mask_shape(problem: Problem, call: Call, mask: Argument, columns: int) -> tuple[int, ...]:
    """As [batch, 1, queries, keys]. It may be larger than the scores."""
    batch, rows, shape = problem.batch, problem.longest[0] if call.packed else call.q.shape[2], mask.shape
    if mask.ndim == 2:
        shape = (shape[0], 1, 1, shape[1]) if call.decodes else (1, 1, *shape)
    elif mask.ndim == 3:
        shape = (shape[0], 1, *shape[1:])
    columns = problem.longest[1] if call.packed and not call.paged else columns
    if len(shape) != 4 or shape[0] not in (1, batch) or shape[1] != 1 or shape[2] < rows or shape[3] < columns:
        forms = f"{'[B,Skv]' if call.decodes else '[Sq,Skv]'}, [B,Sq,Skv] or [B,1,Sq,Skv]"
        sizes = f"B of 1 or {batch}, Sq of at least {rows} and Skv of at least {columns}"
        hint = "; sparse modes 2 to 4 take the compressed mask" * (mask.shape[-2:] == (COMPRESSED, COMPRESSED))
        raise InputError(f"atten_mask must be {forms}, with {sizes}, not {mask.shape}{hint}")
    return shape


def _top_left(x: Argument, name: str, batch: int) -> Operand:
    return broadcast(x, name, (batch, x.shape[1], x.shape[2], x.shape[3]))


def _advise(problem: Problem, call: Call, mask: Argument) -> None:
    advise_on_mask(problem, mask, "atten_mask")
    shown_outside, hides_rows = survey_mask(problem, mask)
    if shown_outside:
        problem.faults.append(fault("argument.mask-outside-mode", mode=0, tokens="tokens"))
    if hides_rows and call.inner_precise < 2:
        # Whoever asks for the log-sum-exp merges parts by it, and such a row then has no weight.
        severity: Severity = "warning" if call.softmax_lse_flag else "error"
        problem.faults.append(fault("argument.hidden-rows", severity=severity, no_repair=call.decodes or call.prompt))


def set_bias(problem: Problem, call: Call, columns: int) -> None:
    """It is added after the scale."""
    bias, rows = tensor(call.pse_shift, "pse_shift, like query,", [problem.dtype], [4]), call.q.shape[2]
    batch, heads, queries, keys = bias.shape
    if batch not in (1, problem.batch) or heads != problem.heads or queries < rows or keys < columns:
        wanted = f"[1 or {problem.batch}, {problem.heads}, at least {rows}, at least {columns}]"
        raise InputError(f"pse_shift must have the shape {wanted}, not {bias.shape}")
    problem.operands[params.BIAS] = _top_left(bias, "pse_shift", problem.batch)
    problem.use(bias=True)
