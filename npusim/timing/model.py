"""Sets the model up for one stream on one chip, and runs it."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from npusim import recycling
from npusim.chips import Chip
from npusim.isa.footprint import ACCESS, MAX_ACCESSES, footprint_routine
from npusim.isa.machine import PIPES, Space
from npusim.isa.records import MODES, Work
from npusim.isa.stream import Stream
from npusim.timing import events, state, tasks
from npusim.timing.costs import ND2NZ_ROUTE, SCALAR_LINES
from npusim.timing.memory import ring_of
from npusim.timing.state import LINE, NONE, RINGS, Line, Unit

MOST_LINE_BITS = 23  # lines of GM beyond so many share their entries, and are told apart by a tag
MOST_SIGNALS = 1 << 20


@dataclass(frozen=True)
class Conditions:
    """What a launch's time depends on, besides its stream."""

    chip: Chip
    auto_sync: bool = True
    in_l2: Collection[str] = ()
    """Arguments that lie in L2 at the start."""
    dirty_l2: float = 0.0
    """The share of the rest of L2 that holds earlier kernels' results, which are written back when they are evicted."""


class Model:
    """`tasks` may be changed between construction and `run`."""

    def __init__(self, stream: Stream, conditions: Conditions) -> None:
        self.chip = chip = conditions.chip
        self.struct = np.zeros((), state.MODEL)
        self._arrays: list[np.ndarray] = []
        self._set_figures()
        count, cores = len(stream), stream.cores
        block = [core for core in cores[:3] if core.block == 0]
        cubes = sum(core.cube for core in block)
        fitting = [
            have // need for have, need in ((chip.cube_cores, cubes), (chip.vector_cores, len(block) - cubes)) if need
        ]
        self.place_count = min(max(min(fitting), 1) * len(block), len(cores))
        self.tasks = recycling.empty(count, state.TASK)
        self.cores = np.zeros(len(cores), state.CORE)
        self.cores[["first", "awaited", "last", "end"]] = NONE
        self.cores["cube"] = [core.cube for core in cores]
        signals = min(count + 1, MOST_SIGNALS)
        self._set(
            records=stream.records(),
            count=count,
            tasks=self.tasks,
            cores=self.cores,
            core_count=len(cores),
            block_size=len(block),
            place_count=self.place_count,
            running=np.zeros(self.place_count, np.int64),
            pipes=np.zeros(self.place_count * PIPES, state.PIPE),
            events=np.zeros(self.place_count * (PIPES + 1), state.EVENT),
            signals=np.zeros(signals, state.SIGNAL),
            signal_count=signals,
            flags=np.full(tasks.FLAGS, NONE, np.int64),
            seen=np.zeros(state.RECENT, state.SEEN),
            scalar_lines=np.zeros(SCALAR_LINES, np.int64),
            accesses=recycling.empty(MAX_ACCESSES, ACCESS),
            footprint=footprint_routine(),
            auto_sync=conditions.auto_sync,
            hbm_read_at=-np.inf,
        )
        self._lay_out_gm(stream, conditions)
        tasks.prepare(self.address)

    @property
    def address(self) -> int:
        """That of the struct which the numba functions are given."""
        return self.struct.ctypes.data

    def run(self) -> float:
        """The launch's time in microseconds."""
        while not events.simulate(self.address):
            pass
        last = self.cores[self.cores["end"].argmax()]
        events.trace_back(self.address, int(last["last"]), float(last["end"]))
        return float(last["end"] + self.struct["launch_overhead"]) / self.chip.mhz

    def _set(self, **fields: float | np.ndarray) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._arrays.append(value)
            self.struct[name] = value.ctypes.data if isinstance(value, np.ndarray) else value

    def _set_figures(self) -> None:
        chip, works = self.chip, dict(self.chip.timing["work"])
        cycles = [works.pop(work.name.lower()) for work in Work]
        for table, figures in (chip.timing | {"work": works}).items():
            for name, value in figures.items():
                if not isinstance(value, dict):
                    self.struct[f"{table}_{name.removesuffix('_us')}"] = value * (
                        chip.mhz if name.endswith("_us") else 1
                    )
        known = chip.timing["routes"]
        names = [f"{source.name}->{target.name}" for source in Space for target in Space]
        names.insert(ND2NZ_ROUTE, "GM->L1 nd2nz")
        routes = [tuple(known.get(name, known["other"])[key] for key in state.ROUTE.names or ()) for name in names]
        units = [tuple(chip.timing["vector"]["instructions"][unit.name.lower()]) for unit in Unit]
        self._set(
            routes=np.array(routes, state.ROUTE),
            units=np.array(units, state.UNIT),
            works=np.array(cycles + [0] * (MODES - len(cycles)), np.float64),
            hbm_peak=chip.hbm_tb_s * 1e6 / chip.mhz,
            l2_peak=chip.l2_tb_s * 1e6 / chip.mhz,
        )

    def _lay_out_gm(self, stream: Stream, conditions: Conditions) -> None:
        """Put the allocations end to end, each on a line, and fill L2 with those that start there."""
        arguments = [buffer for buffer in stream.buffers if buffer.memory >= 0]
        first_lines, total = {}, 0
        for buffer in sorted(arguments, key=lambda buffer: -buffer.end):
            if buffer.memory not in first_lines:
                first_lines[buffer.memory], total = total, total + -(-buffer.end // LINE)
        places = [(view.buffer.space, first_lines.get(view.buffer.memory, 0) * LINE) for view in stream.views]
        bits = min(total.bit_length(), MOST_LINE_BITS)
        capacity = int((self.chip.l2_mib << 20) // LINE * self.struct["gm_l2_usable"])
        lines = recycling.zeros(1 << bits, state.L2_LINE)
        resident = [
            first_lines[buffer.memory] + np.arange(max(buffer.start // LINE, last - min(capacity, len(lines))), last)
            for buffer in arguments
            if buffer.label in conditions.in_l2 and (last := -(-buffer.end // LINE))
        ]
        self._set(
            places=np.array(places, state.PLACE),
            lines=lines,
            line_bits=bits,
            rings=self._rings(capacity, lines, np.concatenate([np.zeros(0, np.int64), *resident])),
            dirty_percent=round(conditions.dirty_l2 * 100),
        )

    def _rings(self, capacity: int, lines: np.ndarray, resident: np.ndarray) -> np.ndarray:
        """Addresses load the sets of a cache unevenly, so some overflow early. Parts of unequal size stand for that."""
        rings, parts = np.zeros(RINGS, state.RING), ring_of(resident % len(lines))
        for part, share in enumerate(1 + np.linspace(-1, 1, RINGS) * min(float(self.struct["gm_l2_spread"]), 1)):
            places = np.zeros(max(min(int(capacity * share / RINGS), len(lines)), 1), np.int32)
            numbers = resident[parts == part][-len(places) :]
            slots, kept = np.unique(numbers % len(lines), return_index=True)
            lines["state"][slots], lines["tag"][slots] = Line.PRESENT | Line.WHOLE, numbers[kept] // len(lines) & 255
            places[len(places) - len(slots) :] = slots + 1  # the hand reaches them last
            self._arrays.append(places)
            rings[part] = places.ctypes.data, len(places), 0
        return rings
