"""DataCopy and DataCopyPad, and the atomic mode of stores."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from npusim.asc.python import scalars
from npusim.asc.python.core import here
from npusim.asc.python.effects import repeatable
from npusim.asc.python.instructions import instruction
from npusim.asc.tensors import Tensor
from npusim.lowering import (
    atomics,
    copies,
    slices,
)
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, float32
from npusim.lowering.fixpipe import copy_out
from npusim.lowering.params import (
    DataCopyCO12DstParams,
    DataCopyEnhancedParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Nd2NzParams,
    Nz2NdParamsFull,
    SliceInfo,
)

FORMS: dict[type, Callable[..., None]] = {
    DataCopyParams: copies.copy_blocks,
    Nd2NzParams: copies.copy_nd2nz,
    Nz2NdParamsFull: copies.copy_nz2nd,
    DataCopyCO12DstParams: copy_out,
}


@overload
def data_copy(dst: Tensor, src: Tensor, count: int) -> None: ...
@overload
def data_copy(
    dst: Tensor, src: Tensor, repeat_params: DataCopyParams, enhanced_params: DataCopyEnhancedParams | None = None
) -> None: ...
@overload
def data_copy(
    dst: Tensor, src: Tensor, intri_params: DataCopyParams, enhanced_params: DataCopyEnhancedParams
) -> None: ...
@overload
def data_copy(
    dst: Tensor, src: Tensor, intri_params: Nd2NzParams | Nz2NdParamsFull | DataCopyCO12DstParams
) -> None: ...
@overload
def data_copy(
    dst: Tensor, src: Tensor, slice_list1: Sequence[SliceInfo], slice_list2: Sequence[SliceInfo], dim_value: int
) -> None: ...
@instruction  # type: ignore[misc]
def data_copy(
    core: Core,
    dst: Tensor,
    src: Tensor,
    count: Any = None,
    enhanced_params: Any = None,
    dim_value: Any = None,
    *,
    repeat_params: Any = None,
    intri_params: Any = None,
    slice_list1: Any = None,
    slice_list2: Any = None,
) -> None:
    """Move whole 32-byte blocks. The slice lists are the destination's, then the source's, innermost first."""
    form = repeat_params or intri_params or slice_list1 or count
    if dim_value is not None:
        shapes = dst.get_shape_info()._shape, src.get_shape_info()._shape
        slices.copy_slices(core, dst, src, form, slice_list2 or enhanced_params, dim_value, *shapes)
        core.impurities += 1  # the shapes are no part of a call's key
    elif enhanced_params is not None:
        copies.copy_enhanced(core, dst, src, form)
    else:
        FORMS.get(type(form), copies.copy_count)(core, dst, src, form)


@instruction
def data_copy_pad(
    core: Core,
    dst: Tensor,
    src: Tensor,
    data_copy_params: DataCopyParams | DataCopyExtParams,
    pad_params: DataCopyPadParams | DataCopyPadExtParams | None = None,
    *,
    nd2nz_params: Nd2NzParams | None = None,
) -> None:
    """Move rows of any number of bytes. In UB each row starts a new block, and gaps there count blocks."""
    copies.copy_pad(core, dst, src, data_copy_params, pad_params)


@repeatable
def set_pad_value(padding_value: Any, pos: Any = None) -> None:
    """Load the value for copies that ask for padding with `is_pad` false. Its own type gives its bits."""
    copies.set_pad_value(here(), padding_value, scalars.boxed(padding_value).dtype)


@repeatable
def set_atomic_add(dtype: DataType = float32) -> None:
    """From now on, stores to GM add to what is there."""
    atomics.set_atomic_add(here(), dtype)


@repeatable
def set_atomic_max(dtype: DataType = float32) -> None:
    """From now on, stores to GM keep the larger value."""
    atomics.set_atomic_max(here(), dtype)


@repeatable
def set_atomic_min(dtype: DataType = float32) -> None:
    """From now on, stores to GM keep the smaller value."""
    atomics.set_atomic_min(here(), dtype)


@repeatable
def set_atomic_type(dtype: DataType = float32) -> None:
    """Change just the type in which stores combine."""
    atomics.set_atomic_type(here(), dtype)


@repeatable
def set_atomic_none() -> None:
    """Stores overwrite again."""
    atomics.set_atomic_none(here())
