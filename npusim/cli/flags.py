"""Flags that several commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

Chip = Annotated[str | None, Option(metavar="NAME", help="A chip, or a .toml file.  [default: Ascend910B1]")]
Command = Callable[..., None]


def gathering(name: str, group: type) -> Callable[[Command], Command]:
    """A decorator that gives a command a flag for each field of `group`. They arrive together, as parameter `name`."""
    shared = inspect.signature(group).parameters

    def decorate(command: Command) -> Command:
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for own in inspect.signature(command).parameters.values()
            for parameter in (shared.values() if own.name == name else [own])
        ]

        @functools.wraps(command)
        def gather(**arguments: Any) -> None:
            gathered = group(**{field: arguments.pop(field) for field in shared})
            command(**{name: gathered}, **arguments)

        gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gather.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gather

    return decorate
