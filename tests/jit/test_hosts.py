"""Results do not depend on which instructions the host's processor has."""

import os
import subprocess
import sys

import numpy as np

from npusim import kernels


def results():
    every_half = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    wide = kernels.cast(every_half, np.float32)
    ties = (wide.view(np.uint32)[:, None] + np.uint32([0, 0xFFF, 0x1000, 0x1001])).view(np.float32)
    a, b = np.random.default_rng(0).standard_normal((2, 70, 70)).astype(np.float16)
    return {"wide": wide, "narrow": kernels.cast(ties.ravel(), np.float16), "product": kernels.matmul(a, b)}


def test_a_processor_without_half_floats_or_wide_vectors(tmp_path):
    command = [sys.executable, __file__, tmp_path / "generic.npz"]
    subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)
    with np.load(tmp_path / "generic.npz") as generic:
        for name, result in results().items():
            assert generic[name].tobytes() == result.tobytes(), name


if __name__ == "__main__":
    np.savez(sys.argv[1], **results())
