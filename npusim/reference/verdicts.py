"""Judging a kernel's results on a case: against our reference, and against the case's own expected results."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.reference.cases import Case
from npusim.reference.comparison import Comparison, compare
from npusim.reference.fusion import fusion_attention, plain_lengths
from npusim.reference.plain import attention, ck_attention, flashinfer_attention
from npusim.reference.qd8 import qd8_attention
from npusim.reference.tensors import Tensor, array
from npusim.reference.xqa import xqa_attention

_REFERENCES: dict[str, Callable[..., Any]] = {
    "flash": attention,
    "fusion": fusion_attention,
    "xqa": xqa_attention,
    "ck": ck_attention,
    "flashinfer": flashinfer_attention,
    "xnnpack": qd8_attention,
}
_FIXED_PRECISION = ("xqa", "xnnpack")  # their roundings are part of what they compute
STATISTICS_BOUND = 1e-4
COARSE_BOUND = 2**-4  # where 8 bits come between: a quantised code may move by 1, and fp8 probabilities are rough


def reference_results(case: Case, **options: Any) -> dict[str, np.ndarray]:
    """What the family's reference gives, by name: "out", and fusion's statistics."""
    results = _REFERENCES[case.family](**case.arguments, **options)
    if case.family == "fusion":
        return dict(zip(("out", "softmax_max", "softmax_sum"), results, strict=True))
    return {"out": results}


def judge(case: Case, results: dict[str, Tensor], tile_rows: int | None = None) -> dict[tuple[str, str], Comparison]:
    """Each result's comparisons, by its name and "reference" or "expected". The case's `tol_kernel` bounds them."""
    baseline = None
    if case.family in _FIXED_PRECISION:
        ours = reference_results(case)
    else:
        ours = reference_results(case, precision=np.float64)
        baseline = reference_results(case, precision=array(results["out"]).dtype)["out"]

    comparisons = {}
    for name, result in results.items():
        options = {**_bounds(case, name), "equal_nan": case.family == "ck"}
        if name == "out":
            options |= {**_axes(case), "baseline": baseline, "tile_rows": tile_rows}
        comparisons[name, "reference"] = compare(result, ours[name], **options)
        if (expected := case.expected.get(name)) is not None:
            if expected.shape != ours[name].shape:
                raise InputError(f"the case's exp_{name} has the shape {expected.shape}, not {ours[name].shape}")
            comparisons[name, "expected"] = compare(result, expected, **options)
    return comparisons


def _bounds(case: Case, name: str) -> dict[str, Any]:
    if name in case.tol_kernel:
        return case.tol_kernel[name]
    if name != "out":
        return {"atol": STATISTICS_BOUND, "rtol": STATISTICS_BOUND}
    coarse = case.family == "xnnpack" or "float8" in case.arguments.get("p_dtype", "")
    return {"rtol": COARSE_BOUND} if coarse else {}


def _axes(case: Case) -> dict[str, Any]:
    """What `compare` needs to name the place of an element."""
    given = case.arguments
    if case.family == "fusion":
        lengths = plain_lengths(given.get("actual_seq_qlen"))
        return {"layout": given["input_layout"], "heads": given["head_num"], "seq_lens": lengths}
    layout = {"flashinfer": "TND", "xnnpack": "BSH"}.get(case.family, given.get("layout", "BNSD"))
    return {"layout": layout, "heads": given.get("heads"), "seq_lens": given.get("seq_lens")}
