"""All that a saved stream holds besides records and bytes. These classes are the schema of its JSON."""

import typing
from types import UnionType
from typing import Any, Literal, NamedTuple

from npusim.errors import InputError
from npusim.isa.stream import Location

SCHEMA = 1
FAR = 1 << 60  # no number is further from 0, so that sums cannot wrap


class Names(NamedTuple):
    """What the numbers in the records stood for when they were saved."""

    op: list[str]
    function: list[str]
    pipe: list[str]
    type: list[str]


class SavedSite(NamedTuple):
    """A call and its callers, with the text of their lines."""

    locations: list[Location]
    subject: str


class SavedAllocation(NamedTuple):
    """A piece of GM. Unless it is a placeholder's, the file has its bytes."""

    size: int
    stored: bool
    writable: bool


class SavedArgument(NamedTuple):
    """A tensor in an allocation; `start` and `strides` count bytes."""

    name: str
    role: Literal["", "output", "workspace", "allocation"]
    dtype: str
    shape: list[int]
    allocation: int
    start: int
    strides: list[int]


class SavedBuffer(NamedTuple):
    """A Buffer. `site` and `allocation` are -1 where it has none."""

    space: str
    start: int
    end: int
    site: int
    label: str
    allocation: int
    queued: bool
    generation: int
    position: int


class SavedView(NamedTuple):
    """A View. `site` is -1 where it has none."""

    buffer: int
    start: int
    dtype: str
    site: int
    extent: list[int] | None
    by_pointer: bool


class SavedFault(NamedTuple):
    """A fault that the records cannot show. It keeps its words too, which outlast any change to its rule."""

    rule: str
    fields: Any
    sites: list[int]
    variety: str | None
    severity: Literal["error", "warning", "note"]
    effect: Literal["NONE", "MISBEHAVES", "STOPS", "FATAL"]
    core: str
    position: int
    times: int
    message: str
    fix: str
    notes: list[str]


class Event(NamedTuple):
    """What happened between records, once `ran` of them had run."""

    ran: int
    what: Literal["start", "reserve", "release", "finish", "fault"]
    subject: int
    """A core, or a fault."""
    buffer: int = 0
    since: int = 0
    """The record that reserves the buffer."""


class Manifest(NamedTuple):
    """Buffers and views are numbered from 1, since 0 stands for none; all else from 0."""

    schema: int
    kernel: str
    language: str
    chip: str
    figures: Any
    blocks: int
    cubes_per_block: int
    vectors_per_block: int
    hardware_sync: bool
    auto_sync: bool
    check: bool
    values: bool
    keep_going: bool
    ignore: list[str]
    unchecked: list[str]
    """The kinds of finding that were ignored or silenced, or that the front end could not look for."""
    finished: bool
    exception: str
    names: Names
    sites: list[SavedSite]
    allocations: list[SavedAllocation]
    arguments: list[SavedArgument]
    buffers: list[SavedBuffer]
    views: list[SavedView]
    memories: list[list[str]]
    """Those that each core used. GM stands for its scalar cache."""
    faults: list[SavedFault]
    events: list[Event]


def require(holds: object, problem: str) -> None:
    """Refuse the file unless this holds."""
    if not holds:
        raise InputError(problem)


def to_json(value: Any) -> Any:
    """A manifest, or a part of one, as what JSON can hold."""
    if hasattr(value, "_asdict"):
        return {name: to_json(part) for name, part in value._asdict().items()}
    return [to_json(part) for part in value] if isinstance(value, list | tuple) else value


def from_json(value: Any, form: Any = Manifest, where: str = "manifest") -> Any:
    """The reverse, which refuses a value that does not have this form."""
    container, parts = typing.get_origin(form), typing.get_args(form)
    if form is Any:
        return value
    if container is UnionType:
        return None if value is None else from_json(value, parts[0], where)
    if container is Literal:
        require(value in parts, f"{where} is none of {parts}")
        return value
    if container is list:
        require(type(value) is list, f"{where} is no list")
        return [from_json(part, parts[0], f"{where}[{i}]") for i, part in enumerate(value)]
    if issubclass(form, tuple):
        fields = form.__annotations__
        require(type(value) is dict and value.keys() == fields.keys(), f"{where} must have {', '.join(fields)}")
        return form(*(from_json(value[name], part, f"{where}.{name}") for name, part in fields.items()))
    require(type(value) is form and (form is not int or abs(value) <= FAR), f"{where} is no valid {form.__name__}")
    return value
