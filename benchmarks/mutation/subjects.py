"""Our kernels, at shapes that have tails and wrap every ring of buffers."""

import numpy as np

from mutation.trials import Subject
from npusim import kernels
from npusim.kernels import Tiling


def _noise(*shape: int, dtype: type = np.float16) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def _causal() -> np.ndarray:
    q, k, v = _noise(1, 1, 50, 40), _noise(1, 1, 170, 40), _noise(1, 1, 170, 40)[:, :, ::-1].copy()
    return kernels.flash_attention(q, k, v, layout="BNSD", causal=True, tile=Tiling(32, 64, ahead=1, cores=1))


def _masked() -> np.ndarray:
    q, k, mask = _noise(1, 1, 20, 136), _noise(1, 1, 200, 136), _noise(20, 200) > 0.5
    return kernels.flash_attention(q, k, -k, layout="BNSD", mask=mask, tile=Tiling(16, 64, cores=2, splits=2))


def _decode() -> np.ndarray:
    pool, pages = (_noise(8, 1, 32, 32) * 20).astype(np.int8), np.int32([[[1, 3, 5, 7], [0, 2, 4, 6]]])
    tile = Tiling(16, 32, ahead=1, cores=1)
    return kernels.xqa_attention(_noise(1, 4, 1, 32) / 16, pool, pool, kv_lens=[120], page_table=pages, tile=tile)


SUBJECTS: dict[str, Subject] = {
    "causal attention": _causal,
    "masked attention, split": _masked,
    "paged int8 decode": _decode,
    "matmul": lambda: kernels.matmul(_noise(300, 700), _noise(700, 520), cores=1),
    "softmax": lambda: kernels.softmax(_noise(400, 150), cores=1),
    "add": lambda: kernels.elementwise("add", _noise(60001), -_noise(60001)[::-1], cores=1),
    "transpose": lambda: kernels.transpose(_noise(330, 250), (1, 0), cores=1),
}
