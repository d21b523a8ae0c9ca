"""Integers that change by a fixed amount from one period of a loop to the next.

One period is run with its counter marked as drifting. Each operation on such a number either gives another, or says
for how many more periods its result stays the same. So the run proves how long the loop goes on repeating itself.
"""

import math
from dataclasses import dataclass

from npusim.asc.python.operators import COMPARISONS
from npusim.asc.python.terms import Term
from npusim.lowering.dtypes import DataType


@dataclass(eq=False)
class Horizon:
    """How many more periods are sure to take the same path."""

    periods: int
    stretch: int = 1
    """A period this many times as long would get further; 0 if none would."""

    def close(self) -> None:
        """A drifting number has been used in a way that we do not follow."""
        self.periods = self.stretch = 0

    def keep_within(self, value: int, slope: int, low: float, high: float) -> None:
        """End it before a number leaves this range."""
        if slope and math.isfinite(limit := high if slope > 0 else low):
            self.periods = min(self.periods, (int(limit) - value) // slope)


@dataclass(frozen=True, eq=False)
class Drift:
    """The mark on such a number."""

    slope: int
    horizon: Horizon
    term: Term | None
    """Where it also differs from core to core. The slope does not."""

    def pin(self) -> None:
        """The number has been used in a way that we do not follow."""
        self.horizon.close()
        if self.term:
            self.term.pin()


def drifting(value: int, slope: int, dtype: DataType, horizon: Horizon, term: Term | None) -> Drift | Term | None:
    """The mark for a number of this type, which must not come to overflow."""
    horizon.keep_within(value, slope, dtype.low, dtype.high)
    return Drift(slope, horizon, term) if slope and horizon.periods else term


def slope_of(name: str, a: int, a_slope: int, b: int, b_slope: int, horizon: Horizon) -> int:
    """That of an operation's result."""
    if name in ("add", "sub"):
        return a_slope + (b_slope if name == "add" else -b_slope)
    if name == "mul" and not (a_slope and b_slope):
        return a_slope * b + b_slope * a
    if name == "lshift" and not b_slope:
        return a_slope << b
    if name in COMPARISONS:
        gap = a - b
        low, high = (1, math.inf) if gap > 0 else (-math.inf, -1) if gap < 0 else (0, 0)
        horizon.keep_within(gap, a_slope - b_slope, low, high)
        return 0
    divides, takes_rest = name in ("floordiv", "truediv", "rshift"), name == "mod" or (name == "and" and not b & b + 1)
    if (divides or takes_rest) and not b_slope and a >= 0 and b >= 0:
        divisor = 1 << b if name == "rshift" else b + 1 if name == "and" else b
        horizon.keep_within(a, a_slope, 0, math.inf)
        if a_slope % divisor:
            horizon.periods, horizon.stretch = 0, math.lcm(horizon.stretch, divisor // math.gcd(divisor, a_slope))
        return a_slope // divisor if divides else 0
    horizon.close()
    return 0
