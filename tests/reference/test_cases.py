"""A damaged archive is refused, be it a case or tensors."""

import json
from contextlib import suppress

import numpy as np
import pytest

from npusim import InputError, reference
from npusim.layouts import tensor_files


@pytest.mark.parametrize("read", [reference.load_case, lambda path: tensor_files.load(path, "in_q")])
def test_any_wrong_byte_in_the_directory_is_refused_or_harmless(read, tmp_path):
    path, params = tmp_path / "case.npz", json.dumps({"family": "ck", "args": {}})
    np.savez(path, params=params, **dict.fromkeys(("in_q", "in_k", "in_v"), np.ones(2)))
    whole, opened = path.read_bytes(), 0
    for at in range(len(whole) - 80, len(whole)):
        path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        with suppress(InputError):
            read(path)
            opened += 1
    assert 0 < opened < 80
