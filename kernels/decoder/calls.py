"""What the operators ask of their tensors."""

from collections.abc import Sequence

import numpy as np

from npusim.errors import InputError
from npusim.kernels.attention.operands import FLOATS, Tensor, tensor
from npusim.runtime.arguments import Argument
from npusim.runtime.transfers import packed


def floats(value: Tensor, name: str, dtypes: Sequence[np.dtype] = FLOATS, may_be_empty: bool = False) -> Argument:
    """With 1 to 8 axes, and its elements in order."""
    argument = tensor(value, name, list(dict.fromkeys(dtypes)))
    if not 1 <= argument.ndim <= 8:
        raise InputError(f"{name} must have 1 to 8 axes, but its shape is {argument.shape}")
    if not (argument.size or may_be_empty):
        raise InputError(f"the operator takes no empty tensor, but {name} has the shape {argument.shape}")
    return packed(argument)


def shaped(value: Tensor, name: str, shape: tuple[int, ...], dtypes: Sequence[np.dtype]) -> Argument:
    """One that must match another."""
    if (argument := floats(value, name, dtypes, may_be_empty=True)).shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {argument.shape}")
    return argument
