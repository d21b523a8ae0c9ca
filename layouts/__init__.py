"""Tensor layouts and conversion between them. Needs NumPy only: nothing here loads the simulator."""

from npusim.layouts.formats import Layout, Strides, strides
from npusim.layouts.sequences import convert

__all__ = ["Layout", "Strides", "convert", "strides"]
