"""JSON with columns of integers in it, as compact text. unpack.js reads it.

It is base64 of zlib of: the length of the JSON in 4 bytes, the JSON, and the columns. A column lies as planes, the
lowest bytes of all its numbers first, with the sign in the lowest bit. Loops repeat, so planes compress very well.
"""

import base64
import json
import zlib
from typing import Any

import numpy as np


def pack(value: Any) -> str:
    """Each array in `value` is a column."""
    planes: list[bytes] = []

    def column(array: np.ndarray) -> dict[str, Any]:
        numbers = array.astype(np.int64).ravel()
        folded = (numbers << 1 ^ numbers >> 63).astype("<i8", copy=False)
        width = -(-int(folded.max(initial=0)).bit_length() // 8)
        offset = sum(map(len, planes))
        planes.append(folded.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes())
        return {"$column": [offset, len(numbers), width]}

    head = json.dumps(value, separators=(",", ":"), default=column, allow_nan=False).encode()
    return base64.b64encode(zlib.compress(b"".join([len(head).to_bytes(4, "little"), head, *planes]))).decode()
