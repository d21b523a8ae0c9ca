"""How the vector cores of a mixed kernel have their cube core work for them.

On the device they post messages in the workspace, and the cube core does nothing but serve them. Here a message is a
counter, and the vector core's own call issues the cube core's instructions, so that they carry the author's line.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.lowering import copies
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core, Return
from npusim.lowering.counters import SOFTWARE
from npusim.lowering.dtypes import uint8
from npusim.lowering.library.matrices import Matrix
from npusim.lowering.library.pipeline import Pipeline
from npusim.lowering.params import DataCopyExtParams, DataCopyPadExtParams
from npusim.lowering.tensors import Tensor, size_of

GREETING = 15  # the flag that starts and ends the service
SYSTEM_WORKSPACE = 16 << 20


class Link:
    """A cube core that works for itself."""

    def __init__(self, core: Core) -> None:
        self.core = self.cube = core

    @contextmanager
    def request(self, *, fair: bool = True) -> Iterator[Pipeline]:
        """What is called inside runs on the cube core. Unless `fair`, no other request comes before it."""
        if Pipeline not in self.cube.library:
            self.cube.library[Pipeline] = Pipeline(self.cube)
        yield self.cube.library[Pipeline]

    def reply(self) -> None:
        """Inside a request: report once all that it has stored so far is in GM."""

    def wait(self, leaving: int = 0) -> None:
        """Wait for all replies but the last `leaving`."""

    def mirror(self, tensor: Tensor) -> Tensor:
        self.core.fatal("argument.matmul-memory", tensor=tensor, space=tensor.space)


class Client(Link):
    """A vector core, whose cube core works for it."""

    def __init__(self, core: Core, workspace: Tensor) -> None:
        self.core, self.counters, self.workspace = core, core.counters, reinterpret(core, workspace, uint8, named=False)
        self._room = workspace.view.buffer.end - workspace.address
        if self._room < SYSTEM_WORKSPACE:
            core.error("global-overrun.matmul-workspace", tensor=workspace.view, size=self._room)
        vectors, cubes = self.counters.parties(core, 2)
        self.counters.wait(core, GREETING)
        self.cube, self._flag, self._owed = core.cores.running[cubes[0]], vectors.index(core.id), 0
        core.at_exit += [self.wait, lambda: self.counters.set(core, Pipe.MTE3, GREETING, vectors, cubes)]

    @contextmanager
    def request(self, *, fair: bool = True) -> Iterator[Pipeline]:
        core, cube = self.core, self.cube
        if fair:
            core.launch.scheduler.pause()
        self.counters.set(core, Pipe.MTE3, SOFTWARE, (core.id,), (cube.id,))
        cube.site = core.site
        self.counters.wait(cube, SOFTWARE)
        with super().request() as pipeline:
            yield pipeline

    def reply(self) -> None:
        self.counters.set(self.cube, Pipe.FIX, self._flag, (self.cube.id,), (self.core.id,))
        self._owed += 1

    def wait(self, leaving: int = 0) -> None:
        while self._owed > leaving:
            self.counters.wait(self.core, self._flag)
            self._owed -= 1

    def mirror(self, tensor: Tensor) -> Tensor:
        """The workspace has an image of each UB, through which tensors there come and go."""
        if tensor.space != Space.UB:
            return super().mirror(tensor)
        start = self.core.name.number * self.core.chip.memory["UB"]
        if start + tensor.end > self._room:
            self.core.fatal("global-overrun.matmul-image", size=self._room, tensor=tensor)
        return reinterpret(self.core, self.workspace[start + tensor.address :], tensor.dtype, named=False)


def serve(cube: Core) -> None:
    """The cube core never comes back from this."""
    counters = cube.counters
    counters.set(cube, Pipe.FIX, GREETING, *counters.parties(cube, 2))
    counters.wait(cube, GREETING)
    raise Return


def send(link: Link, tensor: Tensor) -> Tensor:
    """Copy a tensor in UB to its image in the workspace."""
    image = link.mirror(tensor)
    link.core.flags.order(Pipe.V, Pipe.MTE3)
    link.core.flags.barrier(Pipe.MTE3)
    copies.copy_pad(link.core, image, tensor, DataCopyExtParams(1, size_of(tensor) * tensor.dtype.sizeof()))
    return image


def receive(link: Link, tensor: Tensor, image: Matrix, rows: int, columns: int, wait: bool = True) -> None:
    """The rows keep their pitch."""
    size = tensor.dtype.sizeof()
    gap = (image.pitch - columns) * size
    params = DataCopyExtParams(rows, columns * size, gap, gap // BLOCK)
    copies.copy_pad(link.core, tensor, image.tensor, params, DataCopyPadExtParams(tensor.dtype))
    link.core.flags.order(Pipe.MTE2, Pipe.MTE3)  # the next request may overwrite the image
    if wait:
        link.core.flags.order(Pipe.MTE2, Pipe.V)
