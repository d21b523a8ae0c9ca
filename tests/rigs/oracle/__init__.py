"""A slow, plain statement of each instruction, under the language's names. It shares no code with the engine."""

from oracle.cube import Cube
from oracle.moves import Moves
from oracle.rearranging import Rearranging
from oracle.reductions import Reductions
from oracle.vector import Vector


class Oracle(Vector, Reductions, Rearranging, Moves, Cube):
    """One core, with its sticky registers."""
