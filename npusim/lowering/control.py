"""The saturation bits of the control register. Only one setting of each is simulated."""

from npusim.lowering.core import Core
from npusim.lowering.memo import remembered

SATURATES = {"FLOAT": False, "INT": False, "CAST": True}


def saturation(core: Core, mode: str) -> bool:
    """Whether 16-bit floats (FLOAT), integer arithmetic (INT) or casts to integers (CAST) saturate."""
    if mode not in SATURATES:
        core.fatal("argument.saturation-mode", mode=mode, modes=list(SATURATES))
    return SATURATES[mode]


@remembered
def set_saturation(core: Core, mode: str, on: bool) -> None:
    """A kernel may ask for what holds already, as when it restores what it has read."""
    if on != saturation(core, mode):
        core.refuse("other-saturation")
