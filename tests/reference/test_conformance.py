"""The references against results that other projects' code computed."""

import pytest
from outside import shared

from npusim import reference

REFERENCES = {
    "xqa": reference.xqa_attention,
    "ck": reference.ck_attention,
    "flashinfer": reference.flashinfer_attention,
    "xnnpack": reference.qd8_attention,
    "fusion": reference.fusion_attention,
}


@pytest.mark.parametrize("path", sorted(shared("conformance/attention").glob("*.npz")), ids=lambda path: path.stem)
def test_reference_meets_the_tolerance_of_the_case(path):
    case = reference.load_case(path)
    result = REFERENCES[case.family](**case.arguments)
    names = ("out", "softmax_max", "softmax_sum")
    results = dict(zip(names, result, strict=True)) if case.family == "fusion" else {"out": result}
    for name in ["out", *(name for name in names[1:] if name in case.expected)]:
        reference.assert_close(results[name], case.expected[name], **case.tol[name], equal_nan=True)
