"""printf and assert."""

from typing import Any, NoReturn

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.lowering import printing
from npusim.lowering.dtypes import DataType

Printed = tuple[DataType | None, Any]
"""A number has a type. A string or an address has none."""


def _printable(values: tuple[Printed, ...]) -> list[object]:
    return [
        printing.Typed(value, dtype) if dtype else value if isinstance(value, str) else printing.Address(value or 0)
        for dtype, value in values
    ]


@needs(Needs.NOTHING)
def printf(core: CppCore, text: str | None, *values: Printed) -> None:
    """As in C."""
    printing.printf(core, text or "", _printable(values))


def fail(core: CppCore, condition: str, text: str | None, *values: Printed) -> NoReturn:
    """An assert's condition is false."""
    said = printing.formatted(core, text or "", _printable(values))
    core.fatal("argument.failed-assert", condition=condition, said=said.strip())
