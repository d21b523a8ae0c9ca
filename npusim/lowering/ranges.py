"""Fields whose struct allows more values than the chip does. Each family keeps its table of them."""

from collections.abc import Mapping

from npusim.lowering.fields import at_most
from npusim.lowering.issuer import Issuer

Ranges = Mapping[str, tuple[int, int]]
"""The least and the greatest value of each field."""


def within(core: Issuer, ranges: Ranges, **fields: int) -> list[int]:
    """The values in order, none above its range."""
    for name, value in fields.items():
        if value < (least := ranges[name][0]):
            core.fault("argument.below-range", field=name, value=value, least=least)
    return [at_most(core, name, value, ranges[name][1]) for name, value in fields.items()]
