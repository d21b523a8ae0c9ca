"""Replays a saved stream, with no kernel at hand."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from npusim import chips
from npusim.check.faults import Fault, Mention, from_json
from npusim.errors import InputError
from npusim.isa import records
from npusim.isa.machine import SPACES, Space, Type
from npusim.isa.records import Op
from npusim.isa.stream import Buffer, Stream
from npusim.messages.collector import known_kinds
from npusim.messages.findings import KernelError
from npusim.messages.spelling import languages
from npusim.messages.writer import Words
from npusim.runtime.allocation import Allocation
from npusim.runtime.arguments import Argument
from npusim.runtime.device import ONE_AT_A_TIME, Device, current_device
from npusim.runtime.faults import Effect
from npusim.runtime.launch import Grid, Launch
from npusim.runtime.memory import capacities
from npusim.runtime.run import Run
from npusim.runtime.saved import checks, coding, files
from npusim.runtime.saved.manifest import Event, Manifest, SavedArgument, require
from npusim.runtime.sites import FixedSite


@dataclass(eq=False)
class Replay(Run):
    """The Run of a saved stream."""

    tensors: dict[str, np.ndarray] = field(default_factory=dict, repr=False, kw_only=True)
    """The arguments by name, as the launch left them. Placeholders are left out."""


def run_stream(path: str | os.PathLike[str], chip: str | os.PathLike[str] | None = None) -> Replay:
    """Run a file that `Device(streams=FOLDER)` saved, to the same values, findings and time.

    chip: time it with this chip's figures. Values and findings stay those of the chip that it was saved on.

    Like a launch, it counts on the current Device, and raises KernelError after an error unless that keeps going.
    """
    outer, other = current_device(), None if chip is None else chips.load(chip)
    with ONE_AT_A_TIME, _refusing(path):
        manifest, arrays = files.read(path)
        device, stream = _device(manifest, outer), coding.decode(arrays, manifest.names)
        checks.check(manifest, arrays, stream, device.chip)
        if other:
            _check_fit(manifest, stream, device.chip, other)
        player = _Player(manifest, arrays, stream, device)
        run = player.run()
    tensors = {name: tensor.array for name, tensor in player.launch.tensors.items() if tensor.array is not None}
    run.chip = other or run.chip
    replay = Replay(**vars(run), tensors=tensors)
    outer._keep(replay)
    if replay.errors and not outer.keep_going:
        raise KernelError(replay.findings)
    return replay


@contextmanager
def _refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    """The archive's readers, and the engine when no routine fits a record, have errors of many kinds."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot replay {path}: {error}") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise InputError(f"cannot replay {path}: it is damaged ({cause:.200})") from error


def _device(manifest: Manifest, outer: Device) -> Device:
    """What was not checked or computed when it was saved cannot be now, and it stops where it stopped then."""
    device = Device(
        check=manifest.check and outer.check,
        timing=outer.timing,
        values=manifest.values and outer.values,
        keep_going=manifest.keep_going,
        ignore=outer.ignore | known_kinds(manifest.ignore),
    )
    device.chip = chips.of_figures(manifest.chip, manifest.figures, "its chip")
    return device


