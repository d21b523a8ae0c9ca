"""Where pyasc keeps its structs."""

from npusim.asc.python.structs import Field, Struct, StructField

__all__ = ["Field", "Struct", "StructField"]
