"""Layout conversions and copy plans, run on the simulated chip."""

from npusim.kernels.conversion.dispatch import convert
from npusim.kernels.conversion.proof import Proof, prove

__all__ = ["Proof", "convert", "prove"]
