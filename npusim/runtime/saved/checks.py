"""What a live launch has by construction, and a file must be shown to have before any of it touches memory.

The replay loop then validates each record's own fields and bounds, as it does for a kernel's.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from npusim.chips import Chip
from npusim.isa import records
from npusim.isa.machine import CACHE_LINE, ROUTES, SPACES, Space, Type
from npusim.isa.records import OPERANDS, Op, Step
from npusim.isa.traits import IS_ROUTED, IS_SCALAR, OPCODES
from npusim.runtime.arguments import LARGEST, MOST_BLOCKS, element_type
from npusim.runtime.memory import capacities
from npusim.runtime.saved.manifest import Manifest, require

MOST_ON_CHIP = 1 << 30  # bytes, over all the cores that have started and not finished
CORE_BYTES = 1 << 16  # what a core takes besides its memories


def check(manifest: Manifest, arrays: Mapping[str, np.ndarray], stream: np.ndarray, chip: Chip) -> None:
    """Raise InputError unless the tables and records agree with each other."""
    per_block = manifest.cubes_per_block, manifest.vectors_per_block
    require(per_block in ((0, 1), (0, 2), (1, 0), (1, 1), (1, 2)), f"no block has {per_block} cube and vector cores")
    require(1 <= manifest.blocks <= MOST_BLOCKS, f"a launch has 1 to {MOST_BLOCKS:,} blocks")
    require(len(manifest.memories) == manifest.blocks * sum(per_block), "its cores do not match its blocks")
    require(len(manifest.sites) >= 2, "it lacks the kernel's site")
    _gm(manifest, arrays)
    _tables(manifest)
    _lives(manifest, stream, chip)
    _references(manifest, stream)
    _operands(manifest, stream)


def _within(numbers: Iterable[int] | np.ndarray, first: int, end: int, what: str) -> None:
    numbers = numbers if isinstance(numbers, np.ndarray) else np.fromiter(numbers, np.int64)
    require(((first <= numbers) & (numbers < end)).all(), f"it names {what} that it does not have")


def _gm(manifest: Manifest, arrays: Mapping[str, np.ndarray]) -> None:
    for number, (size, stored, _) in enumerate(manifest.allocations):
        require(0 <= size <= LARGEST and stored == (f"values/{number}" in arrays), f"allocation {number} is not whole")
        for name in arrays.keys() & {f"values/{number}", f"undefined/{number}"}:
            require(arrays[name].dtype == np.uint8 and arrays[name].shape == (size,), f"{name} is not {size:,} bytes")
    _within((argument.allocation for argument in manifest.arguments), 0, len(manifest.allocations), "an allocation")
    for argument in manifest.arguments:
        element_type(dtype := np.dtype(argument.dtype), argument.name)
        size, stored, _ = manifest.allocations[argument.allocation]
        most = size if stored and argument.role == "output" else LARGEST
        fits = min(argument.shape, default=0) >= 0 and math.prod(argument.shape) * dtype.itemsize <= most
        if stored and all(argument.shape):
            reaches = [(count - 1) * step for count, step in zip(argument.shape, argument.strides, strict=True)]
            low, high = (argument.start + sum(side(reach, 0) for reach in reaches) for side in (min, max))
            fits &= 0 <= low and high + dtype.itemsize <= size
        require(fits, f"`{argument.name}` does not fit its allocation")


def _tables(manifest: Manifest) -> None:
    buffers, views, sites = manifest.buffers, manifest.views, len(manifest.sites)
    spaces = {buffer.space for buffer in buffers}.union(*manifest.memories)
    require(spaces <= Space.__members__.keys(), "it names a memory that this npusim does not know")
    require({view.dtype for view in views} <= Type.__members__.keys(), "it names a type that this npusim does not know")
    _within([buffer.site for buffer in buffers] + [view.site for view in views], -1, sites, "a site")
    _within((site for fault in manifest.faults for site in fault.sites), 0, sites, "a site")
    _within((view.buffer for view in views), 1, len(buffers) + 1, "a buffer")
    _within((b.allocation for b in buffers if b.space == "GM"), 0, len(manifest.allocations), "an allocation")
    for buffer in buffers:
        if buffer.space == "GM":
            placed = 0 <= buffer.start <= buffer.end <= manifest.allocations[buffer.allocation].size
        else:
            placed = buffer.allocation == -1 and buffer.start <= buffer.end
        require(placed, "a buffer lies outside its memory")
    require(all(view.extent is None or len(view.extent) == 2 for view in views), "a view's extent is no range")
    for fault in manifest.faults:
        require(fault.times > 0 and len(fault.notes) == len(fault.sites), f"the fault {fault.rule!r:.60} is not whole")


def _lives(manifest: Manifest, stream: np.ndarray, chip: Chip) -> None:
    """Each core starts once, and its records and events lie between its start and its finish."""
    never = len(stream) + 1
    starts, ends = np.full((2, len(manifest.memories)), never)
    capacity = capacities(chip)
    sizes = [CORE_BYTES + sum(capacity.get(Space[name], 0) for name in names) for names in manifest.memories]
    ran = held = 0
    for event in manifest.events:
        require(ran <= event.ran <= len(stream), "its events are out of order")
        ran, core = event.ran, event.subject
        if event.what == "fault":
            require(0 <= event.subject < len(manifest.faults), "it names a fault that it does not have")
            continue
        require(0 <= core < len(starts) and 0 <= event.buffer <= len(manifest.buffers), "an event is not whole")
        in_turn = (starts[core] == never) == (event.what == "start") and ends[core] == never
        require(in_turn, f"core {core} is not running at one of its events")
        if event.what == "start":
            starts[core], held = ran, held + sizes[core]
            require(held <= MOST_ON_CHIP, f"its running cores hold more than {MOST_ON_CHIP:,} B at once")
        elif event.what == "finish":
            ends[core], held = ran, held - sizes[core]
    cores, numbers = stream["core"], np.arange(len(stream))
    _within(cores, 0, len(starts), "a core")
    require(((starts[cores] <= numbers) & (numbers < ends[cores])).all(), "a record's core is not running")
    if manifest.finished:
        last = cores[(stream["op"] == Op.MARK) & (stream.view(records.FLAG.dtype)["step"] == Step.END)]
        require(
            (ends < never).all() and len(np.unique(last)) == len(ends), "it says that it finished, but a core did not"
        )


def _of_form(stream: np.ndarray, form: records.Form) -> np.ndarray:
    return np.isin(stream["op"], [op for op, row in OPCODES.items() if row.form is form])


def _references(manifest: Manifest, stream: np.ndarray) -> None:
    _within(stream["site"], 0, len(manifest.sites), "a site")
    for name in OPERANDS:
        _within(stream[f"{name}_view"], 0, len(manifest.views) + 1, "a view")
    flags, chosen = stream.view(records.FLAG.dtype), _of_form(stream, records.FLAG)
    _within(flags["buffer_view"][chosen], 0, len(manifest.views) + 1, "a view")
    _within(flags["step"][chosen], 0, len(Step), "a step")
    _within(stream.view(records.CROSS.dtype)["slot"][_of_form(stream, records.CROSS)], 0, len(stream), "a signal")
    for form in (records.VECTOR, records.SCALAR):
        users = np.flatnonzero(_of_form(stream, form))
        origins = stream.view(form.dtype)["origin"][users]
        require(((0 <= origins) & (origins <= users + 1)).all(), "an undefined scalar comes from a later record")
        require((stream["op"][origins[origins > 0] - 1] == Op.SCALAR_READ).all(), "an undefined scalar was never read")


def _operands(manifest: Manifest, stream: np.ndarray) -> None:
    """Each operand is in a memory that its instruction can have, and each cached line inside its buffer."""
    owners = [manifest.buffers[view.buffer - 1] for view in manifest.views]
    spaces, starts, ends = np.array([(SPACES, 0, 0), *((Space[b.space], b.start, b.end) for b in owners)]).T
    dst, src, src1, aux = (spaces[stream[f"{name}_view"]] for name in OPERANDS)
    routes = np.zeros((SPACES + 1, SPACES + 1), bool)  # SPACES stands for an absent operand
    routes[tuple(zip(*ROUTES, strict=True))] = routes[SPACES, Space.GM + 1 :] = True
    op = stream["op"]
    legal = ~IS_ROUTED[op] | routes[src, dst]
    legal &= (op != Op.MMAD) | ((dst == Space.L0C) & (src == Space.L0A) & (src1 == Space.L0B))
    legal &= ~np.isin(op, (Op.LOAD_TRANSPOSED, Op.LOAD_WINDOW)) | ((src != Space.GM) & (dst != Space.GM))
    legal &= (op != Op.ND2NZ) | (dst != Space.GM)
    legal &= (op != Op.FIXPIPE) | ((src == Space.L0C) & (aux != Space.GM))
    require(legal.all(), "a record has an operand in a memory that it cannot reach")
    scalars = stream.view(records.SCALAR.dtype)
    cached = IS_SCALAR[op] & (scalars["line_length"] > 0)
    view = np.where(op == Op.SCALAR_READ, stream["src_view"], stream["dst_view"])[cached]
    line, length = scalars["line"][cached], scalars["line_length"][cached]
    inside = (spaces[view] == Space.GM) & (starts[view] <= line) & (line <= ends[view] - length)
    require((inside & (line % CACHE_LINE + length <= CACHE_LINE)).all(), "a cached line lies outside its buffer")
