"""Where pyasc keeps its structs."""

from npusim.asc.structs import Field, Struct, StructField

__all__ = ["Field", "Struct", "StructField"]
