"""Operators, as pyasc applies them: by calling Python's special methods, on constants too."""

import ast
import itertools
import math
import operator
from typing import Any

import numpy as np

from npusim.asc.launching.portability import folding, rules
from npusim.asc.launching.portability.rules import Broken
from npusim.asc.launching.portability.values import (
    BIT,
    UNKNOWN,
    Abstract,
    Handle,
    Number,
    at_run_time,
    describe,
    is_constant,
)
from npusim.asc.python.rewrite import OPERATORS
from npusim.check.faults import phrase
from npusim.lowering.dtypes import DataType

COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne"}
INTEGER_ONLY = {"mod": "%", "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^"}
UNARY: dict[type, Any] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}


def binary(op: ast.operator | ast.cmpop, left: Any, right: Any) -> Any:
    """The value of an arithmetic operator or a comparison."""
    if isinstance(op, ast.Is | ast.IsNot):
        return UNKNOWN if UNKNOWN in (_mark(left), _mark(right)) else (left is right) == isinstance(op, ast.Is)
    if type(op) not in OPERATORS:
        raise Broken(
            rules.SYNTAX,
            phrase("quoted", text="@" if isinstance(op, ast.MatMult) else "in"),
            in_python(op, left, right),
        )
    name = OPERATORS[type(op)]
    if isinstance(left, Handle):  # an address and an offset
        convert(right, "int32" if name == "add" else "")
        return Handle(left.cls, left.dtype)
    if isinstance(left, Number) or isinstance(right, Number):
        return _at_run_time(name, left, right)
    if not (is_constant(left) and is_constant(right)):
        return UNKNOWN
    method = f"__{name}__"
    if name in COMPARISONS and not isinstance(left, DataType) and getattr(left, method)(right) is NotImplemented:
        raise Broken(
            rules.CONSTANT_COMPARISON,
            phrase("compared", left=describe(left), right=describe(right)),
            in_python(op, left, right),
        )
    return getattr(operator, method)(left, right)


def in_python(op: ast.operator | ast.cmpop, left: Any, right: Any) -> Any:
    """What the kernel gets here from an operation that pyasc refuses."""
    if not is_constant([left, right]) or isinstance(op, ast.MatMult):
        return UNKNOWN
    if isinstance(op, ast.In | ast.NotIn):
        return (left in right) == isinstance(op, ast.In)
    return getattr(operator, OPERATORS[type(op)])(left, right)


def _mark(value: Any) -> Abstract | None:
    return value if isinstance(value, Abstract) else None


def _at_run_time(name: str, left: Any, right: Any) -> Number:
    """The left operand gives the type, unless it is a constant."""
    dtype = left.dtype if isinstance(left, Number) else "" if left is UNKNOWN else right.dtype
    if name == "pow":
        raise Broken(rules.OPERATOR, phrase("run-time-operator", operator="**", floats=False))
    if dtype.startswith("float") and name in INTEGER_ONLY:
        raise Broken(rules.OPERATOR, phrase("run-time-operator", operator=INTEGER_ONLY[name], floats=True))
    if dtype.startswith("uint"):
        raise Broken(rules.UNSIGNED, dtype)
    if dtype == BIT and not _suits_bits(name, left, right):
        raise Broken(rules.BIT_ARITHMETIC, "")
    return folding.result(name, convert(left, dtype), convert(right, dtype), BIT if name in COMPARISONS else dtype)


def _suits_bits(name: str, left: Any, right: Any) -> bool:
    """Whether Python's result is also that of making each operand, and the result, true or false."""

    def samples(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, Abstract):
            return (value,)
        return (0, 1) if getattr(value, "dtype", "") in ("", BIT) else (0, 1, 2)

    function = getattr(operator, f"__{name}__")
    pairs = itertools.product(samples(left), samples(right))
    defined = [(a, b) for a, b in pairs if b or name not in ("truediv", "floordiv", "mod")]
    return all(function(a, b) == bool(function(bool(a), bool(b))) for a, b in defined)


def convert(value: Any, dtype: str) -> Number:
    """The run-time number of this type that a value becomes."""
    refuse_numpy(value)
    if isinstance(value, int | float) and dtype:
        return Number(dtype, _constant(value, dtype))
    if not isinstance(value, Number) or not (value.dtype and dtype):
        return value if isinstance(value, Number) and value.dtype == dtype else Number(dtype)
    if value.dtype == dtype:
        return value
    floats = value.dtype.startswith("float"), dtype.startswith("float")
    if floats[0] and dtype == BIT:
        raise Broken(rules.FLOAT_CONDITION, "", Number(BIT))
    if floats[0] != floats[1] and (value.dtype == BIT or DataType(value.dtype).bitwidth != DataType(dtype).bitwidth):
        raise Broken(rules.CONVERSION, phrase("from-type-to-type", old=value.dtype, new=dtype))
    return folding.converted(value, dtype)


def literal(value: Any) -> Any:
    """A constant number as the run-time one that it becomes where nothing gives it a type. Other values pass."""
    own = at_run_time(value) if isinstance(value, int | float) else None
    return convert(value, own.dtype) if isinstance(own, Number) else value


def refuse_numpy(*values: Any) -> None:
    """Raises Broken for a scalar of NumPy's that is no Python float too."""
    for value in values:
        if isinstance(value, np.generic) and not isinstance(value, float):
            raise Broken(rules.NUMPY_CONSTANT, f"np.{value.dtype}")


def _constant(value: float, dtype: str) -> float:
    if dtype == BIT:
        return bool(value)
    if (kind := DataType(dtype)).is_float():
        if math.isnan(value) and dtype != "float16":
            raise Broken(rules.NAN_CONSTANT, "", Number(dtype))
        return float(value)
    if not kind.low - 1 < value < kind.high + 1:
        raise Broken(rules.WIDE_CONSTANT, phrase("constant-as", value=repr(value), dtype=dtype), Number(dtype))
    return int(value)


def unary(op: ast.unaryop, value: Any) -> Any:
    """The value of `+`, `-`, `~` or `not`."""
    if isinstance(value, Abstract) and not isinstance(value, Number):
        return UNKNOWN
    if not isinstance(value, Number):
        if isinstance(op, ast.Not):
            raise Broken(rules.CONSTANT_NOT, "", not value)
        return UNARY[type(op)](value)
    if isinstance(op, ast.Invert):
        raise Broken(rules.OPERATOR, phrase("run-time-operator", operator="~", floats=False))
    if isinstance(op, ast.USub) and value.dtype.startswith("float"):
        raise Broken(rules.NEGATED_FLOAT, "")
    if isinstance(op, ast.UAdd):
        return value
    return _at_run_time("eq", value, 0) if isinstance(op, ast.Not) else _at_run_time("mul", value, -1)


def logical(op: ast.boolop, values: list[Any]) -> Any:
    """The value of `and` or `or`."""
    word = "and" if isinstance(op, ast.And) else "or"
    result = Number(BIT) if any(isinstance(value, Number) for value in values) else UNKNOWN
    if is_constant(values):
        result = next((value for value in values if bool(value) == (word == "or")), values[-1])
    if len(values) > 2:
        raise Broken(rules.CHAINED_LOGIC, word, result)
    if is_constant(values):
        raise Broken(rules.CONSTANT_LOGIC, word, result)
    return result if result is UNKNOWN else folding.result(word, convert(values[0], BIT), convert(values[1], BIT), BIT)
