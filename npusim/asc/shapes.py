"""The shape that an author can attach to a tensor."""

import math
from collections.abc import Iterable
from operator import index

from npusim.asc.enums import DataFormat
from npusim.runtime.core import here


class ShapeInfo:
    def __init__(
        self,
        shape: Iterable[int] | None = None,
        original_shape: Iterable[int] | None = None,
        data_format: DataFormat = DataFormat.ND,
    ) -> None:
        self._shape = () if shape is None else tuple(map(index, shape))
        self._original = self._shape if original_shape is None else tuple(map(index, original_shape))
        self.data_format = data_format

    def shape(self, dim: int) -> int:
        return _extent(self._shape, dim)

    def original_shape(self, dim: int) -> int:
        return _extent(self._original, dim)


def _extent(shape: tuple[int, ...], dim: int) -> int:
    if not 0 <= index(dim) < len(shape):
        here().fatal("argument", f"the shape {shape} has no dimension {dim}", "give the tensor one with set_shape_info")
    return shape[dim]


def get_shape_size(shape_info: ShapeInfo) -> int:
    return math.prod(shape_info._shape)
