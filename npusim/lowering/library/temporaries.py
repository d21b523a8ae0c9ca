"""What the library's vector functions share: the rules for their operands and for their temporary memory.

Our method is not the vendor's, and works in memory of its own. The author's temporary buffer is held to the vendor's
minimum, decides how much is done at a time, and is left undefined.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec

from npusim.isa.machine import BLOCK, Space
from npusim.lowering import masks, memo, scratch, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, uint8
from npusim.lowering.library.unit import Unit
from npusim.lowering.tensors import Tensor, bytes_of

P = ParamSpec("P")
MESSAGE = 128  # bytes at the very top of UB, for a message to the cube core
SELECT_SCRATCH = 128  # bytes
Span = tuple[Tensor, int]
"""So many elements from the start of a tensor."""
Temp = Tensor | int | None
"""The author's temporary buffer; 0 for one with no memory; or None, for the UB that the TPipe has not given out."""


def library(lower: Callable[Concatenate[Core, P], None]) -> Callable[Concatenate[Core, P], None]:
    """For a function that only vector cores run. It is remembered, by its operands' sizes and the free UB too."""

    def sized(core: Core, sizes: Any, /, *args: Any, **named: Any) -> None:
        lower(core, *args, **named)

    @functools.wraps(lower)
    def call(core: Core, /, *args: P.args, **named: P.kwargs) -> None:
        if vector.is_here(core):
            ends = (value.end for value in (*args, *named.values()) if isinstance(value, Tensor))
            memo.recall(core, sized, ((stack_of(core), core.ub_end, *ends), *args), named)

    memo.REMEMBERED.add(call)
    return call


def stack_of(core: Core) -> int:
    """Where the UB begins that the TPipe has not given out."""
    return core.layout.next[Space.UB] if core.layout else core.ub_end


def _shared(first: Span, second: Span) -> int:
    ends = [tensor.address + bytes_of(count, tensor.dtype) for tensor, count in (first, second)]
    return max(0, min(ends) - max(first[0].address, second[0].address))


def keep_apart(core: Core, name: str, first: Span, second: Span, rule: str = "overlap.library-result") -> None:
    """`rule` is broken if the two share bytes."""
    if shared := _shared(first, second):
        tensors = list(dict.fromkeys(tensor.view.name for tensor, _ in (first, second)))
        core.fault(rule, call=name, shared=shared, tensors=tensors)


def require(core: Core, name: str, holds: bool, rule: str, **values: Any) -> None:
    """A rule of the function's page. Its words quote the values."""
    if not holds:
        core.fatal(rule, call=name, **values)


def require_rows(core: Core, name: str, dtype: DataType, rows: int, width: int, pitch: int) -> None:
    """Of a matrix whose rows are padded to `pitch`."""
    require(core, name, rows > 0 and 0 < width <= pitch, "argument.library-shape", rows=rows, width=width, pitch=pitch)
    if (length := bytes_of(pitch, dtype)) % BLOCK:
        core.fatal("alignment.library-rows", call=name, pitch=pitch, dtype=dtype, length=length)


class Work(Unit):
    """One call of a library function."""

    def __init__(self, core: Core, name: str, temp: Temp, least: int) -> None:
        super().__init__(core)
        self.name, self.temp = name, temp
        if temp is None:
            self.room = max(0, core.chip.memory["UB"] - MESSAGE - stack_of(core))
        else:
            self.room = max(0, temp.end - temp.address) if isinstance(temp, Tensor) else 0
        self.used = self.room if least else 0
        """The bytes of that room which the vendor's library writes: all, unless the function knows better."""
        self._short = self.room < least
        if self._short:
            rule = "capacity.library-work" if temp is None else "local-overrun.work"
            core.error(rule, call=name, least=least, room=self.room)

    def follow_tiling(self, length: int) -> None:
        """The tiling, not the buffer, says how many bytes the function writes."""
        self.used = length
        if self.room < length and not self._short:
            rule = "capacity.library-work-tiling" if self.temp is None else "local-overrun.work-tiling"
            self.core.error(rule, call=self.name, least=length, room=self.room)

    def use_select(self) -> None:
        """The vendor's function calls a form of Select that takes the scratch memory at the top of UB."""
        if self.core.ub_end > (start := scratch.scratch_start(self.core)):
            if scratch.owner(self.core, start, start + SELECT_SCRATCH):
                self._undefine(scratch.take(self.core, self.name, SELECT_SCRATCH, uint8), SELECT_SCRATCH)

    def spend(self, source: Span, *results: Span) -> None:
        """The author has let the function work in this source. It stays if it is also a result."""
        if not any(_shared(source, result) for result in results):
            self._undefine(source[0], bytes_of(source[1], source[0].dtype))

    def _undefine(self, tensor: Tensor, length: int) -> None:
        scratch.clobber(self.core, tensor, length)
        self.barrier()

    def finish(self, operands: Sequence[Span]) -> None:
        """What the vendor's library leaves in its temporary memory is not ours to know, so no kernel may rely on it."""
        core, used = self.core, min(self.used, self.room)
        if used and (isinstance(self.temp, Tensor) or core.ub_end > stack_of(core)):
            if isinstance(self.temp, Tensor):
                temp = self.view(self.temp, uint8)
            else:  # the author has placed tensors of their own in the free UB
                temp = scratch.unnamed(core, "the free UB", stack_of(core), stack_of(core) + used, uint8)
            for operand in operands:
                keep_apart(core, self.name, (temp, used), operand, "overlap.library-work")
            self._undefine(temp, used)
        masks.reset_mask(core)


@contextmanager
def working(core: Core, name: str, temp: Temp, least: int, *operands: Span) -> Iterator[Work]:
    """`least` is the vendor's minimum of temporary bytes; with 0 it takes none. They must not lie in the operands."""
    masks.set_mask_norm(core)
    work = Work(core, name, temp, least)
    yield work
    work.finish(operands)
