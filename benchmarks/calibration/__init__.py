"""The kernels that published Ascend timings describe, and a prediction for each row of their tables."""

from collections.abc import Callable

import npusim
from calibration import attention, micro, operators, products, streams
from calibration.estimates import Estimate
from calibration.rows import Row

EXPERIMENTS: dict[str, Callable[[Row], Estimate]] = streams.EXPERIMENTS | {"matmul": products.variant}


def estimate(row: Row) -> Estimate:
    """Simulate a row of any of the tables. Raises InputError where we have no such chip or kernel."""
    with npusim.Device(row.chip, values=False, check=False):
        if "program" in row.cells:
            return micro.program(row)
        if "q_heads" in row.cells:
            return attention.call(row)
        if "variant" in row.cells:
            return row.choose("op", EXPERIMENTS)(row)
        return operators.call(row)
