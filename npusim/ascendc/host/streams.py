"""Streams and events."""

from dataclasses import dataclass

from npusim.ascendc.host.card import Card, Code, Refused
from npusim.ascendc.host.order import Graph, Lane, Task
from npusim.ascendc.host.platform import need_device


@dataclass(eq=False)
class Event:
    """A point in a stream."""

    point: Lane | None = None
    """None until it is recorded."""
    graph: Graph | None = None
    """If its last record was captured."""


def submit(card: Card, stream: Lane, task: Task) -> None:
    """What goes wrong in the task is blamed on the call that asked for it, even in a graph."""
    site, card.site = card.site, task.site
    try:
        stream.submit(card.host, task)
    finally:
        card.site = site


def all_streams(card: Card) -> list[Lane]:
    """Those that have not been destroyed."""
    return [card.default_stream, *(made for made in card.objects.values() if isinstance(made, Lane))]


def create(card: Card) -> int:
    """aclrtCreateStream."""
    need_device(card)
    return card.add(Lane())


def destroy(card: Card, handle: int, waits: int) -> None:
    """aclrtDestroyStream waits for the stream's work, and aclrtDestroyStreamForce does not."""
    stream = card.find(handle, Lane, "stream")
    del card.objects[handle]
    if waits:
        card.wait_for(stream)


def synchronize(card: Card, handle: int) -> None:
    """aclrtSynchronizeStream."""
    if (stream := card.stream(handle)).graph:
        card.refuse("argument.capture", code=Code.CAPTURED, problem="synchronised")
    _wait_for(card, [stream])


def synchronize_device(card: Card) -> None:
    """aclrtSynchronizeDevice."""
    _wait_for(card, all_streams(card))


def _wait_for(card: Card, streams: list[Lane]) -> None:
    failed = any(stream.failed for stream in streams)
    for stream in streams:
        card.wait_for(stream)
        stream.failed = False
    if failed:
        card.recent_error = "a kernel has stopped early"
        raise Refused(Code.CORE_EXCEPTION)


def create_event(card: Card) -> int:
    """aclrtCreateEvent."""
    return card.add(Event())


def destroy_event(card: Card, handle: int) -> None:
    """aclrtDestroyEvent."""
    card.find(handle, Event, "event")
    del card.objects[handle]


def record(card: Card, handle: int, stream: int) -> None:
    """aclrtRecordEvent."""
    event, lane = card.find(handle, Event, "event"), card.stream(stream)
    event.graph = lane.graph

    def do(lane: Lane) -> None:
        event.point = Lane(dict(lane.known), lane.time_us)

    submit(card, lane, Task("record event", card.site, do))


def reset(card: Card, handle: int, stream: int) -> None:
    """aclrtResetEvent."""
    event = card.find(handle, Event, "event")
    submit(card, card.stream(stream), Task("reset event", card.site, lambda lane: setattr(event, "point", None)))


def wait(card: Card, stream: int, handle: int) -> None:
    """aclrtStreamWaitEvent. A stream that waits for a captured event is captured with it."""
    event, lane = card.find(handle, Event, "event"), card.stream(stream)
    if event.graph and event.graph.origin.graph is event.graph:
        lane.graph = event.graph
    submit(card, lane, Task("wait for event", card.site, lambda lane: lane.follow(event.point or lane)))


def synchronize_event(card: Card, handle: int) -> bool:
    """Whether it has been recorded."""
    if point := card.find(handle, Event, "event").point:
        card.wait_for(point)
    return point is not None


def elapsed(card: Card, *handles: int) -> float:
    """In milliseconds of simulated time. Only kernels take any."""
    start, end = (card.find(handle, Event, "event").point for handle in handles)
    if not (start and end) or any(card.host.known.get(lane, 0) < count for lane, count in end.known.items()):
        card.refuse("argument.elapsed", recorded=bool(start and end))
    return (end.time_us - start.time_us) / 1000
