"""A core that runs compiled C++, and answers its calls."""

import ctypes
import struct
from collections.abc import Hashable
from typing import Any

from npusim.ascendc import narrowing, native, states
from npusim.ascendc.dispatch import Needs, function_at
from npusim.ascendc.native import ANSWER_WORDS, Exchange
from npusim.ascendc.operands import Operands
from npusim.ascendc.reruns import Doubts
from npusim.ascendc.running import Running
from npusim.ascendc.values import ALL_BITS, word_of
from npusim.isa.stream import View
from npusim.lowering.core import Core, Cores
from npusim.lowering.memo import operands_in_gm
from npusim.lowering.numbers import Word
from npusim.lowering.system import sub_block_index
from npusim.lowering.tensors import Tensor
from npusim.runtime.executor import PARTS

PATCH = struct.Struct("<QQQ")
CALLBACK = struct.Struct("<16Q")  # the words that a callback is given
IN_GM = ord("G"), ord("p")
MOST_EFFECTS = 1 << 17  # that the runtime remembers in one launch


class CppCore(Core):
    """Python is asked only for the calls that the runtime has not seen in the same state."""

    def __init__(self, cores: Cores, number: int, running: Running) -> None:
        super().__init__(cores, number)
        self.running, self.operands = running, Operands(self, running)
        self.handles, self.has_qualifier = self.operands.handles, bool(running.entries[self.cube].cores)
        self.objects: dict[Hashable, Any] = {}
        """What the functions of npusim.ascendc.calls keep on this core."""
        self.cuts: narrowing.Cuts = {}
        self.doubts = Doubts(self, running)
        self.history = running.numbering(self.cube)
        """A number for all that has laid out its buffers. Cores with the same one have the same handles."""
        self._states = [0, 0]  # what the registers, and the flags and queues, now hold
        self._exchange: Exchange | None = None
        self._stopped_by: BaseException | None = None
        self._ended = False

    def run(self) -> None:
        """The kernel, on this core."""
        entry, arguments = self.running.entries[self.cube], self.running.arguments
        server = native.Server(self._serve)
        self.running.drop_stale_loads()
        entry.image.runtime.npusim_run_core(server, self.id, entry.image.handle, entry.start, arguments, len(arguments))
        self._exchange, stopped_by, self._stopped_by = None, self._stopped_by, None
        self.doubts.conclude()
        if stopped_by:
            raise stopped_by
        if not self._ended:  # ctypes swallows a Ctrl-C that comes just as it calls us
            raise KeyboardInterrupt
        self.finish()

    def end(self) -> None:
        """The kernel has returned."""
        self._ended = True

    @property
    def asking(self) -> int:
        """The address of the call that is being answered."""
        assert self._exchange is not None
        return ctypes.addressof(self._exchange)

    def call_back(self, function: int, *words: int) -> None:
        """Run a function of the program's while this core waits for an answer. None of its calls is remembered."""
        assert self._exchange is not None
        operands, kept = self.operands, (self.site, self.history, self.operands.values)
        self._exchange.states[:] = self._states = [0, 0]
        self.history = 0
        self.running.runtime.npusim_call_back(self.asking, function, CALLBACK.pack(*[*words, *[0] * 16][:16]))
        self.site, self.history, operands.values = kept
        stopped_by, self._stopped_by = self._stopped_by, None
        if stopped_by:
            raise stopped_by

    def remember_load(self, tensor: Tensor, value: float, issued: int) -> None:
        """Let other cores make the load that is being answered, if it was the one record since `issued`."""
        running, row, exchange = self.running, tensor.view.buffer.memory, self._exchange
        assert exchange is not None
        alone = self.launch.executor.issued == issued + 1 and len(self.pending) >= PARTS
        if alone and row in self.launch.memories.unwritten and exchange.states[0] and running.effects < MOST_EFFECTS:
            running.effects += 1
            running.loaded_from.add(row)
            self._reply(exchange, value)
            running.runtime.npusim_remember_load(self.asking, b"".join(self.pending[-PARTS:]))

    def forget_calls(self, reason: Hashable) -> None:
        """No call that is remembered so far counts for this core."""
        self.history = self.history and self.running.numbering((self.history, reason))

    def _serve(self, address: int) -> int:
        try:
            self._answer(address)
            self.running.drop_stale_loads()
        except BaseException as error:  # it cannot pass through C++, so `run` raises it again
            self._stopped_by = error
            return 0
        return 1

    def _answer(self, address: int) -> None:
        exchange = self._exchange = self._exchange or Exchange.from_address(address)
        if exchange.record_bytes:
            self.emit_whole(native.bytes_at(exchange.records, exchange.record_bytes))
        self.site = self.running.site_of(exchange)
        function, needs = function_at(exchange.name)
        history, layout = self.history, self._layout()
        self.operands.in_gm.clear()
        if needs is Needs.NOTHING:
            args, named = self.operands.arguments(exchange)
            self._reply(exchange, function(self, *args, **named))
            if layout == self._layout() and history == self.history:
                return
            self._load(exchange.states[:])
        else:
            self._load(before := exchange.states[:])
            executor = self.launch.executor
            staged, start, impurities = executor.stream.staged, len(self.pending), self.impurities
            args, named = self.operands.arguments(exchange)
            if self.cuts:
                narrowing.check(self, self.cuts, function, self.operands.values)
            self._reply(exchange, function(self, *args, **named))
            pure = impurities == self.impurities and history == self.history and not self.stalled
            if needs is not Needs.ANYTHING and pure and layout == self._layout():
                exchange.states[needs] = self._states[needs] = self._number(needs)
                if before[needs] and self._states[needs] and staged == executor.stream.staged:
                    self._remember(address, needs, before[needs], b"".join(self.pending[start:]))
                return
        if layout != self._layout():
            apart = self.layout and any(queue.per_vector_core for queue in self.layout.queues)  # in L1, by their order
            self.forget_calls((self.site, exchange.name, apart and sub_block_index(self), *self.operands.values))
        exchange.states[:] = self._states = [self._number(Needs.REGISTERS), self._number(Needs.FLAGS)]

    def _layout(self) -> tuple[Any, ...]:
        """Changes whenever buffers, queues or handles come or go."""
        pipe = self.layout
        queues = pipe and (len(pipe.queues), [len(pool.queues) for pool in pipe.pools] if pipe.pools else None)
        return len(self.handles), len(self.buffers), self.resets, queues

    def _number(self, part: Needs) -> int:
        if self.stalled or not self.history:
            return 0
        state = self.registers if part is Needs.REGISTERS else states.save_flags(self)
        return self.running.numbering((self.history, state))

    def _load(self, numbers: list[int]) -> None:
        """Catch up with the calls that the runtime has answered itself."""
        (registers, flags), known = numbers, self.running.numbering.states
        if registers != self._states[0]:
            self.load(known[registers][1])
        if flags != self._states[1]:
            states.load_flags(self, known[flags][1])
        self._states = [registers, flags]

    def _remember(self, exchange: int, part: Needs, state: int, batch: bytes) -> None:
        patches, running = [], self.running
        for place, view, address in operands_in_gm(self, batch):
            found = [pointer for pointer, tensor in self.operands.in_gm if tensor.view.buffer is view.buffer]
            if len(found) != 1:
                return
            value = next(i for i, v in enumerate(self.operands.values) if v[0] in IN_GM and v[2] == found[0])
            patches.append(PATCH.pack(place, value, address - found[0] & ALL_BITS))
        if running.effects < MOST_EFFECTS:
            running.effects += 1
            running.runtime.npusim_remember(exchange, part, state, batch, len(batch), b"".join(patches), len(patches))

    def _reply(self, exchange: Exchange, answer: Any) -> None:
        words = self._words(answer)
        exchange.answer[:] = words + [0] * (ANSWER_WORDS - len(words))

    def _words(self, answer: Any) -> list[int]:
        """A tensor is its view, its address and its length in bytes."""
        if isinstance(answer, Word):
            if answer.origin:
                self.fault("undefined.scalar-read", *self.launch.trace_undefined(answer.origin), used=None)
            answer = answer.value
        if isinstance(answer, int | float | None):
            return [word_of(answer)]
        if isinstance(answer, View):
            return [answer.id, answer.start, answer.buffer.end - answer.start]
        if isinstance(answer, Tensor):
            return [answer.view.id, word_of(answer.address), max(0, answer.end - answer.address)]
        if isinstance(answer, tuple | list):
            return [word for part in answer for word in self._words(part)]
        self.handles.append(answer)
        return [len(self.handles) - 1]
