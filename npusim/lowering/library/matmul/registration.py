"""Gives each Matmul object of a kernel its cube core."""

from collections.abc import Sequence

from npusim.lowering.core import Core
from npusim.lowering.library.matmul import link
from npusim.lowering.library.matmul.configs import CubeTiling
from npusim.lowering.library.matmul.link import Absent, Client, Link, Paired, Service
from npusim.lowering.library.matmul.objects import MatmulObject
from npusim.lowering.tensors import Tensor

MOST_OBJECTS = 4


def register(core: Core, workspace: Tensor | None, objects: Sequence[tuple[MatmulObject, CubeTiling | None]]) -> bool:
    """In a mixed kernel, the cube core serves its vector cores until they have left, and then this returns True."""
    grid, kinds = core.launch.grid, [matmul.problem.kind for matmul, _ in objects]
    if not grid.cubes_per_block:
        core.fatal("argument.matmul-without-cube")
    if len(objects) > MOST_OBJECTS:
        core.fatal("argument.matmul-objects", count=len(objects), most=MOST_OBJECTS)
    modes = {(bool(kind.config.enable_mix_dual_master), kind.a.shared and kind.b.shared) for kind in kinds}
    if grid.vectors_per_block and len(modes) > 1:
        core.fatal("argument.matmul-config", conflict="mixed-modes")
    dual_master, together = min(modes)
    if not grid.vectors_per_block or dual_master:
        if grid.vectors_per_block > 1 and not together:
            core.fatal("argument.matmul-config", conflict="dual-master")
        for number, (matmul, tiling) in enumerate(objects):
            matmul.link = Paired(core, number) if grid.vectors_per_block else Link(core)
            if tiling:
                matmul.start(tiling)
        return False
    if core.cube:
        core.library[MatmulObject] = objects
        link.serve(core)
        for matmul, _ in objects:
            matmul.link = Absent(core)
        return True
    if Service not in core.library:
        core.library[Service] = Service(core, workspace or core.fatal("argument.matmul-no-system-workspace"))
        core.at_exit.append(lambda: leave(core))
    service = core.library[Service]
    if MatmulObject not in service.cube.library:  # it has greeted early: let it register too, if it ever will
        core.launch.scheduler.pause()
    served = service.cube.library.get(MatmulObject, objects) if not service.clients else objects
    for (matmul, own), (twin, tiling) in zip(objects, served if len(served) == len(objects) else objects, strict=True):
        matmul.link = Client(service, together)
        matmul.meet(twin)
        if tiling := tiling or own:  # the cube core's is the one that counts
            matmul.start(tiling)
    return False


def leave(core: Core) -> None:
    """A vector core needs its cube core no longer."""
    if service := core.library.pop(Service, None):
        service.leave()
