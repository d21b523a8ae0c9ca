"""What a tiling function has chosen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.ascendc.structs import Array, Layout, Number, Struct


@dataclass(frozen=True)
class Tiling:
    """Printing it shows the fields that are not 0."""

    key: int
    blocks: int
    workspace: int
    """In bytes, with the part that the vendor's library keeps."""
    data: bytes
    template: dict[str, int]
    """The kernel's template arguments, if the key stands for some."""
    fields: dict[str, Any]
    """The data as the kernel's struct has it. A struct inside is a dict too."""

    def __str__(self) -> str:
        sizes = f"{self.workspace:,} B of workspace, {len(self.data):,} B of data"
        head = f"tiling key {self.key}, {self.blocks} blocks, {sizes}"
        template = [f"  template <{', '.join(f'{name}={value}' for name, value in self.template.items())}>"]
        return "\n".join([head, *template * bool(self.template), *_lines(self.fields, "")])


def _lines(fields: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _lines(value, f"{prefix}{name}.")
        elif isinstance(value, list) and any(value):
            last = max(index for index, element in enumerate(value) if element)
            yield f"  {prefix}{name} = {value[: last + 1]}" + f" and {len(value) - last - 1} zeros" * (
                last + 1 < len(value)
            )
        elif value and not isinstance(value, list):
            yield f"  {prefix}{name} = {value}"


def unpack(raw: bytes, layout: Layout) -> Any:
    """The bytes as Python's values. What has none, or lies past their end, is None."""
    if isinstance(layout, Struct):
        return {field.name: unpack(raw[field.bit // 8 : -(-field.end // 8)], field.layout) for field in layout.fields}
    if isinstance(layout, Array):
        size = layout.element.size
        return [unpack(raw[i * size : (i + 1) * size], layout.element) for i in range(layout.length)]
    is_whole = isinstance(layout, Number) and not layout.bits and len(raw) == layout.size
    return np.frombuffer(raw, layout.dtype)[0].item() if is_whole and isinstance(layout, Number) else None
