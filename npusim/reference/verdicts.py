"""Judging a kernel's results on a case: against our reference, and against the case's own expected results."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.reference import tolerance
from npusim.reference.cases import Case
from npusim.reference.comparison import Comparison, compare
from npusim.reference.fusion import fusion_attention, plain_lengths
from npusim.reference.gradients import attention_grad, fusion_attention_grad
from npusim.reference.plain import attention, ck_attention, flashinfer_attention
from npusim.reference.qd8 import qd8_attention
from npusim.reference.serving import infer_attention
from npusim.reference.tensors import Tensor, layout_name
from npusim.reference.xqa import xqa_attention
from npusim.tensors import as_array

_REFERENCES: dict[str, Callable[..., Any]] = {
    "flash": attention,
    "fusion": fusion_attention,
    "infer": lambda **arguments: infer_attention(**arguments)[0],
    "xqa": xqa_attention,
    "ck": ck_attention,
    "flashinfer": flashinfer_attention,
    "xnnpack": qd8_attention,
}
_FIXED_PRECISION = ("xqa", "xnnpack")  # their roundings are part of what they compute
STATISTICS_BOUND = 1e-4
QUANTISED_RTOL = 2**-7  # an int8 code on the way may move by 1
FLOAT8_RTOL = 2**-4  # for expected values whose probabilities were rounded to fp8
SIGN_TRIALS = 6


def reference_results(case: Case, **options: Any) -> dict[str, np.ndarray]:
    """What the family's reference gives, by name: "out", and fusion's statistics."""
    results = _REFERENCES[case.family](**case.arguments, **options)
    if case.family == "fusion":
        return dict(zip(("out", "softmax_max", "softmax_sum"), results, strict=True))
    return {"out": results}


def judge(case: Case, results: dict[str, Tensor], tile_rows: int | None = None) -> dict[tuple[str, str], Comparison]:
    """Each result's comparisons, by its name and "reference" or "expected".

    The case's `tol_kernel` bounds them too, but does not replace the bound that follows the data.
    """
    baseline = None
    if case.family in _FIXED_PRECISION:
        # The kernel keeps its probabilities in q's type, so coarser ones in the reference would only hide errors.
        kept = {name: value for name, value in case.arguments.items() if name not in ("p_dtype", "x_scale")}
        ours = reference_results(replace(case, arguments=kept))
    else:
        ours = reference_results(case, precision=np.float64)
        baseline = reference_results(case, precision=as_array(results["out"]).dtype)["out"]

    comparisons = {}
    for name, result in results.items():
        options: dict[str, Any] = {"equal_nan": case.family == "ck"}
        if name == "out":
            options |= {**_axes(case), "baseline": baseline, "tile_rows": tile_rows}
        scaled = _bounds(case, name, ours[name])
        stated: dict[str, Any] = case.tol_kernel.get(name, {})
        comparison = compare(result, ours[name], **options, **scaled)
        if not comparison and name == "out" and (terms := _terms(case)) is not None:
            scaled["terms"] = terms
            comparison = compare(result, ours[name], **options, **scaled)
        if comparison and stated and not (by_case := compare(result, ours[name], **options, **stated)):
            comparison = by_case
        comparisons[name, "reference"] = comparison
        if (expected := case.expected.get(name)) is not None:
            if expected.shape != ours[name].shape:
                raise InputError(f"the case's exp_{name} has the shape {expected.shape}, not {ours[name].shape}")
            if "float8" in case.arguments.get("p_dtype", ""):
                scaled["rtol"] = FLOAT8_RTOL
            comparisons[name, "expected"] = compare(result, expected, **options, **(stated or scaled))
    return comparisons


def judge_gradients(case: Case, d_out: Tensor, results: dict[str, Tensor]) -> dict[tuple[str, str], Comparison]:
    """As `judge`, for the gradients of a flash or fusion case."""
    if case.family == "fusion":
        ours = fusion_attention_grad(**case.arguments, dy=d_out)
    else:
        ours = attention_grad(**case.arguments, d_out=d_out)
    return {(name, "reference"): ours.compare(name, results[name], as_array(d_out).dtype) for name in ours}


def _bounds(case: Case, name: str, expected: np.ndarray) -> dict[str, Any]:
    if name == "out":
        return {"rtol": QUANTISED_RTOL} if case.family == "xnnpack" else {}
    # A maximum is an exponent, whose error counts as it is, and a sum is at least 1.
    largest = float(tolerance.sizes_of(expected).max(initial=0))
    return {"atol": min(STATISTICS_BOUND, largest / 100), "rtol": STATISTICS_BOUND}


def _terms(case: Case) -> np.ndarray | None:
    """How large the output is with other signs in V, if a head is too narrow to show that: it may cancel by chance."""
    name = "value" if case.family in ("fusion", "infer") else "v"
    if name not in case.arguments:
        return None
    v, axes = as_array(case.arguments[name]), _axes(case)
    heads = axes["heads"] if layout_name(axes["layout"]) in ("BSH", "SBH") else 1
    if v.shape[-1] >= tolerance.SHORTEST_ROW * (heads or 1):
        return None
    flips = np.random.default_rng(0).random((SIGN_TRIALS, *v.shape)) < 0.5
    others = (replace(case, arguments=case.arguments | {name: np.where(flip, -v, v)}) for flip in flips)
    return np.asarray(np.sqrt(sum(np.square(reference_results(other)["out"]) for other in others) / SIGN_TRIALS))


def _axes(case: Case) -> dict[str, Any]:
    """What `compare` needs to name the place of an element."""
    given = case.arguments
    if case.family == "fusion":
        lengths = plain_lengths(given.get("actual_seq_qlen"))
        return {"layout": given["input_layout"], "heads": given["head_num"], "seq_lens": lengths}
    if case.family == "infer":
        lengths = plain_lengths(given["actual_seq_lengths"]) if "T" in given["input_layout"] else None
        return {"layout": given["input_layout"], "heads": given["num_heads"], "seq_lens": lengths}
    layout = {"flashinfer": "TND", "xnnpack": "BSH"}.get(case.family, given.get("layout", "BNSD"))
    return {"layout": layout, "heads": given.get("heads"), "seq_lens": given.get("seq_lens")}
