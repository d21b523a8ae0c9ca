"""A tensor file, read as the flags of `convert` and `diff` describe it."""

import math
from pathlib import Path

import numpy as np

from npusim.cli.lists import shape_in
from npusim.errors import InputError
from npusim.layouts import checkpoints, tensor_files
from npusim.layouts.arrays import storage_dtype, type_name
from npusim.layouts.fractals import FRACTALS
from npusim.layouts.masks import PACKED_FORMS
from npusim.layouts.tensor_files.contents import Contents, Shape
from npusim.layouts.tensor_files.raw_files import whole_shape


class Dump:
    """`stored` is the shape of the file's tensor, and `held_shape` that of what its fractals or bits hold."""

    def __init__(
        self, path: Path, layout: str, shape: str | None, stored_shape: str | None, keep_padding: bool,
        dtype: str | None, c0: int | None,
    ) -> None:  # fmt: skip
        self.path, self.layout, self._keeps_padding = path, layout, keep_padding or bool(stored_shape)
        dtype = dtype or ("uint8" if layout in PACKED_FORMS and tensor_files.is_raw(path) else None)
        self.element = None if dtype is None else storage_dtype(dtype)
        if keep_padding and shape:
            raise InputError("--keep-padding cannot be combined with --shape")
        self.stored, self.held_shape = shape_in(stored_shape, "--stored-shape"), shape_in(shape, "--shape")
        if layout in (*FRACTALS, *PACKED_FORMS) and -1 in (self.held_shape or ()):
            raise InputError(f"{layout} is padded, so a file's size cannot tell the -1 in --shape: give every size")
        if self.stored is None:
            self.stored, self.held_shape = self._shapes(self.held_shape, c0)

    def _shapes(self, shape: Shape | None, c0: int | None) -> tuple[Shape | None, Shape | None]:
        raw = tensor_files.is_raw(self.path) and self.path.is_file()
        if self.layout in PACKED_FORMS:
            return (self.path.stat().st_size,) if raw else None, shape
        if self.layout not in FRACTALS or shape is None:
            return shape, None
        if not raw or self.element is None:
            return None, shape
        return checkpoints.stored_fractals(self.path.stat().st_size, self.layout, shape, self.element, c0), shape

    def read(self, scratch: Path | None = None) -> Contents:
        """All that the file holds."""
        return tensor_files.read(self.path, self.stored, self.element, scratch)

    def as_declared(self, x: np.ndarray) -> np.ndarray:
        """One of its tensors, in the type and shape that the flags give."""
        x = tensor_files.meant_as(x, self.element)
        if self.element is not None and type_name(x.dtype) != type_name(self.element):
            wanted, found = type_name(self.element), type_name(x.dtype)
            raise InputError(f"--dtype is {wanted}, but the file holds {found}; it never casts")
        return self.shaped(x)

    def shaped(self, x: np.ndarray) -> np.ndarray:
        """Likewise, whatever its type."""
        if self.stored is None or (shape := whole_shape(self.stored, x.size, "it")) == x.shape:
            return x
        if x.ndim != 1 or x.size != math.prod(shape):
            count = math.prod(shape)
            raise InputError(f"--shape is {shape}, {count:,} elements, but the file has {x.shape}, {x.size:,}")
        return x.reshape(shape)

    def unpadded_shape(self, contents: Contents, name: str) -> Shape | None:
        """The shape of what a tensor's fractals or bits hold; None where no padding is to go."""
        if self.layout in FRACTALS and not (self.held_shape or self._keeps_padding):
            return checkpoints.unpadded_shape(contents, name, self.layout)
        return self.held_shape