def _check_fit(manifest: Manifest, stream: np.ndarray, own: chips.Chip, other: chips.Chip) -> None:
    """A time on a chip that could not run the launch would mean nothing."""
    had, has = capacities(own), capacities(other)
    for buffer in manifest.buffers:
        if (space := Space[buffer.space]) != Space.GM and min(buffer.end, had[space]) > (size := has[space]):
            raise InputError(f"it uses {buffer.end:,} B of {buffer.space}, and {other.name} has {size:,} B")
    needs = (manifest.cubes_per_block, other.cube_cores), (manifest.vectors_per_block, other.vector_cores)
    most = min(have // need for need, have in needs if need)
    crossing, cross = np.isin(stream["op"], (Op.CROSS_SET, Op.CROSS_WAIT)), stream.view(records.CROSS.dtype)
    signals, blocks = cross["signal"][crossing], cross["core"][crossing] // sum(need for need, _ in needs)
    if manifest.blocks > most and np.unique([signals, blocks], axis=1).shape[1] > len(np.unique(signals)):
        raise InputError(f"its {manifest.blocks} blocks wait for each other, and {other.name} runs {most} at once")


class _Player:
    """Stands in for a front end and the lowering."""

    def __init__(
        self, manifest: Manifest, arrays: Mapping[str, np.ndarray], issued: np.ndarray, device: Device
    ) -> None:
        self.manifest, self.issued = manifest, issued.view(np.uint8)
        require(manifest.language in languages(), f"this npusim knows no language {manifest.language!r:.40}")
        cores = manifest.blocks, manifest.cubes_per_block, manifest.vectors_per_block
        grid = Grid(*cores, manifest.hardware_sync, manifest.auto_sync)
        stream = Stream(grid.names(), manifest.language)
        for site in manifest.sites:
            stream.add_site(FixedSite(*site))
        allocations = [_allocation(arrays, n, saved.writable) for n, saved in enumerate(manifest.allocations)]
        tensors = {saved.name: _argument(saved, allocations[saved.allocation]) for saved in manifest.arguments}
        self.launch = Launch(device, manifest.kernel, grid, stream, tensors)
        self.launch.exception = manifest.exception
        self.launch.findings.ignored |= known_kinds(manifest.unchecked)
        self._add_tables(allocations)

    def _add_tables(self, allocations: list[Allocation | None]) -> None:
        """The launch has made the entries of its arguments itself, and must have made them alike."""
        manifest, launch, memories = self.manifest, self.launch, self.launch.memories
        stream, first_row = launch.stream, len(launch.stream.cores) * SPACES
        sites = [*stream.sites, None]  # -1 is none
        with launch.executor.changing_memories():
            for allocation in allocations[len({view.buffer.memory for view in launch.arguments.values()}) :]:
                require(allocation, "an allocation has no bytes")
                assert allocation
                memories.add_allocation(allocation)
        for number, saved in enumerate(manifest.buffers, 1):
            row = -1 if saved.allocation < 0 else first_row + saved.allocation
            fields = Space[saved.space], saved.start, saved.end, sites[saved.site], saved.label, row
            if number == len(stream.buffers):
                stream.buffers.append(Buffer(number, *fields, saved.queued, saved.generation, saved.position))
            made = stream.buffers[number]
            placed = (made.space, made.start, made.memory) == (Space[saved.space], saved.start, row)
            placed &= row < 0 or saved.end <= min(made.end, memories.table[row]["high"])
            require(placed, f"buffer {number} does not match its allocation")
        for number, (buffer, start, dtype, site, extent, by_pointer) in enumerate(manifest.views, 1):
            view = memories.view(stream.buffers[buffer], start, Type[dtype], sites[site], by_pointer)
            require(view.id == number, f"view {number} does not match its buffer")
            view.extent = (extent[0], extent[1]) if extent else None

    def run(self) -> Run:
        """The whole launch."""
        finished = False
        try:
            finished = self.launch.attempt(self._play) and self.manifest.finished
        finally:
            run = self.launch.conclude(finished)
        return run

    def _play(self) -> None:
        executor = self.launch.executor
        for event in self.manifest.events:
            executor.run(self.issued[executor.issued * records.SIZE : event.ran * records.SIZE].data)
            self._apply(event)
        executor.run(self.issued[executor.issued * records.SIZE :].data)

    def _apply(self, event: Event) -> None:
        launch, core = self.launch, event.subject
        match event.what:
            case "start":
                launch.start_core(core)
                for name in self.manifest.memories[core]:
                    launch.memories.open(core, Space[name])
            case "reserve":
                launch.reserve(core, launch.stream.buffers[event.buffer], event.since)
            case "release":
                launch.release_buffers(core)
            case "finish":
                launch.finish_core(core)
            case "fault":
                saved = self.manifest.faults[event.subject]
                fault = Fault(
                    saved.rule, from_json(saved.fields), [*map(Mention, saved.sites)], saved.variety, saved.severity
                )
                known_kinds(fault.kind)
                words = Words(saved.message, saved.fix, saved.notes)
                launch.reporter.report(fault, Effect[saved.effect], saved.core, saved.position, saved.times, words)


def _allocation(arrays: Mapping[str, np.ndarray], number: int, writable: bool) -> Allocation | None:
    if (values := arrays.get(f"values/{number}")) is None:
        return None
    values.flags.writeable = writable
    allocation = Allocation(values)
    if (shadow := arrays.get(f"undefined/{number}")) is not None:
        allocation.undefine(values, shadow[:, None])
    return allocation


def _argument(saved: SavedArgument, allocation: Allocation | None) -> Argument:
    shape, dtype = tuple(saved.shape), np.dtype(saved.dtype)
    array = allocation.array(dtype, shape, tuple(saved.strides), saved.start) if allocation else None
    return Argument(shape, dtype, array, saved.role)
