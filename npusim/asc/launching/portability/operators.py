"""Operators, as pyasc applies them: by calling Python's special methods, on constants too."""

import ast
import operator
from typing import Any

from npusim.asc.launching.portability import rules
from npusim.asc.launching.portability.rules import Broken
from npusim.asc.launching.portability.values import BIT, UNKNOWN, Abstract, Handle, Number, describe, is_constant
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
    convert(right, dtype)
    return Number(BIT if name in COMPARISONS else dtype)


def convert(value: Any, dtype: str) -> Number:
    """The run-time number of this type that a value becomes."""
    if not isinstance(value, Number):
        return Number(dtype)
    if value.dtype and dtype and BIT not in (value.dtype, dtype):
        old, new = DataType(value.dtype), DataType(dtype)
        if old.is_float() != new.is_float() and old.bitwidth != new.bitwidth:
            raise Broken(rules.CONVERSION, phrase("from-type-to-type", old=old, new=new))
    return value if value.dtype == dtype else Number(dtype)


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
    return value if isinstance(op, ast.UAdd) else _at_run_time("eq" if isinstance(op, ast.Not) else "mul", value, 0)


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
    return result
