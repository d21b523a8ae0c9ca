"""Raw memory for numba functions. Nothing here checks bounds: records are validated before they run."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from npusim.jit.internals import cgutils

_BYTES = ir.IntType(8).as_pointer()


@intrinsic
def pointer(typing: Any, address: Any, element: Any) -> Any:
    """An address as a pointer to a NumPy scalar type, or to records of a structured dtype."""
    result = types.CPointer(element.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.int64, element), generate


@intrinsic
def struct_at(typing: Any, address: Any, dtype: Any) -> Any:
    """The record of a structured dtype that lies at an address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(types.int64, dtype), generate


@intrinsic
def address_of(typing: Any, struct: Any) -> Any:
    """Where a record of a structured dtype lies."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], ir.IntType(64))

    return types.int64(struct), generate


@intrinsic
def reinterpret(typing: Any, value: Any, element: Any) -> Any:
    """The bits of a number as another type of the same width."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(element.dtype))

    return element.dtype(value, element), generate


@intrinsic
def move(typing: Any, dst: Any, src: Any, length: Any) -> Any:
    """Copy bytes between addresses, which may overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cgutils.raw_memmove(builder, builder.inttoptr(args[0], _BYTES), builder.inttoptr(args[1], _BYTES), args[2], 1)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), generate


@intrinsic
def set_bytes(typing: Any, dst: Any, byte: Any, length: Any) -> Any:
    """Fill memory with one byte."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cgutils.memset(builder, builder.inttoptr(args[0], _BYTES), args[2], args[1])
        return context.get_dummy_value()

    return types.none(types.int64, types.uint8, types.int64), generate


@intrinsic
def call(typing: Any, routine: Any, arguments: Any) -> Any:
    """Call the address that `compiling.routine` gave, with a tuple of integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        values = [context.cast(builder, v, t, types.int64) for v, t in zip(values, arguments, strict=True)]
        prototype = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * len(values))
        return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), values)

    return types.int64(types.int64, arguments), generate
