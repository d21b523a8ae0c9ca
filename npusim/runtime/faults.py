"""What a fault does to the launch."""

from enum import Enum, auto


class Effect(Enum):
    """Whether a fault ends the launch, and whether it needs `check`."""

    NONE = auto()
    """The launch goes on, so that repeats are counted and later faults found. Left out without `check`."""
    MISBEHAVES = auto()
    """The device would go on, wrongly. We stop at once, unless told to keep going. Left out without `check`."""
    STOPS = auto()
    """The same, but reported even without `check`."""
    FATAL = auto()
    """The device would hang or stop. It ends the launch whatever the options, and cannot be silenced."""


class Halt(BaseException):
    """Unwinds the cores after a fault. Not an Exception, so that a kernel cannot catch it."""
