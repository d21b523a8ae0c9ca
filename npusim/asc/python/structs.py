"""Structs, which carry a tiling from the host to the kernel, and small arrays of the scalar unit."""

import operator
from collections.abc import Iterable, Iterator
from itertools import compress, repeat
from typing import TYPE_CHECKING, Any, ClassVar, Self

from npusim.asc.python import scalars
from npusim.asc.python.core import here
from npusim.asc.python.scalars import SMALL, Scalar, argument, number, undefined
from npusim.asc.python.taints import in_kernel
from npusim.errors import InputError
from npusim.lowering.dtypes import DataType, int32

MISSING: Any = object()


class Field:
    def __init__(
        self, dtype: DataType, default: Any = MISSING, name: str | None = None, enum: str | None = None
    ) -> None:
        self.dtype, self.default, self.name = dtype, default, name

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Any: ...
        def __set__(self, instance: object, value: Any) -> None: ...

    def _on_host(self, name: str, value: Any) -> Any:
        try:
            return float(value) if self.dtype.is_float() else operator.index(value)
        except (TypeError, ValueError):
            raise InputError(f"`{name}` holds {self.dtype}, and cannot take {value!r}") from None

    def _in_kernel(self, name: str, value: Any) -> Any:
        return argument(name, value, self.dtype, in_struct=True)


class StructField(Field):
    dtype: Any = None

    def __init__(self, struct_cls: type["Struct"], default: Any = None, name: str | None = None) -> None:
        self.struct_cls, self.default, self.name = struct_cls, struct_cls() if default is None else default, name

    def _on_host(self, name: str, value: Any) -> Any:
        if not isinstance(value, self.struct_cls):
            raise InputError(f"`{name}` holds a {self.struct_cls.__name__}, and cannot take {value!r}")
        return value.create_local()

    _in_kernel = _on_host


class Struct:
    """On the host its fields are plain numbers. Each core gets a copy in which they have their declared types."""

    struct_fields: ClassVar[dict[str, Field]] = {}
    _all_int32: ClassVar[bool] = False

    def __init_subclass__(cls, pack: int = 8) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        cls.struct_fields = cls.struct_fields | own
        cls._all_int32 = all(field.dtype is int32 for field in cls.struct_fields.values())
        for name in own:  # a class attribute of the same name would slow down every read of the field
            delattr(cls, name)

    def __init__(self, **values: Any) -> None:
        if unknown := values.keys() - self.struct_fields.keys():
            raise InputError(f"{type(self).__name__} has no field {min(unknown)!r}")
        own = vars(self)
        if self._all_int32 and len(values) == len(self.struct_fields):
            given: list[Any] = [
                v.value if type(v) is Scalar and v.taint is None else v for v in map(values.get, self.struct_fields)
            ]
            if {*map(type, given)} == {int} and -SMALL <= min(given) and max(given) <= SMALL:
                own.update(zip(self.struct_fields, given, strict=True))
                return
        for name, field in self.struct_fields.items():
            value = values.get(name, field.default)
            plain = value.value if type(value) is Scalar and value.taint is None else value
            if type(plain) is int and field.dtype is int32 and -SMALL <= plain <= SMALL:
                own[name] = plain
                continue
            if value is MISSING and not in_kernel():
                raise InputError(f"{type(self).__name__} needs a value for {name!r}")
            if value is MISSING:
                value = undefined(field.dtype, "unset-field", name=name)
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        field = self.struct_fields.get(name)
        if field and not (type(value) is int and field.dtype is int32 and -SMALL <= value <= SMALL):
            value = (field._in_kernel if in_kernel() else field._on_host)(name, value)
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self.struct_fields)})"

    def create_local(self) -> Self:
        """A copy that the kernel may change without touching the original."""
        local = object.__new__(type(self))
        values = vars(local)
        values |= vars(self)
        for name, field in self.struct_fields.items():
            if not (field.dtype is int32 and type(value := values[name]) is int and -SMALL <= value <= SMALL):
                setattr(local, name, values[name])
        return local

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        own = vars(twin)
        own |= vars(self)
        for name in compress(vars(self), map(isinstance, vars(self).values(), repeat(Struct))):
            own[name] = own[name]._copy()
        return twin


BOXES = Scalar, Struct, tuple
LONG, MOST_LONG = 32, 16
_long: dict[int, tuple[Any, Any]] = {}
"""The latest long tuples, each with its pinned form, so that a loop over one does not search it in every turn."""


def pinned(value: Any) -> Any:
    """As `scalars.pinned`, also for the two things that can hold a term: a tuple, and a struct, which is changed."""
    if type(value) is tuple:
        if len(value) < LONG:
            return _pinned_tuple(value)
        if (known := _long.get(id(value))) is None:
            if len(_long) >= MOST_LONG:
                _long.clear()
            known = _long[id(value)] = value, _pinned_tuple(value)
        return known[1]
    if isinstance(value, Struct):
        own = vars(value)
        own |= {name: pinned(own[name]) for name in compress(own, map(isinstance, own.values(), repeat(BOXES)))}
    return scalars.pinned(value)


def _pinned_tuple(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(pinned, values)) if any(map(isinstance, values, repeat(BOXES))) else values


class Array:
    def __init__(self, dtype: DataType, values: Iterable[Any]) -> None:
        self.dtype = dtype
        self.values = [number(value, dtype) for value in values]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getitem__(self, index: int) -> Any:
        return self.values[self._within(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        self.values[self._within(index)] = number(value, self.dtype)

    def _within(self, index: int) -> int:
        if not 0 <= (index := operator.index(index)) < len(self.values):
            here().fatal("local-overrun.array", index=index, length=len(self.values))
        return index


def array(dtype: DataType, length_or_values: int | Iterable[Any], fill_value: Any = None) -> Array:
    """A small array of the scalar unit. Given a length and no `fill_value`, its elements are undefined."""
    if not isinstance(length_or_values, int):
        return Array(dtype, length_or_values)
    if fill_value is None:
        fill_value = undefined(dtype, "unfilled-array")
    return Array(dtype, [fill_value] * length_or_values)
