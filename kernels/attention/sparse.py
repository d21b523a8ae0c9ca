"""The sparse modes of npu_fusion_attention: what each hides, and which calls the operator refuses."""

from collections.abc import Sequence

import numpy as np

from npusim.check.faults import fault, phrase
from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.advice import advise_on_mask
from npusim.kernels.attention.operands import BYTES, Operand, Tensor, broadcast, tensor
from npusim.kernels.attention.params import Mask
from npusim.kernels.attention.problem import UNLIMITED, Problem
from npusim.kernels.attention.visibility import COMPRESSED
from npusim.layouts.lengths import whole_numbers
from npusim.messages.writer import say
from npusim.runtime.arguments import Argument

PREFIX_ROWS = 1024  # below the causal triangle, in the compressed prefix mask


def set_sparse_mode(
    problem: Problem,
    layout: str,
    mode: int,
    atten_mask: Tensor,
    pre: int,
    following: int,
    prefix: Sequence[int] | None,
    repairs_rows: bool,
) -> None:
    packed = layout in ("TND", "NTD")
    if mode not in range(9):
        raise InputError(f"sparse_mode must be 0 to 8, not {mode!r}")
    if mode == 5 and packed:
        raise InputError("sparse_mode 5 is not available with TND: use 6 and the compressed prefix mask")
    if mode in (7, 8) and not packed:
        raise InputError(f"sparse_mode {mode} exists only for TND: use 4 for a band")
    if atten_mask is None:
        if mode > 1 or (mode == 0 and (pre < problem.longest[0] - 1 or following < problem.longest[1] - 1)):
            problem.faults.append(fault("argument.no-mask", severity="warning"))
        return

    mask = tensor(atten_mask, "atten_mask", BYTES)
    pre, following = (max(-UNLIMITED, min(limit, UNLIMITED)) for limit in (pre, following))
    _set_band(problem, layout, mode, pre, following)
    if mode in (5, 6):
        _set_prefix(problem, prefix)
    if mode in (0, 1, 5):
        _set_full_mask(problem, packed, mask)
        if mask.array is not None and mask.size:
            _advise_on_full_mask(problem, mode, mask, repairs_rows)
    else:
        set_compressed_mask(problem, mode, mask)


def _set_band(problem: Problem, layout: str, mode: int, pre: int, following: int) -> None:
    queries, keys = problem.q_lens, problem.kv_lens
    delta = keys - queries
    corner = 0 * delta if mode in (0, 2, 8) else delta  # where the diagonal starts
    if mode == 1:
        return
    problem.left, problem.right = np.full(problem.batch, -UNLIMITED), corner.copy()
    short = delta < 0
    short[np.flatnonzero(queries)[-1:]] &= mode != 7  # the split sequence has its own rule
    if layout == "TND" and mode in (3, 7) and short.any():
        first = np.argmax(short)
        sizes = f"sequence {first} has {queries[first]} queries and {keys[first]} keys"
        raise InputError(f"with TND, sparse_mode {mode} needs at least as many keys as queries, but {sizes}")
    if mode not in (0, 4, 7, 8):
        return

    counts = f"pre_tockens={pre} and next_tockens={following}"
    if pre + following < 0:
        raise InputError(f"{counts} leave nothing visible: their sum must not be negative")
    banded = np.flatnonzero(queries)
    if mode in (7, 8):
        banded = banded[-1:] if mode == 7 else banded[:1]
        for length, shift in zip(keys[banded], delta[banded], strict=True):
            if pre < length or following < -shift or (mode == 7 and following > 0):
                reach = f"from {-shift} to 0" if mode == 7 else f"of at least {-shift}"
                needs = f"pre_tockens of at least {length} and next_tockens {reach}"
                raise InputError(f"sparse_mode {mode} needs {needs} for its split sequence, not {counts}")
        corner = delta
    problem.left[banded], problem.right[banded] = corner[banded] - pre, corner[banded] + following
    if not ((problem.left < keys) & (problem.right > -queries))[banded].any():
        raise InputError(f"{counts} put the band outside the scores, so nothing is visible")
    if mode in (0, 4):
        for name, limit in (("pre_tockens", pre), ("next_tockens", following)):
            if limit == -1:
                problem.faults.append(fault("argument.minus-one", severity="warning", name=name, keys=keys.max()))


