"""A core that runs compiled C++, and answers its calls."""

import struct
from collections.abc import Callable, Hashable
from typing import Any

from npusim.ascendc import narrowing, native, states
from npusim.ascendc.dispatch import Needs, function_at
from npusim.ascendc.native import (
    ANSWER,
    ANSWER_AT,
    ANSWER_WORDS,
    CHAIN_AT,
    HEAD,
    STATES,
    STATES_AT,
    VALUE,
    VALUES_AT,
    Exchange,
)
from npusim.ascendc.operands import Operands
from npusim.ascendc.reruns import Doubts
from npusim.ascendc.running import Running
from npusim.ascendc.setups import Setup, Watch
from npusim.ascendc.values import ALL_BITS, Value, word_of
from npusim.isa.stream import View
from npusim.lowering.core import Core, Cores
from npusim.lowering.memo import operands_in_gm
from npusim.lowering.numbers import Word
from npusim.lowering.system import sub_block_index
from npusim.lowering.tensors import Tensor

PATCH = struct.Struct("<QQQ")
CALLBACK = struct.Struct("<16Q")  # the words that a callback is given
IN_GM = ord("G"), ord("p")
REGISTERS, FLAGS, ANYTHING, NOTHING, LAYOUT, OTHER_CORES = Needs  # an enum's members are slow to look up
States = tuple[int, int]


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
        self.asking = 0
        """The address of the call that is being answered."""
        self._exchange = memoryview(b"")
        self._states: States = 0, 0  # what the registers, and the flags and queues, now hold
        self._skipped: list[Setup] = []
        self._is_renumbered = False
        self._is_plain = True  # no call so far could have changed more than its history and its states tell
        self._stopped_by: BaseException | None = None
        self._last_states: States | None = None

    def run(self) -> None:
        """The kernel, on this core."""
        entry, arguments = self.running.entries[self.cube], self.running.arguments
        server = native.Server(self._serve)
        self.running.drop_stale_reads()
        entry.image.runtime.npusim_run_core(server, self.id, entry.image.handle, entry.start, arguments, len(arguments))
        self._exchange, stopped_by, self._stopped_by = memoryview(b""), self._stopped_by, None
        self.doubts.conclude()
        if stopped_by:
            raise stopped_by
        if not self._last_states:  # ctypes swallows a Ctrl-C that comes just as it calls us
            raise KeyboardInterrupt
        key, endings = (self._last_states, self.uses_cache), self.running.endings
        is_plain = self._is_plain and all(self._last_states)
        if is_plain and key in endings:
            return endings[key].repeat(self)
        self._catch_up(self._last_states)
        watch = Watch(self)
        self.finish()
        if is_plain and (outcome := watch.outcome()) and self.running.may_remember():
            endings[key] = outcome
        return None

    def end(self) -> None:
        """The kernel has returned."""
        self._last_states = STATES.unpack_from(self._exchange, STATES_AT)

    def call_back(self, function: int, *words: int) -> None:
        """Run a function of the program's while this core waits for an answer. None of its calls is remembered."""
        operands, kept = self.operands, (self.site, self.history, self.operands.values)
        self._set_states((0, 0))
        self.history = 0
        self.running.runtime.npusim_call_back(self.asking, function, CALLBACK.pack(*[*words, *[0] * 16][:16]))
        self.site, self.history, operands.values = kept
        stopped_by, self._stopped_by = self._stopped_by, None
        if stopped_by:
            raise stopped_by

    def forget_calls(self, reason: Hashable) -> None:
        """No call that is remembered so far counts for this core."""
        if self._skipped:
            self._catch_up(STATES.unpack_from(self._exchange, STATES_AT))
        self.history = self.history and self.running.numbering((self.history, reason))
        self._is_renumbered = True

    def _serve(self, address: int) -> int:
        try:
            self._answer(address)
            if self.running.read_from:
                self.running.drop_stale_reads()
        except BaseException as error:  # it cannot pass through C++, so `run` raises it again
            self._stopped_by = error
            return 0
        return 1

    def _answer(self, address: int) -> None:
        if not self.asking:
            self.asking, self._exchange = address, memoryview(Exchange.from_address(address)).cast("B")
            self._renumber()
        exchange = self._exchange
        name, mark, count, records, length, reads, read_bytes, registers, flags, depth = HEAD.unpack_from(exchange)
        if length:
            self.emit_whole(native.bytes_at(records, length))
        if read_bytes:
            self.launch.scheduler.have_read(memoryview(native.bytes_at(reads, read_bytes)).cast("q").tolist())
        self.site = self.running.site_of(exchange[CHAIN_AT : CHAIN_AT + 8 * depth].tobytes())
        given = exchange[VALUES_AT + mark * VALUE.size : VALUES_AT + count * VALUE.size].tobytes()
        (function, needs), before = function_at(name), (registers, flags)
        if needs is LAYOUT and self._is_plain and not self.cuts and registers and flags:
            self._set_up(function, given, before)
        elif needs is NOTHING or (needs is OTHER_CORES and self._is_plain and not self.cuts):
            self._call_aside(function, [*VALUE.iter_unpack(given)], before)
        else:
            self._is_plain &= needs is not ANYTHING
            self._call(function, needs, [*VALUE.iter_unpack(given)], before)

    def _set_up(self, function: Callable[..., Any], given: bytes, before: States) -> None:
        setups = self.running.setups
        if setup := setups.get(key := (function, self.site, given, before)):
            self._skipped.append(setup)
            setup.outcome.repeat(self)
            STATES.pack_into(self._exchange, STATES_AT, *setup.after)
            ANSWER.pack_into(self._exchange, ANSWER_AT, *setup.answer)
            return
        site, values, watch = self.site, [*VALUE.iter_unpack(given)], Watch(self)
        self._call(function, LAYOUT, values, before)
        if (outcome := watch.outcome()) and all(self._states) and self.running.may_remember():
            answer = [*ANSWER.unpack_from(self._exchange, ANSWER_AT)]
            setups[key] = Setup(function, site, values, before, self._states, answer, outcome)

    def _call_aside(self, function: Callable[..., Any], values: list[Value], before: States) -> None:
        buffers, self._is_renumbered = len(self.buffers), False
        self.operands.in_gm.clear()
        args, named = self.operands.arguments(values)
        self._reply(function(self, *args, **named))
        if buffers != len(self.buffers):  # a bare address has claimed a memory
            self.forget_calls((self.site, function, *values))
        if self._is_renumbered:
            self._catch_up(before)
            self.note_ub_end()
            self._renumber()

    def _call(self, function: Callable[..., Any], needs: Needs, values: list[Value], before: States) -> None:
        self._catch_up(before)
        history, layout, stream = self.history, self._layout(), self.launch.stream
        staged, start, impurities = stream.staged, len(self.pending), self.impurities
        self.operands.in_gm.clear()
        args, named = self.operands.arguments(values)
        if self.cuts:
            narrowing.check(self, self.cuts, function, values)
        self._reply(function(self, *args, **named))
        if needs is LAYOUT or layout != self._layout():
            apart = self.layout and any(queue.per_vector_core for queue in self.layout.queues)  # in L1, by their order
            self.forget_calls((self.site, function, apart and sub_block_index(self), *values))
        elif needs <= FLAGS and impurities == self.impurities and history == self.history and not self.stalled:
            after = self._number(needs)
            self._set_states((after, self._states[FLAGS]) if needs is REGISTERS else (self._states[REGISTERS], after))
            if before[needs] and after and staged == stream.staged:
                self._remember(needs, before[needs], b"".join(self.pending[start:]))
            return
        self._renumber()

    def _renumber(self) -> None:
        self._set_states((self._number(REGISTERS), self._number(FLAGS)))

    def _set_states(self, numbers: States) -> None:
        self._states = numbers
        STATES.pack_into(self._exchange, STATES_AT, *numbers)

    def _catch_up(self, numbers: States) -> None:
        """With the calls that have been skipped here, and with those that the runtime has answered itself."""
        if self._skipped:
            skipped, kept = self._skipped, (self.site, self.pending, self.operands.values)
            self._skipped, self.pending = [], []  # their records have been issued
            for setup in skipped:
                self._load(setup.before)
                self.site, (args, named) = setup.site, self.operands.arguments(setup.values)
                self._words(setup.function(self, *args, **named))
                self._states, self.history = setup.after, self.running.numbering.states[setup.after[REGISTERS]][0]
            self.site, self.pending, self.operands.values = kept
        self._load(numbers)

    def _layout(self) -> tuple[Any, ...]:
        """Changes whenever buffers, queues or handles come or go."""
        pipe = self.layout
        queues = pipe and (len(pipe.queues), [len(pool.queues) for pool in pipe.pools] if pipe.pools else None)
        return len(self.handles), len(self.buffers), self.resets, queues

    def _number(self, part: Needs) -> int:
        if self.stalled or not self.history:
            return 0
        state = self.registers if part is REGISTERS else states.save_flags(self)
        return self.running.numbering((self.history, state))

    def _load(self, numbers: States) -> None:
        (registers, flags), known = numbers, self.running.numbering.states
        if registers != self._states[0]:
            self.load(known[registers][1])
        if flags != self._states[1]:
            states.load_flags(self, known[flags][1])
        self._states = numbers

    def _remember(self, part: Needs, state: int, batch: bytes) -> None:
        patches, running = [], self.running
        for place, view, address in operands_in_gm(self, batch):
            found = [pointer for pointer, tensor in self.operands.in_gm if tensor.view.buffer is view.buffer]
            if len(found) != 1:
                return
            value = next(i for i, v in enumerate(self.operands.values) if v[0] in IN_GM and v[2] == found[0])
            patches.append(PATCH.pack(place, value, address - found[0] & ALL_BITS))
        if running.may_remember():
            running.runtime.npusim_remember(
                self.asking, part, state, batch, len(batch), b"".join(patches), len(patches)
            )

    def _reply(self, answer: Any) -> None:
        words = self._words(answer)
        ANSWER.pack_into(self._exchange, ANSWER_AT, *words, *[0] * (ANSWER_WORDS - len(words)))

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
