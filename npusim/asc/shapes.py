"""The shape that an author can attach to a tensor."""

import math
from collections.abc import Iterable
from operator import index

from npusim.asc.python.core import here
from npusim.lowering.enums import DataFormat
from npusim.lowering.slices import extent
from npusim.lowering.tensors import Shape


class ShapeInfo:
    """Dimensions with their padding, and without."""

    def __init__(
        self,
        shape: Iterable[int] | None = None,
        original_shape: Iterable[int] | None = None,
        data_format: DataFormat = DataFormat.ND,
    ) -> None:
        padded = () if shape is None else tuple(map(index, shape))
        self._shape = Shape(padded, padded if original_shape is None else tuple(map(index, original_shape)))
        self.data_format = data_format

    def shape(self, dim: int) -> int:
        """One dimension."""
        return extent(here(), self._shape.padded, dim)

    def original_shape(self, dim: int) -> int:
        """One dimension, without its padding."""
        return extent(here(), self._shape.original, dim)


def get_shape_size(shape_info: ShapeInfo) -> int:
    """The product of the dimensions."""
    return math.prod(shape_info._shape.padded)