def _set_prefix(problem: Problem, prefix: Sequence[int] | None) -> None:
    given = [] if prefix is None else whole_numbers(prefix, "prefix")
    if len(given) < problem.batch or any(given[problem.batch :]):
        raise InputError(
            f"the prefix modes need a prefix length for each of {problem.batch} sequences, not {len(given)}"
        )
    for sequence, (queries, keys) in enumerate(zip(problem.q_lens.tolist(), problem.kv_lens.tolist(), strict=True)):
        if queries and not (least := max(keys - queries, 0)) <= given[sequence] <= keys:
            raise InputError(
                f"prefix[{sequence}] must be {least} to {keys}, not {given[sequence]}; it is not cumulative"
            )
    problem.prefix = np.array([min(length, UNLIMITED) for length in given[: problem.batch]])


def _set_full_mask(problem: Problem, packed: bool, mask: Argument) -> None:
    batch, heads, *sides = problem.scores_shape
    accepted = [(*leading, *sides) for leading in ([()] if packed else [(batch, heads), (batch, 1), (1, 1), ()])]
    if mask.shape not in accepted:
        forms = "[longest Sq, longest Skv]" if packed else "[B,N,Sq,Skv], [B,1,Sq,Skv], [1,1,Sq,Skv] or [Sq,Skv]"
        fix = "sparse modes 2 to 4 take the compressed mask" if mask.shape[-1:] == (COMPRESSED,) else "expand it"
        shapes = " or ".join(map(str, dict.fromkeys(accepted)))
        raise InputError(f"atten_mask must be {forms}, here {shapes}, not {mask.shape}: it does not broadcast; {fix}")
    problem.operands[params.MASK] = broadcast(mask, "atten_mask", problem.scores_shape)
    problem.use(mask=Mask.BYTES)


def _advise_on_full_mask(problem: Problem, mode: int, mask: Argument, repairs_rows: bool) -> None:
    advise_on_mask(problem, mask, "atten_mask")
    shown_outside, unexpected_empty_row = survey_mask(problem, mask)
    if shown_outside:
        problem.faults.append(fault("argument.mask-outside-mode", mode=mode, tokens="tockens"))
    if unexpected_empty_row and not repairs_rows:
        problem.faults.append(fault("argument.hidden-rows", no_repair=False))


def survey_mask(problem: Problem, mask: Argument) -> tuple[bool, bool]:
    """Whether a full mask shows anything outside the band, and whether it hides a row that the band does not."""
    assert mask.array is not None
    planes = mask.array.reshape((1,) * (4 - mask.ndim) + mask.shape)
    shown_outside = unexpected_empty_row = False
    sequences = zip(problem.q_lens.tolist(), problem.kv_lens.tolist(), problem.band().tolist(), strict=True)
    for plane, queries, keys, left, right, prefix in {
        (b % len(planes), queries, keys, *band) for b, (queries, keys, band) in enumerate(sequences)
    }:
        shown = planes[plane, :, :queries, :keys] == 0
        i, j = np.ogrid[:queries, :keys]
        allowed = ((j >= i + left) & (j <= i + right)) | (j < prefix)
        shown_outside |= bool((shown & ~allowed).any())
        unexpected_empty_row |= bool((~shown.any(axis=2) & allowed.any(axis=1)).any())
    return shown_outside, unexpected_empty_row


def set_compressed_mask(problem: Problem, mode: int, mask: Argument) -> None:
    shape = (COMPRESSED + PREFIX_ROWS * (mode == 6), COMPRESSED)
    recipe = phrase("compressed-mask", side=COMPRESSED, prefix_rows=shape[0] - COMPRESSED)
    if mask.shape != shape:
        wanted = f"sparse_mode {mode} takes the compressed mask of shape {shape}"
        raise InputError(f"{wanted}, not {mask.shape}: {say(recipe, 'pyasc')}")
    if mask.array is not None:
        i, j = np.ogrid[: shape[0], : shape[1]]
        expected = j > np.where(i < COMPRESSED, i, COMPRESSED // 2 - 1)
        if not np.array_equal(mask.array != 0, expected):
            inverted = np.array_equal(mask.array == 0, expected)
            problem.faults.append(fault("argument.not-compressed", mode=mode, inverted=inverted, recipe=recipe))
    problem.operands[params.MASK] = Operand(mask, 0, 0, COMPRESSED)
    problem.use(mask=Mask.COMPRESSED, prefix=mode == 6)
