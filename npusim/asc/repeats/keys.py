"""Values and the state of a core as keys: two keys are equal only if no repeatable statement can tell them apart."""

import dataclasses
import functools
import operator
import struct
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from npusim.asc.buffers import TBuf, TPipe, TQue, TQueBind
from npusim.asc.python.core import PythonCore
from npusim.asc.python.effects import METHODS, OUR_OTHER_METHODS, is_helper
from npusim.asc.python.scalars import Scalar, term_of
from npusim.asc.python.structs import Struct
from npusim.asc.python.terms import Term
from npusim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor
from npusim.lowering.dtypes import DataType
from npusim.lowering.params import Params

Keyer = Callable[[Any], Hashable]


class Unkeyable(Exception):
    """The value could change, or hide code, without its key showing it."""


def refuse(value: Any) -> NoReturn:
    """The keyer of all that has no key."""
    raise Unkeyable


def _scalar(number: Scalar) -> Hashable:
    if number.taint and type(number.taint) is not Term:
        raise Unkeyable
    return number.dtype, term_of(number) or key_of(number.value)


def _queue(owner: TQueBind) -> Hashable:
    queue = owner._queue
    if queue.pool:  # handing out its buffers looks at other queues
        raise Unkeyable
    return queue.site, queue.depth, queue.pipes, queue.live, queue.save(), *queue.slots


def _struct(value: Any) -> Hashable:
    return value.__class__, *vars(value), key_of(tuple(vars(value).values()))


def _tuple(values: tuple[Any, ...]) -> Hashable:
    shape = shape_of(*map(type, values))
    if shape.tensors or shape.queues:
        raise Unkeyable
    return shape, *map(operator.call, shape.keyers, values)


_constants: dict[int, Any] = {}
"""Frozen dataclasses go by their identity, since they are slow to hash. Keeping them here makes that sound."""


def _frozen(value: Any) -> Hashable:
    if id(value) not in _constants:
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
        if not (METHODS | OUR_OTHER_METHODS).isdisjoint(dir(value)) or not all(map(_is_constant, parts)):
            raise Unkeyable
        _constants[id(value)] = value
    return id(value)


def _is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    if _keyer(type(value)) is _frozen:
        return bool(_frozen(value))
    is_code = isinstance(value, FunctionType) or is_helper(value)
    return is_code or isinstance(value, int | float | str | Enum | DataType | None)


def forget_constants() -> None:
    """No key that was made so far will be used again."""
    _constants.clear()


_KEYERS: dict[type, Keyer] = {
    **dict.fromkeys((int, bool), operator.pos),
    **dict.fromkeys((type(None), DataType), id),
    **dict.fromkeys((TQue, TQueBind), _queue),
    float: struct.Struct("d").pack,
    str: str,
    tuple: _tuple,
    Scalar: _scalar,
    LocalTensor: operator.attrgetter("view", "address", "end", "dtype"),
    GlobalTensor: operator.attrgetter("view", "bypass_l2", "dtype"),
    GlobalAddress: operator.attrgetter("view", "address"),
    TBuf: operator.attrgetter("_buf.buffer"),
    TPipe: type,
}


def _keyer(kind: type) -> Keyer:
    if issubclass(kind, Enum):
        return id
    if issubclass(kind, np.number):
        return operator.methodcaller("tobytes")
    if issubclass(kind, Struct):
        return _struct
    if issubclass(kind, Params):
        fields = operator.attrgetter(*(field.name for field in dataclasses.fields(kind)), "__class__")  # type: ignore[arg-type]
        return lambda value: _tuple(fields(value)[:-1])
    if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        return _frozen
    return _KEYERS.get(kind, refuse)


class Shape:
    """How to key values of these types, and which of them need more than a key."""

    def __init__(self, kinds: Sequence[type]) -> None:
        self.keyers = [*map(_keyer, kinds)]
        self.tensors = [i for i, kind in enumerate(kinds) if kind is GlobalTensor]
        """Their keys leave out their addresses."""
        self.queues = [i for i, keyer in enumerate(self.keyers) if keyer is _queue]
        self.structs = [i for i, keyer in enumerate(self.keyers) if keyer is _struct]
        self.shallow_keyers = [type if keyer is _struct else keyer for keyer in self.keyers]


@functools.lru_cache(maxsize=4096)
def shape_of(*kinds: type) -> Shape:
    """The same object for the same types."""
    return Shape(kinds)


def key_of(value: Any) -> Hashable:
    """For data: a number, a struct or a tuple of such. Raises Unkeyable."""
    return _tuple(value if type(value) is tuple else (value,))


def key_with_addresses(values: list[Any]) -> Hashable:
    """For any values that have a key. Raises Unkeyable."""
    shape = shape_of(*map(type, values))
    places = [(values[index].address, values[index].shift) for index in shape.tensors]
    return shape, *map(operator.call, shape.keyers, values), *places


def state_of(core: PythonCore, values: list[Any]) -> Hashable:
    """All that repeatable code can depend on, given these values. Raises Unkeyable."""
    if must_run(core):
        raise Unkeyable
    return core.registers, core.flags.save(), key_with_addresses(values)


def is_data(value: Any) -> bool:
    """Whether it is a number with no mark, None, or a tuple of such."""
    if type(value) is tuple:
        return all(map(is_data, value))
    return isinstance(value, int | float | None) or (type(value) is Scalar and not value.taint)


def can_key(values: tuple[Any, ...]) -> bool:
    """Whether `key_of` takes them."""
    try:
        key_of(values)
    except Unkeyable:
        return False
    return True


def hides_code(kind: type, attributes: Iterable[str]) -> bool:
    """Whether it is a struct that has one of these as a property or a method, which could read any field."""
    return issubclass(kind, Struct) and any(hasattr(kind, name) for name in attributes)


def must_run(core: PythonCore) -> bool:
    """Whether every line has to run: for a debugger, or since what the core issues depends on more than its keys."""
    return bool(core.stalled or core.erases_sync or core.rehearsal or sys.gettrace() or _is_monitored())


def _is_monitored() -> bool:
    if sys.version_info >= (3, 12):
        return any(map(sys.monitoring.get_tool, (sys.monitoring.DEBUGGER_ID, sys.monitoring.COVERAGE_ID)))
    return False
