"""Tensor layouts, masks, tensor files and copy plans. Nothing here loads the simulator."""

from npusim.layouts.conversions import convert
from npusim.layouts.formats import Layout, Strides, strides
from npusim.layouts.masks import bits_to_int8, convert_mask, int8_to_bits
from npusim.layouts.paging import from_paged, to_paged
from npusim.layouts.plans import CopyPlan, plan_copy
from npusim.layouts.sparse import compressed_mask, dense_mask
from npusim.layouts.tensor_files import load

__all__ = [
    "CopyPlan",
    "Layout",
    "Strides",
    "bits_to_int8",
    "compressed_mask",
    "convert",
    "convert_mask",
    "dense_mask",
    "from_paged",
    "int8_to_bits",
    "load",
    "plan_copy",
    "strides",
    "to_paged",
]
