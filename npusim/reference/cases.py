"""Case files: the inputs, arguments and expected results of one attention call. docs/attention.md has the format."""

import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from npusim.errors import InputError

Tolerances = dict[str, dict[str, float]]
_DAMAGE = OSError, ValueError, TypeError, AttributeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error

# For each family: the inputs that it needs, those that it may have, and the arguments that pass on under their names.
_FAMILIES = {
    "xqa": (
        "q k v",
        "page_table cache_indir spec_mask",
        "kv_lens q_scale kv_scale x_scale p_dtype tile_size sliding_window",
    ),
    "ck": ("q k v", "bias", "layout scale"),
    "flashinfer": ("q k v", "custom_mask mask_indptr alibi_slopes", "causal window_left logits_soft_cap"),
    "xnnpack": ("x wq wq_scale wk wk_scale wv wv_scale wo wo_scale", "", ""),
    "fusion": (
        "q k v",
        "atten_mask pse dropout_mask sink query_rope key_rope",
        "head_num scale keep_prob sparse_mode pre_tokens next_tokens prefix actual_seq_qlen actual_seq_kvlen pse_type "
        "q_start_idx kv_start_idx inner_precise softmax_layout",
    ),
}


@dataclass
class Case:
    """`arguments` are the keywords of the family's reference; the rest is by result name, such as "out"."""

    family: str
    arguments: dict[str, Any]
    expected: dict[str, np.ndarray] = field(default_factory=dict)
    tol: Tolerances = field(default_factory=dict)
    tol_kernel: Tolerances = field(default_factory=dict)


def load_case(path: str | os.PathLike[str]) -> Case:
    """Reads a case file (.npz, never a pickle). One that is missing or malformed raises InputError."""
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not a .npz file" if os.path.exists(path) else "there is no such file")
        with np.load(path, allow_pickle=False) as file:
            return _case(json.loads(str(file["params"])), {name: file[name] for name in file})
    except KeyError as error:
        raise InputError(
            f"cannot read the case {path}: {error.args[0]} is missing".replace(" is not a file in the archive", "")
        ) from None
    except _DAMAGE as error:
        raise InputError(f"cannot read the case {path}: {error}") from None


def _case(params: dict[str, Any], arrays: dict[str, np.ndarray]) -> Case:
    family, args = params["family"], {name: value for name, value in params["args"].items() if value is not None}
    if params.get("schema", 1) != 1:
        raise ValueError(f"its schema is {params['schema']!r}, but only 1 is known")
    if family not in _FAMILIES:
        raise ValueError(f"its family is {family!r}, not one of {', '.join(_FAMILIES)}")
    for name in args.keys() & {"prefix", "actual_seq_qlen", "actual_seq_kvlen"}:
        if not isinstance(args[name], list):
            raise ValueError(f"{name} must be a list of whole numbers, not {args[name]!r:.40}")
    for name, dtype in params.get("dtypes", {}).items():
        if name in arrays and dtype in ("bfloat16", "float8_e4m3fn"):
            if arrays[name].dtype.kind not in "uV" or arrays[name].itemsize != np.dtype(dtype).itemsize:
                raise ValueError(f"{name} must hold the bits of {dtype} as unsigned integers, not {arrays[name].dtype}")
            arrays[name] = arrays[name].view(getattr(ml_dtypes, dtype))

    needed, optional, passed = (names.split() for names in _FAMILIES[family])
    if unknown := {name for name in arrays if name.startswith("in_")} - {f"in_{name}" for name in needed + optional}:
        raise ValueError(f"the {family} family has no input {min(unknown)}")
    arguments: dict[str, Any] = {name: arrays[f"in_{name}"] for name in needed}
    arguments |= {name: arrays[f"in_{name}"] for name in optional if f"in_{name}" in arrays}
    arguments |= {name: args[name] for name in passed if name in args}
    if family == "fusion":
        arguments |= {"query": arguments.pop("q"), "key": arguments.pop("k"), "value": arguments.pop("v")}
        arguments |= {"input_layout": args["layout"], "head_num": args["head_num"]}
    elif family == "flashinfer":
        arguments["sm_scale"] = args.get("scale")
        for name, totals in (("seq_lens", "actual_seq_qlen"), ("kv_seq_lens", "actual_seq_kvlen")):
            arguments[name] = np.diff([0, *args[totals]]).tolist()
            if min(arguments[name], default=0) < 0:
                raise ValueError(f"{totals} must hold running totals, but it decreases")
    elif family == "xqa":
        arguments["kv_lens"] = args["kv_lens"]
        _check_rounding(arguments)

    expected = {name[4:]: values for name, values in arrays.items() if name.startswith("exp_")}
    return Case(family, arguments, expected, _tolerances(params.get("tol")), _tolerances(params.get("tol_kernel")))


def _check_rounding(arguments: dict[str, Any]) -> None:
    """XQA's arguments that only the reference takes, so that no kernel checks them."""
    if arguments.get("p_dtype", "float16") not in ("float16", "bfloat16", "float32", "float8_e4m3fn"):
        raise ValueError(f"p_dtype must be a floating-point type, not {arguments['p_dtype']!r}")
    if not float(arguments.get("x_scale", 1)) > 0 or arguments.get("tile_size", 64) not in range(16, 1025, 16):
        raise ValueError("x_scale must be above 0, and tile_size a multiple of 16 up to 1024")


def _tolerances(given: Any) -> Tolerances:
    return {name: {key: float(bounds[key]) for key in ("atol", "rtol")} for name, bounds in (given or {}).items()}
