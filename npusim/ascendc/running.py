"""What the cores of one launch share: the arguments, where GM lies, and the sites."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from npusim.ascendc import addresses
from npusim.ascendc.images import Entry, Parameter
from npusim.ascendc.lines import ChainSite
from npusim.ascendc.setups import Outcome, Setup
from npusim.ascendc.states import Numbering
from npusim.isa.stream import Buffer, Site, Stream
from npusim.runtime import current_device
from npusim.runtime.allocation import Allocation
from npusim.runtime.arguments import Argument, as_argument, names_workspace
from npusim.runtime.launch import Grid, Launch
from npusim.runtime.sites import FixedSite

MOST_EFFECTS = 1 << 17  # calls that are remembered in one launch
Passed = bytes | Argument | list[Argument]
"""The bytes of a parameter; or for a pointer, a tensor or a list of them."""
Entries = Mapping[bool, Entry]
"""One kernel in each build that has it. True is the cube's."""


def _whole(allocation: Allocation, parameter: Parameter) -> Argument:
    """With the elements that the parameter points to, if they are floats that fill it."""
    is_float = parameter.is_pointer and parameter.element in ("float16", "bfloat16", "float32")
    dtype = np.dtype(parameter.element if is_float else np.uint8)
    dtype = np.dtype(np.uint8) if allocation.size % dtype.itemsize else dtype
    array = allocation.array(dtype, (allocation.size // dtype.itemsize,), (dtype.itemsize,), 0)
    return Argument(array.shape, dtype, array, "workspace" if names_workspace(parameter.name) else "allocation")


def _described(tensors: list[Argument], pointers: list[int]) -> Argument:
    """A list as include/npusim/tensor_lists.h reads it."""
    heads = [(each.ndim | (i or len(tensors)) << 32, *(each.shape or [0xFFFFFFFF])) for i, each in enumerate(tensors)]
    words = [word for head in heads for word in head]
    return as_argument(np.array([8 * (1 + len(words)), *words, *pointers], np.uint64))


class Running:
    """A launch of a C++ kernel."""

    def __init__(self, entries: Entries, grid: Grid, arguments: Sequence[Passed], site: Site | None) -> None:
        entry = next(iter(entries.values()))
        self.entries, self.runtime = entries, entry.image.runtime
        self.numbering, self._remembered = Numbering(), 0
        self.setups: dict[Hashable, Setup] = {}
        self.endings: dict[Hashable, Outcome] = {}
        self.tiling_key: int | None = None
        self.read_from: set[int] = set()
        """The allocations of which the runtime answers reads."""
        self.origins: dict[Buffer, int] = {}
        """For a buffer in GM, the pointer that its address 0 has."""
        self._buffers: dict[addresses.Region, Buffer | None] = {}
        self._sites: dict[bytes, int] = {}
        self._regions: dict[str, addresses.Region] = {}
        self.tensors: dict[str, Argument] = {}
        """By parameter. A pointer of the program's stands for its whole allocation."""
        words = [self._pass(*pair) for pair in zip(entry.parameters, arguments, strict=True)]
        alignment = self.runtime.npusim_argument_alignment()
        self.arguments = b"".join(word + bytes(-len(word) % alignment) for word in words)
        stream = self._stream = Stream(grid.names(), "ascendc")
        stream.add_site(FixedSite())
        stream.add_site(FixedSite([entry.image.location(entry.file, entry.line)]))
        self.launch = Launch(current_device(), entry.name, grid, stream, self.tensors, self.adopt(site) if site else 1)
        for name, region in self._regions.items():
            self._bind(region, self.launch.arguments[name].buffer)

    def _place(self, name: str, tensor: Argument) -> int:
        self.tensors[name], self._regions[name] = tensor, addresses.reserve(tensor.nbytes)
        return self._regions[name].start

    def _pass(self, parameter: Parameter, given: Passed) -> bytes:
        name = parameter.name
        if isinstance(given, list):
            given = _described(given, [self._place(f"{name}[{i}]", tensor) for i, tensor in enumerate(given)])
        if isinstance(given, Argument):
            return self._place(name, given).to_bytes(8, "little")
        region = addresses.region_at(int.from_bytes(given, "little")) if len(given) == 8 else None
        if region and region.allocation and region not in self._regions.values():
            self.tensors[name], self._regions[name] = _whole(region.allocation, parameter), region
        return given

    def _bind(self, region: addresses.Region, buffer: Buffer) -> None:
        self._buffers[region], self.origins[buffer] = buffer, region.start - buffer.start

    def may_remember(self) -> bool:
        """Whether there is room for one more call, which then counts."""
        self._remembered += 1
        return self._remembered <= MOST_EFFECTS

    def drop_stale_reads(self) -> None:
        """Call this before any C++ runs on."""
        if self.read_from and not self.read_from <= self.launch.memories.unwritten.keys():
            self.read_from.clear()
            self.runtime.npusim_forget_reads()

    def close(self) -> None:
        """The launch has ended."""
        self.runtime.npusim_forget()
        self.runtime.npusim_forget_reads()
        self.runtime.npusim_forget_reports()
        self.runtime.npusim_remove_pages()
        for region in self._regions.values():
            if region.allocation is None:
                addresses.release(region)

    def buffer_at(self, pointer: int) -> Buffer | None:
        """The argument or the allocation that a pointer points into or near, unless it has been freed."""
        if (region := addresses.region_at(pointer)) is None:
            return None
        if region not in self._buffers and region.allocation:
            if found := self.launch.binding.at(region.allocation.address):
                self._bind(region, found[0].buffer)
        return self._buffers.get(region)

    def site_of(self, chain: bytes) -> int:
        """The number of the call that these return addresses lead to."""
        if (number := self._sites.get(chain)) is None:
            number = self._sites[chain] = self._stream.add_site(ChainSite((*memoryview(chain).cast("Q"),)))
        return number

    def adopt(self, site: Site) -> int:
        """A number in this launch for a line of the host's."""
        return self._stream.add_site(
            ChainSite(site.chain) if isinstance(site, ChainSite) else FixedSite(site.locations)
        )
