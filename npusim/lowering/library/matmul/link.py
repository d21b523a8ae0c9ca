"""How a Matmul object reaches the cube core.

In a mixed kernel the vector cores post messages in the workspace, and the cube core does nothing but serve them. Here a
message is a counter, and the vector core's own call issues the cube core's instructions, so that they carry the
author's line.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.lowering import copies
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.counters import SOFTWARE
from npusim.lowering.dtypes import uint8
from npusim.lowering.library.matmul.matrices import Matrix
from npusim.lowering.library.matmul.pipeline import Pipeline
from npusim.lowering.params import DataCopyExtParams, DataCopyPadExtParams
from npusim.lowering.tensors import Tensor, size_of, tensor_of
from npusim.lowering.workspace import SYSTEM_WORKSPACE

GREETING = 15  # the flag that starts and ends the service
READY = 9  # by which the vector cores start a product that is not theirs alone


class Link:
    """A cube core that works for itself."""

    computes = True
    """False on a vector core whose calls only keep it in step with another core's."""
    by_message = False

    def __init__(self, core: Core) -> None:
        self.core = self.cube = core

    @contextmanager
    def request(self, *, fair: bool = True) -> Iterator[Pipeline]:
        """What is called inside runs on the cube core. If `fair`, the other vector core may come first."""
        yield Pipeline.of(self.cube)

    def join(self) -> None:
        """Before the request for a whole product."""

    def reply(self) -> None:
        """Inside a request: report once all that it has stored so far is in GM."""

    def wait(self, leaving: int | None = None) -> None:
        """Wait for a reply, or for all but the last `leaving`."""

    def hold(self, on: bool) -> None:
        """Keep the cube core for this one, while a tile waits in L0C."""

    def mirror(self, tensor: Tensor) -> Tensor:
        """Where the cube core finds a tensor on the chip."""
        if tensor.space is Space.UB:
            self.core.fatal("argument.matmul-memory", tensor=tensor, space=tensor.space)
        return tensor


class Absent(Link):
    """A vector core that calls an object made for the cube core. The vendor compiles that to nothing."""

    computes = False

    def join(self) -> None:
        self.core.has(Pipe.M, Space.L0C)

    def mirror(self, tensor: Tensor) -> Tensor:
        return tensor


class Paired(Link):
    """Both kinds of core run the kernel, and meet at each product: the vendor's MixDualMaster."""

    def __init__(self, core: Core, flag: int) -> None:
        super().__init__(core)
        self.computes, self._flag, self._parties = core.cube, flag, core.counters.parties(core, 2)

    def join(self) -> None:
        if self.core.cube:
            self.core.counters.wait(self.core, READY)
        else:
            self.core.counters.set(self.core, Pipe.MTE3, READY, *self._parties)

    def reply(self) -> None:
        if self.core.cube:
            self.core.counters.set(self.core, Pipe.FIX, self._flag, *self._parties)

    def wait(self, leaving: int | None = None) -> None:
        if not self.core.cube:
            self.core.counters.wait(self.core, self._flag)


