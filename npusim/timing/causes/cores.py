"""Work that is shared unevenly between the cores."""

from collections.abc import Iterator

import numpy as np

from npusim.timing.causes.inquiry import Inquiry, Lead
from npusim.timing.state import Kind
from npusim.timing.timeline import Timeline

UNEVEN = 1.05  # the most work of a block over the mean; below it, blocks differ by their luck with memory


def _durations(timeline: Timeline) -> np.ndarray:
    """Cycles of each place for a block, over all the blocks that take turns there."""
    model, size = timeline.model, int(timeline.model.struct["block_size"])
    cores = model.cores
    cycles = cores["end"] - cores["start"]
    if size == 1:  # then a wait is for other blocks, and hides how soon this one is done
        waits = model.tasks[model.tasks["kind"] == Kind.CROSS_WAIT]
        cycles = cycles - np.bincount(waits["core"], waits["end"] - waits["start"], len(cores))
    return np.bincount(cores["place"][::size] // size, cycles.reshape(-1, size).max(axis=1))


def time_if_even(timeline: Timeline, blocks: int | None = None) -> float:
    """Microseconds if so many blocks shared the work evenly. L2 and HBM still have as much to do."""
    model, durations = timeline.model.struct, _durations(timeline)
    blocks, startup = blocks or len(durations), model["launch_startup"]
    work = durations.sum() - startup * len(timeline.model.cores) / model["block_size"]
    last_block = (blocks - 1) * model["launch_stagger"] + work / blocks
    latency = timeline.conditions.chip.timing["routes"]["GM->UB"]["latency"] + model["gm_hbm_latency"]
    memory = max(model["hbm_busy"], model["l2_busy"]) + 2 * latency  # they are idle at either end
    cycles = model["launch_overhead"] + startup + max(last_block, memory)
    return float(cycles / timeline.conditions.chip.mhz)


def uneven_cores(inquiry: Inquiry) -> Iterator[Lead]:
    """Mended, the same cores each take the mean of their times."""
    timeline = inquiry.timeline
    model, size = timeline.model, int(timeline.model.struct["block_size"])
    if model.place_count == size or (saves := timeline.total - time_if_even(timeline)) < inquiry.least_us:
        return
    places = model.cores["place"] // size
    work = np.bincount(places[model.tasks["core"]], model.tasks["work"] + model.tasks["issue"])
    work = np.pad(work, (0, places.max() + 1 - len(work)))
    lines = inquiry.rank(inquiry.tasks["site"], inquiry.weights * (inquiry.tasks["kind"] <= Kind.TRANSFER))
    if lines and work.max() > UNEVEN * work.mean():
        fields = {
            "block": int(np.flatnonzero(places == work.argmax())[0]) // size,
            "ratio": f"{work.max() / work.mean():.2f}",
            "blocks": len(model.cores) // size,
            "places": len(work),
        }
        yield Lead("uneven-cores", lines[:1], saves, fields)
