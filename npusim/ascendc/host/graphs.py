"""Capturing the work of streams, and running it again."""

import json
from collections import defaultdict
from pathlib import Path

from npusim.ascendc.host import streams
from npusim.ascendc.host.card import Card, Code, Refused
from npusim.ascendc.host.order import Graph, Lane
from npusim.files import replacing


def begin(card: Card, handle: int) -> None:
    """aclmdlRICaptureBegin."""
    if (stream := card.stream(handle)).graph:
        card.refuse("argument.capture", code=Code.CAPTURED, problem="begun")
    stream.graph = Graph(stream)
    stream.graph.handle = card.add(stream.graph)


def end(card: Card, handle: int) -> int:
    """aclmdlRICaptureEnd."""
    stream = card.stream(handle)
    if not (graph := stream.graph) or graph.origin is not stream:
        card.refuse("argument.capture", problem="ended")
    for each in streams.all_streams(card):
        each.graph = None if each.graph is graph else each.graph
    return graph.handle


def status(card: Card, handle: int) -> tuple[bool, int]:
    """Whether a stream is being captured, and into which graph."""
    graph = card.stream(handle).graph
    return graph is not None, graph.handle if graph else 0


def execute(card: Card, handle: int, stream: int) -> None:
    """Each stream that joined the capture is a fresh one, which only the graph's own events order."""
    graph, main = card.find(handle, Graph, "graph"), card.stream(stream)
    if graph.origin.graph is graph:
        card.refuse("argument.capture", code=Code.CAPTURED, problem="executed")
    lanes = defaultdict(lambda: Lane(graph=main.graph), {graph.origin: main})
    for captured, task in graph.tasks:
        streams.submit(card, lanes[captured], task)
    main.failed = any(lane.failed for lane in lanes.values())


def destroy(card: Card, handle: int) -> None:
    """aclmdlRIDestroy."""
    card.find(handle, Graph, "graph")
    del card.objects[handle]


def describe(card: Card, handle: int, *path: str | None) -> None:
    """Its tasks as JSON, in a file or on the terminal."""
    numbers: dict[Lane, int] = {}
    tasks = [
        {
            "name": task.name,
            "stream": numbers.setdefault(lane, len(numbers)),
            "lines": [f"{place.file}:{place.line}" for place in task.site.locations],
        }
        for lane, task in card.find(handle, Graph, "graph").tasks
    ]
    if not path:
        print(*map(json.dumps, tasks), sep="\n")
        return
    try:
        with replacing(Path(path[0] or "")) as scratch:
            scratch.write_text(json.dumps(tasks, indent=2) + "\n")
    except (OSError, ValueError) as error:
        card.recent_error = str(error)
        raise Refused(Code.WRITE_FILE) from None
