"""Undefined scalars in C++, which no variable can be marked with. csrc/reruns.cpp tries other values for them."""

import ctypes
import functools
import random
from collections.abc import Sequence
from typing import NamedTuple

from npusim.ascendc.lines import ChainSite
from npusim.ascendc.native import Chain
from npusim.ascendc.running import Running
from npusim.ascendc.values import word_of
from npusim.check.faults import Mention, Severity, fault, mention
from npusim.check.shadow import shadow_of
from npusim.isa.machine import SPACES, Space
from npusim.lowering.core import Core
from npusim.lowering.numbers import Word, decode
from npusim.lowering.tensors import Tensor
from npusim.runtime.faults import Effect

MOST_PLACES = 64  # on one core; if any matters, each costs a few more runs of its C++


class Doubt(NamedTuple):
    """A place where a core has come by an undefined scalar. `use` is empty unless that has changed a call."""

    rule: str
    causes: Sequence[Mention]
    position: int
    use: Chain


class Doubts:
    """Those of one core."""

    def __init__(self, core: Core, running: Running) -> None:
        self._core, self._running, self._places = core, running, dict[int, Doubt]()

    def read(self, exchange: int, tensor: Tensor, offset: int, word: Word) -> float:
        """What the kernel gets for an undefined element. Its undefined bits count 1, which makes no loop long."""
        core, dtype = self._core, tensor.dtype
        mask = (dtype.is_int() and self._undefined_bits(tensor, offset)) or (1 << dtype.bitwidth) - 1
        known = int(word.value) & ~mask if dtype.is_int() else 0
        first, *others = (decode(known | bits & mask, dtype) for bits in self._patterns(dtype.bitwidth))
        self._add(exchange, "undefined.scalar-read", word.origin, others)
        return first if core.site in self._places else word.value

    def quotient(self, exchange: int, bits: int) -> None:
        """Of a division by zero. The runtime makes the remainder from it too."""
        self._add(exchange, "undefined.division", 0, [1, *self._patterns(min(bits, 64))[2:]])

    def _patterns(self, bits: int) -> list[int]:
        """As integers or floats: small, -1 or NaN, large with either sign, and noise, so that no two reads cancel."""
        repeated = (int.from_bytes(bytes([byte]) * 8, "little") >> 64 - bits for byte in (0xFF, 0x7B, 0xF0))
        return [1, 0, 2, *repeated, self._noise.getrandbits(bits)]

    @functools.cached_property
    def _noise(self) -> random.Random:
        return random.Random(self._core.id)

    def _undefined_bits(self, tensor: Tensor, offset: int) -> int:
        core, size = self._core, tensor.dtype.sizeof()
        row = tensor.view.buffer.memory if tensor.space is Space.GM else core.id * SPACES + tensor.space
        start = tensor.address + offset * size
        return int.from_bytes(shadow_of(core.launch.memories.storage[row], slice(start, start + size)), "little")

    def _add(self, exchange: int, rule: str, origin: int, values: Sequence[float]) -> None:
        core = self._core
        causes = functools.partial(core.launch.trace_undefined, origin)
        doubt = self._places.get(core.site) or Doubt(rule, causes(), core.launch.executor.issued, Chain())
        words = (ctypes.c_uint64 * len(values))(*map(word_of, values))
        has_room = core.site in self._places or len(self._places) < MOST_PLACES
        if has_room and self._running.runtime.npusim_doubt(exchange, ctypes.addressof(doubt.use), words):
            self._places[core.site] = doubt
        else:
            core.fault(rule, *doubt.causes, used=None)

    def conclude(self) -> None:
        """The core has ended, or has been stopped."""
        core = self._core
        for site, (rule, causes, position, use) in self._places.items():
            severity: Severity = "error" if use.depth else "warning"
            uses = [self._running.adopt(ChainSite(use.addresses[: use.depth]))] * bool(use.depth)
            mentions = mention(site), *causes, *(mention(each, "depends-on-it") for each in uses)
            found = fault(rule, *mentions, severity=severity, used=bool(use.depth))
            core.launch.reporter.report_unrecorded(found, Effect.NONE, core.name, position)