class Service:
    """What the objects of one vector core share: its cube core, and the workspace."""

    def __init__(self, core: Core, workspace: Tensor) -> None:
        self.core, self.workspace = core, reinterpret(core, workspace, uint8, named=False)
        self.room = workspace.view.buffer.end - workspace.address
        if self.room < SYSTEM_WORKSPACE:
            core.error("global-overrun.matmul-workspace", tensor=workspace.view, size=self.room)
        self.vectors, cubes = core.counters.parties(core, 2)
        core.counters.wait(core, GREETING)
        self.cube = core.cores.greeters[cubes[0]]
        self.clients: list[Client] = []
        core.deputy = self.copy

    def leave(self) -> None:
        """Once both vector cores have, the cube core goes on."""
        self.core.deputy = None
        self.hold(False)
        for client in self.clients:
            client.wait(0)
        self.core.counters.set(self.core, Pipe.MTE3, GREETING, self.vectors, (self.cube.id,))

    def hold(self, on: bool) -> None:
        """As Link.hold."""
        if on:
            self.cube.library[Service] = self
        elif self.cube.library.get(Service) is self:
            del self.cube.library[Service]

    def post(self, fair: bool) -> None:
        """The cube core takes up a message of this core's."""
        core, cube = self.core, self.cube
        if fair:
            core.launch.scheduler.pause()
        while cube.library.get(Service, self) is not self or Serving not in cube.library:
            core.counters.spin(core)
        core.counters.set(core, Pipe.MTE3, SOFTWARE, (core.id,), (cube.id,))
        cube.site = core.site
        core.counters.wait(cube, SOFTWARE)

    def image(self, tensor: Tensor) -> Tensor:
        """The end of the system workspace has an image of each UB, through which tensors there come and go."""
        size = self.core.chip.memory["UB"]
        start = min(self.room, SYSTEM_WORKSPACE) - (1 + self.core.name.number % self.core.chip.vector_cores) * size
        if start < 0:
            self.core.fatal("global-overrun.matmul-image", size=self.room, tensor=tensor)
        return reinterpret(self.core, self.workspace[start + tensor.address :], tensor.dtype, named=False)

    def send(self, tensor: Tensor) -> Tensor:
        """Copy a tensor in UB to its image."""
        core, image = self.core, self.image(tensor)
        core.flags.order(Pipe.V, Pipe.MTE3)
        core.flags.barrier(Pipe.MTE3)
        dst, src = (reinterpret(core, x, uint8, named=False) if x.dtype.bitwidth < 8 else x for x in (image, tensor))
        copies.copy_pad(core, dst, src, DataCopyExtParams(1, size_of(tensor) * tensor.dtype.bitwidth // 8))
        return image

    def copy(self, lower: Callable[..., None], dst: Tensor, src: Tensor, how: object) -> None:
        """A vector core's copy into L1 is a message too."""
        self.core.impurities += 1
        src = self.send(src) if src.space is Space.UB else src
        self.post(fair=False)
        self.cube.flags.order(Pipe.MTE1, Pipe.MTE2)
        lower(self.cube, self.in_l1(dst), src, how)
        self.cube.flags.order(Pipe.MTE2, Pipe.MTE1)

    def in_l1(self, tensor: Tensor) -> Tensor:
        """A vector core lays out its part of L1, but the bytes are the cube core's."""
        cube, buffer, site = self.cube, tensor.view.buffer, self.cube.site
        cube.site = buffer.site_id
        held = cube.reserve(Space.L1, buffer.start, buffer.end, buffer.position, buffer.label)
        cube.site = site
        moved = tensor_of(cube.view(held, buffer.start, tensor.dtype, named=False), tensor.end)
        moved.address = tensor.address
        return moved


class Client(Link):
    """An object on a vector core, whose cube core works for it. `together`, the first vector core speaks for both."""

    by_message = True

    def __init__(self, service: Service, together: bool) -> None:
        self.core, self.cube, self.service, self._owed = service.core, service.cube, service, 0
        place, self._together = service.vectors.index(self.core.id), together
        self._flag = 2 * len(service.clients) + place * (not together)
        self._receivers = service.vectors if together else (self.core.id,)
        self.computes = not (together and place)
        service.clients.append(self)

    @contextmanager
    def request(self, *, fair: bool = True) -> Iterator[Pipeline]:
        self.service.post(fair)
        yield Pipeline.of(self.cube)

    def join(self) -> None:
        core, cube, counters = self.core, self.cube, self.core.counters
        if self._together:
            counters.set(core, Pipe.MTE3, READY, self.service.vectors, (cube.id,))
        if self._together and self.computes:
            while not counters.raised[cube.id, READY]:
                counters.spin(core)
            cube.site = core.site
            counters.wait(cube, READY)

    def reply(self) -> None:
        if self.computes:
            self.core.counters.set(self.cube, Pipe.FIX, self._flag, (self.cube.id,), self._receivers)
        self._owed += 1

    def wait(self, leaving: int | None = None) -> None:
        if leaving is None and not self._owed:
            self.core.fatal("cross-core-sync.matmul-no-reply")
        for _ in range(1 if leaving is None else self._owed - leaving):
            self.core.counters.wait(self.core, self._flag)
            self._owed -= 1

    def hold(self, on: bool) -> None:
        self.service.hold(on)

    def mirror(self, tensor: Tensor) -> Tensor:
        return self.service.image(tensor) if tensor.space is Space.UB else self.service.in_l1(tensor)


class Serving:
    """Marks a cube core that takes messages."""


class Greeted:
    """Marks a cube core that has told its vector cores to start, before it serves."""


def _greet(cube: Core) -> None:
    cube.cores.greeters[cube.id] = cube
    cube.counters.set(cube, Pipe.FIX, GREETING, *cube.counters.parties(cube, 2))


def greet_early(core: Core) -> None:
    """What an operator's build puts before a mixed kernel. So vector cores may register objects that no cube serves."""
    if core.cube and core.launch.grid.vectors_per_block:
        core.library[Greeted] = True
        core.counters.may_be_left.add(GREETING)
        _greet(core)


def serve(cube: Core) -> None:
    """Until both vector cores have left."""
    Pipeline.of(cube)
    cube.library[Serving] = True
    if not cube.library.pop(Greeted, False):
        _greet(cube)
    cube.counters.wait(cube, GREETING)
    del cube.library[Serving]
    Pipeline.of(cube).end()


def send(link: Link, tensor: Tensor) -> Tensor:
    """Where the cube core finds a tensor. One in UB is copied to its image in the workspace."""
    if tensor.space is Space.GM:
        return tensor[0:]
    return link.service.send(tensor) if tensor.space is Space.UB and isinstance(link, Client) else link.mirror(tensor)


def receive(link: Link, tensor: Tensor, image: Matrix, rows: int, columns: int, wait: bool = True) -> None:
    """The rows keep their pitch. One that ends inside a block is padded with zeros."""
    size = tensor.dtype.sizeof()
    gap, padding = (image.pitch - columns) * size, -columns % (BLOCK // size) * (rows > 1)
    params = DataCopyExtParams(rows, columns * size, gap, gap // BLOCK)
    padded = DataCopyPadExtParams(tensor.dtype, padding > 0, 0, padding, 0)
    copies.copy_pad(link.core, tensor, image.tensor, params, padded)
    link.core.flags.order(Pipe.MTE2, Pipe.MTE3)  # the next request may overwrite the image
    if wait:
        link.core.flags.order(Pipe.MTE2, Pipe.V)
