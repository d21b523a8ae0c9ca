"""How the vector cores of a mixed kernel have their cube core work for them.

On the device they post messages in the workspace, and the cube core does nothing but serve them. Here a message is a
counter, and the vector core's own Python issues the cube core's instructions, so that they carry the author's line.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from npusim.asc.adv.matrices import Matrix
from npusim.asc.adv.pipeline import Pipeline, retyped
from npusim.asc.compiler import Return
from npusim.asc.copies import data_copy_pad
from npusim.asc.dtypes import uint8
from npusim.asc.params import DataCopyExtParams, DataCopyPadExtParams
from npusim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor
from npusim.isa.machine import BLOCK, Pipe
from npusim.runtime.core import CURRENT, Core
from npusim.runtime.cross import SOFTWARE
from npusim.runtime.faults import Effect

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

    def mirror(self, tensor: LocalTensor) -> GlobalTensor:
        message = f"`{tensor.view.name}` is in {tensor.space.name}, but this Matmul can reach only GM"
        self.core.fatal("argument", message, "use a GlobalTensor; a mixed kernel can also use a tensor in UB")


class Client(Link):
    def __init__(self, core: Core, workspace: GlobalAddress) -> None:
        self.core, self.counters = core, core.launch.counters
        self.workspace = GlobalTensor()
        self.workspace.set_global_buffer(workspace)
        self.workspace = retyped(core, self.workspace, uint8)
        self._room = workspace.view.buffer.end - workspace.address
        if self._room < SYSTEM_WORKSPACE:
            message = f"`{workspace.view.name}` has {self._room:,} B, but the vendor's library uses up to 16 MiB of it"
            core.fault("global-overrun", message, "pass a workspace of 16 * 1024 * 1024 bytes", effect=Effect.NONE)
        vectors, cubes = self.counters.parties(core, 2)
        self.counters.wait(core, GREETING)
        self.cube, self._flag, self._owed = core.launch.cores[cubes[0]], vectors.index(core.id), 0
        core.at_exit += [self.wait, lambda: self.counters.set(core, Pipe.MTE3, GREETING, vectors, cubes)]

    @contextmanager
    def request(self, *, fair: bool = True) -> Iterator[Pipeline]:
        core, cube = self.core, self.cube
        if fair:
            core.launch.scheduler.pause()
        self.counters.set(core, Pipe.MTE3, SOFTWARE, (core.id,), (cube.id,))
        cube.site, token = core.site, CURRENT.set(cube)
        try:
            self.counters.wait(cube, SOFTWARE)
            with super().request() as pipeline:
                yield pipeline
        finally:
            CURRENT.reset(token)

    def reply(self) -> None:
        self.counters.set(self.cube, Pipe.FIX, self._flag, (self.cube.id,), (self.core.id,))
        self._owed += 1

    def wait(self, leaving: int = 0) -> None:
        while self._owed > leaving:
            self.counters.wait(self.core, self._flag)
            self._owed -= 1

    def mirror(self, tensor: LocalTensor) -> GlobalTensor:
        """The workspace has an image of each UB, through which tensors there come and go."""
        if tensor.space.name != "UB":
            return super().mirror(tensor)
        start = self.core.name.number * self.core.launch.device.chip.memory["UB"]
        if start + tensor.end > self._room:
            message = f"the workspace has {self._room:,} B, too few to pass `{tensor.view.name}` through"
            self.core.fatal("global-overrun", message, "pass a workspace of 16 * 1024 * 1024 bytes")
        return retyped(self.core, self.workspace[start + tensor.address :], tensor.dtype)


def serve(cube: Core) -> None:
    """The cube core never comes back from this."""
    counters = cube.launch.counters
    counters.set(cube, Pipe.FIX, GREETING, *counters.parties(cube, 2))
    counters.wait(cube, GREETING)
    raise Return


def send(link: Link, tensor: LocalTensor) -> GlobalTensor:
    image = link.mirror(tensor)
    link.core.flags.order(Pipe.V, Pipe.MTE3)
    link.core.flags.barrier(Pipe.MTE3)
    data_copy_pad(image, tensor, DataCopyExtParams(1, tensor.get_size() * tensor.dtype.sizeof()))
    return image


def receive(link: Link, tensor: LocalTensor, image: Matrix, rows: int, columns: int, wait: bool = True) -> None:
    """The rows keep their pitch."""
    size = tensor.dtype.sizeof()
    gap = (image.pitch - columns) * size
    params = DataCopyExtParams(rows, columns * size, gap, gap // BLOCK)
    data_copy_pad(tensor, image.tensor, params, DataCopyPadExtParams(tensor.dtype))
    link.core.flags.order(Pipe.MTE2, Pipe.MTE3)  # the next request may overwrite the image
    if wait:
        link.core.flags.order(Pipe.MTE2, Pipe.V)
