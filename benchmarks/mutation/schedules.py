"""Legal orders of a launch's records that are as unkind as can be. This shares no code with the sanitizer.

A graph says what must finish before what, by the hardware's rules. Any order that keeps to it could happen on a card.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

import numpy as np

from npusim.isa import records
from npusim.isa.machine import Pipe
from npusim.isa.records import Op
from npusim.isa.traits import IS_SYNC

Priority = Callable[[int, int, int], tuple[int, ...]]
"""Of a record's number, core and pipe. Among those that are free to run, the least goes first."""


class _Core:
    def __init__(self) -> None:
        self.gates = defaultdict[int, list[int]](list)
        """What holds up all later work of each pipe."""
        self.running = defaultdict[int, list[int]](list)
        self.raised = defaultdict[tuple[int, int, int], deque[int]](deque)
        self.chains = defaultdict[str, list[int]](list)
        """The last instruction of each sort that runs in the order of issue."""


def _chains(record: np.void) -> list[str]:
    """Any other instruction may overtake an earlier one of its pipe. Our kernels have auto_sync on."""
    op, mmad = record["op"], record.view(records.MMAD.dtype)
    in_ub = op in (Op.SCALAR_READ, Op.SCALAR_WRITE) and not record.view(records.SCALAR.dtype)["line_length"]
    if record["pipe"] == Pipe.V or in_ub:
        return ["auto_sync"]
    if op == Op.MMAD:
        return ["large products"] * int((mmad["m"] // 16) * (mmad["n"] // 16) >= 10) + ["unit"] * bool(
            mmad["unit_flag"]
        )
    return ["unit"] * bool(op == Op.FIXPIPE and record.view(records.FIXPIPE.dtype)["unit_flag"])


def prerequisites(stream: np.ndarray) -> list[list[int]]:
    """For each record, those that must come before it."""
    cores, signals, needs = defaultdict[int, _Core](_Core), defaultdict[int, list[int]](list), []
    flags = stream.view(records.FLAG.dtype)[["core", "op", "pipe", "peer", "event_id"]].tolist()
    signal_of = stream.view(records.CROSS.dtype)["signal"].tolist()
    for number, (owner, op, pipe, peer, event) in enumerate(flags):
        core = cores[owner]
        before = core.gates[Pipe.S] + core.gates[pipe]
        if not IS_SYNC[op]:
            before += core.chains["large products"] * (op == Op.MMAD)
            for chain in _chains(stream[number]):
                before += core.chains[chain]
                core.chains[chain] = [number]
        elif op == Op.WAIT_FLAG:
            before.append(core.raised[peer, pipe, event].popleft())
        elif op == Op.CROSS_WAIT:
            before += signals[signal_of[number]]
        elif op != Op.MARK:  # a set or a barrier
            for drained in list(core.running) if pipe == Pipe.ALL else [pipe]:
                before += core.running.pop(drained, [])
            if op == Op.SET_FLAG:
                core.raised[pipe, peer, event].append(number)
            elif op == Op.CROSS_SET:
                signals[signal_of[number]].append(number)
        needs.append(before)
        core.running[pipe].append(number)
        if pipe in (Pipe.S, Pipe.ALL) or op in (Op.WAIT_FLAG, Op.BARRIER):
            core.gates[Pipe.S if pipe == Pipe.ALL else pipe] = [number]
    return needs


def priorities(stream: np.ndarray) -> Iterator[Priority]:
    """Each pipe in turn is starved and rushed, with earlier and with later records and cores preferred."""
    for chosen in np.unique(stream["pipe"][~IS_SYNC[stream["op"]]]).tolist():
        for starved in (1, -1):
            for direction in (1, -1):
                yield lambda number, core, pipe, c=chosen, s=starved, d=direction: (s * (pipe == c), d * number)
    for direction in (1, -1):
        yield lambda number, core, pipe, d=direction: (d * core, -number)


def order(stream: np.ndarray, needs: list[list[int]], priority: Priority) -> list[int]:
    """A legal order of the records, which follows `priority` where it is free to."""
    places, followers = stream[["core", "pipe"]].tolist(), defaultdict[int, list[int]](list)
    for number, before in enumerate(needs):
        for earlier in before:
            followers[earlier].append(number)
    missing, result = [len(before) for before in needs], []
    free = sorted((priority(number, *places[number]), number) for number, count in enumerate(missing) if not count)
    while free:
        result.append(heapq.heappop(free)[1])
        for number in followers[result[-1]]:
            missing[number] -= 1
            if not missing[number]:
                heapq.heappush(free, (priority(number, *places[number]), number))
    assert len(result) == len(stream)
    return result
