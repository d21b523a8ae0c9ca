"""Short rows of int32 in one step. numba leaves loops as short as these to scalar code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from npusim.jit.internals import cgutils

ROW = 8
_WORD, _ROW = ir.IntType(32), ir.VectorType(ir.IntType(32), ROW)


def _row_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _ROW.as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_ROW(None), builder.trunc(value, _WORD), _WORD(0))
    return builder.shuffle_vector(first, first, _ROW(None))


@intrinsic
def raise_row(typing: Any, dst: Any, src: Any) -> Any:
    """Each word at `dst` becomes at least the one at `src`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old, new = (builder.load(_row_at(builder, address), align=4) for address in args)
        builder.store(builder.select(builder.icmp_signed(">", new, old), new, old), _row_at(builder, args[0]), align=4)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), generate


@intrinsic
def fill_row(typing: Any, dst: Any, value: Any) -> Any:
    """Set all the words at `dst`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(_repeated(builder, args[1]), _row_at(builder, args[0]), align=4)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), generate


@intrinsic
def unequal_words(typing: Any, src: Any, value: Any) -> Any:
    """A bit for each word at `src` that is not `value`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        differs = builder.icmp_signed(
            "!=", builder.load(_row_at(builder, args[0]), align=4), _repeated(builder, args[1])
        )
        return builder.zext(builder.bitcast(differs, ir.IntType(ROW)), ir.IntType(64))

    return types.int64(types.int64, types.int64), generate


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """Of 64 bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), generate
