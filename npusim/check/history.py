"""Who has touched each byte: its last write, and the reads since. GM also keeps what equal stores would hide.

Each 32 B block has a cell in the `history` plane, which heads a list of nodes. Lists never change and blocks share
them, so an access looks at each distinct list once however many blocks it covers. Nodes count their references.
"""

from typing import Any

import numpy as np

from npusim.check.clocks import S, V, finished, insert_order
from npusim.check.events import Event, log
from npusim.check.state import ALONE_SINCE, BUFFER_SLOTS, BUFFERS, STATE, Pool, make_room, pool_at, table
from npusim.isa.footprint import ACCESS
from npusim.isa.machine import BLOCK, Pipe
from npusim.isa.records import Function
from npusim.isa.tables import MEMORY
from npusim.jit.compiling import inline, internal
from npusim.jit.native import address_of, move, pointer, struct_at
from npusim.jit.vectors import ROW, fill_row, trailing_zeros, unequal_words

# Kinds of access. An atomic write has the kind of its Function, which lies between these.
READ, WRITE, WRITE_BACK = 254, int(Function.MOVE), 255
# Traits of an access.
AUTOMATIC = 1  # auto_sync can see it
UNIT_FLAG = 2
LARGE_MMAD = 4  # the cube finishes it before it starts on the next
CACHED = 8  # a scalar write that is still in its core's cache
IN_GM = 16
SMALL = 32  # it may raise or poll a flag in GM
UNTYPED = 255
NODE = np.dtype(
    [(name, np.int32) for name in ("number", "core", "site", "buffer")]
    + [(name, np.uint8) for name in ("pipe", "kind", "traits", "dtype")]
    + [("pitch", np.uint16), ("groups", np.uint16)]  # of a fractal tile: rows in each group of columns
    + [("mask", np.uint32), ("next", np.int32), ("references", np.int64)]
    # What access `serial` turns this list into, in blocks where it covers `covered`.
    + [("serial", np.int64), ("covered", np.uint32), ("successor", np.int32)]
    + [("link", np.int32)]  # chains the free nodes, and the pinned ones
    + [("newest", np.int32)]  # the highest number in the list from here on; HAS_WRITE unless those are all reads
)
CONFLICT = np.dtype([("node", np.uint8, NODE.itemsize), ("operand", np.int64), ("address", np.int64)])
# Bytes that an unordered write is about to replace; a copy of the block follows.
WRITE_RACE = np.dtype([(name, np.int64) for name in ("host", "address", "mask", "other", "other_site", "kind")])
NODE_SIZE, CONFLICT_SIZE, WRITE_RACE_SIZE = NODE.itemsize, CONFLICT.itemsize, WRITE_RACE.itemsize + BLOCK
MOST_CONFLICTS = 32  # of one record, each with another site
WHOLE, HAS_WRITE = (1 << BLOCK) - 1, (1 << 31) - 1
M, FIX = int(Pipe.M), int(Pipe.FIX)


@inline
def node_at(state: Any, index: int) -> Any:
    """Node 0 is the empty list. Making a node may move them all."""
    return struct_at(pool_at(state, Pool.NODES).data + index * NODE_SIZE, NODE)


@inline
def last_write(state: Any, memory: Any, address: int) -> Any:
    """The node of the latest write to a byte; node 0, whose mask is 0, if there was none."""
    index, found = np.int64(pointer(memory.history, np.int32)[address >> 5]), node_at(state, 0)
    while index:
        node = node_at(state, index)
        if node.kind < READ and node.mask >> (address & 31) & 1 and (node.number > found.number or not found.mask):
            found = node
        index = node.next
    return found


@internal
def _prepend(state: Any, like: Any, mask: int, rest: int) -> int:
    """A new list, pinned until the access is over. There must be room for it."""
    index, nodes = state.free_node, pool_at(state, Pool.NODES)
    if index:
        state.free_node = node_at(state, index).link
    else:
        index = nodes.used // NODE_SIZE
        nodes.used += NODE_SIZE
    node = node_at(state, index)
    move(address_of(node), address_of(like), NODE_SIZE)
    node.mask, node.next, node.references, node.serial, node.link = mask, rest, 1, 0, state.pinned
    node.newest = max(node.number if node.kind == READ else HAS_WRITE, node_at(state, rest).newest)
    node_at(state, rest).references += 1
    state.pinned = index
    return index


@inline
def _release(state: Any, index: int, count: int) -> None:
    while index:
        node = node_at(state, index)
        node.references -= count
        if node.references:
            return
        node.link, state.free_node = state.free_node, index
        index, count = node.next, 1


@inline
def _superseded(state: Any, node: Any, entry: Any) -> bool:
    """Whether whatever conflicts with `node` from now on would be found through `entry`."""
    if entry.kind == WRITE:
        # A store of equal values may meet `entry` without an error, so in GM it stands only for stores before it.
        if not entry.traits & IN_GM or node.kind == WRITE_BACK or node.traits & CACHED:
            return True
    elif entry.kind == READ and entry.traits & SMALL and node.site != entry.site:
        return False  # a poll is excused, and must not take other reads with it
    if node.kind != entry.kind:
        return False
    if node.core == entry.core and node.pipe == entry.pipe:
        return True
    if state.width or node.core == entry.core:
        return finished(state, node, entry)
    spare = node_at(state, node.next)  # where cores cannot meet, one other core's read stands for all
    return spare.kind == node.kind and spare.core != entry.core and not node.mask & ~spare.mask


@inline
def _mended(state: Any, node: Any, entry: Any, address: int) -> bool:
    """Order the two accesses if the hardware or the compiler does."""
    shared, pipes = node.traits & entry.traits, 1 << node.pipe | 1 << entry.pipe
    if shared & AUTOMATIC and node.buffer == entry.buffer and (pipes == 1 << V or pipes & 1 << S):
        life = table(state, BUFFERS + entry.buffer % BUFFER_SLOTS * 3)
        if life[0] == entry.buffer and node.number < life[2]:
            log(state, Event.THROUGH_QUEUE, state.operand, address, node.number, node.site)
    elif not (shared & UNIT_FLAG and pipes == 1 << M | 1 << FIX) and not (node.traits & LARGE_MMAD and pipes == 1 << M):
        return False
    insert_order(state, node, entry)
    return True


@internal
def _judge(state: Any, node: Any, entry: Any, host: int, block: int, mask: int) -> bool:
    """Two accesses share the bytes of `mask`, and one writes. Returns whether other blocks need judging too."""
    address = block * BLOCK
    while not mask >> (address & 31) & 1:
        address += 1
    own_cache = node.core == entry.core and node.pipe == entry.pipe == S
    if node.traits & CACHED and not own_cache:
        log(state, Event.NOT_FLUSHED, state.operand, address, node.number, node.site)
        return False
    if finished(state, node, entry) or (node.core == entry.core and _mended(state, node, entry, address)):
        return False
    if WRITE_BACK in (np.int64(node.kind), np.int64(entry.kind)):
        log(state, Event.SHARED_LINE, state.operand, address, node.number, node.site)
        return False
    if node.kind == entry.kind == WRITE and entry.traits & IN_GM and state.values and node.pipe != S != entry.pipe:
        races = pool_at(state, Pool.WRITE_RACES)
        if make_room(state, races, races.used + WRITE_RACE_SIZE):
            race = struct_at(races.data + races.used, WRITE_RACE)
            race.host, race.address, race.mask = host + block * BLOCK, address, mask
            race.other, race.other_site, race.kind = node.number, node.site, node.core != entry.core
            races.used += WRITE_RACE_SIZE
            for i in range(BLOCK):
                if mask >> i & 1:
                    move(races.data + races.used - BLOCK + i, race.host + i, 1)
        return True
    # A later operand of this record may yet be given an order that covers this pair, so the verdict waits.
    slot = 0
    while slot < state.conflict_count:
        seen = struct_at(state.conflicts + slot * CONFLICT_SIZE, NODE)
        if seen.site == node.site and seen.core == node.core:
            if seen.number >= node.number:
                return False
            break
        slot += 1
    if slot < MOST_CONFLICTS:
        state.conflict_count = max(state.conflict_count, slot + 1)
        conflict = struct_at(state.conflicts + slot * CONFLICT_SIZE, CONFLICT)
        move(address_of(conflict), address_of(node), NODE_SIZE)
        conflict.operand, conflict.address = state.operand, address
    elif node.core != entry.core:
        log(state, Event.CROSS_RACE, state.operand, address, node.number, node.site)
    return False


@internal
def _successor(state: Any, head: int, entry: Any, host: int, block: int, mask: int) -> int:
    """Judge an access against one block's list, and return the list that follows from it."""
    index, depth, changed, rest, racing, covered = head, 0, 0, head, False, mask
    strangers = table(state, ALONE_SINCE)[0] if entry.kind == READ else 0
    # Reads by cores that it knows nothing of stay as they are.
    while index and node_at(state, index).newest >= strangers:
        node, depth = node_at(state, index), depth + 1
        if node.number == entry.number and node.kind == entry.kind and node.traits == entry.traits:
            covered |= node.mask  # another piece of this record
            changed, rest = depth, node.next
        elif node.mask & mask:
            writes = node.kind == WRITE or (node.kind != entry.kind and min(node.kind, entry.kind) < READ)
            if writes and node.number != entry.number:
                racing |= _judge(state, node, entry, host, block, node.mask & mask)
            if _superseded(state, node, entry):
                changed, rest = depth, node.next
        index = node.next
    nodes = pool_at(state, Pool.NODES)
    if not make_room(state, nodes, nodes.used + (changed + 1) * NODE_SIZE):
        return head
    index = head
    for _ in range(changed):
        node = node_at(state, index)
        same = node.number == entry.number and node.kind == entry.kind and node.traits == entry.traits
        left = node.mask & ~covered if same or _superseded(state, node, entry) else node.mask
        if left:
            rest = _prepend(state, node, left, rest)
        index = node.next
    if rest or covered != WHOLE:
        successor = _prepend(state, entry, covered, rest)
    else:  # blocks that had different pasts share one list again
        state.fresh = successor = state.fresh or _prepend(state, entry, covered, rest)
    if not racing:
        node = node_at(state, head)
        node.serial, node.covered, node.successor = state.serial, mask, successor
    return -successor if racing else successor


@inline
def _run_length(cell: int, most: int) -> int:
    """How many blocks from the one with this cell share its list. The plane has a row of cells to spare."""
    head, count = np.int64(pointer(cell, np.int32)[0]), 0
    while count + 4 * ROW <= most:
        at = cell + 4 * count
        first, second = unequal_words(at, head), unequal_words(at + 4 * ROW, head)
        if first | second | unequal_words(at + 8 * ROW, head) | unequal_words(at + 12 * ROW, head):
            break
        count += 4 * ROW
    equal = ROW
    while count < most and equal == ROW:
        equal = trailing_zeros(np.uint64(unequal_words(cell + 4 * count, head) | 1 << ROW))
        count += equal
    return min(count, most)


@inline
def _point(cell: int, count: int, head: int) -> None:
    """Give so many blocks this list."""
    if count < ROW:
        for i in range(count):
            pointer(cell, np.int32)[i] = head
        return
    for at in range(cell, cell + 4 * (count - ROW), 4 * ROW):
        fill_row(at, head)
    fill_row(cell + 4 * (count - ROW), head)


def touch(state_address: int, memory_address: int, access_address: int) -> int:
    """Judge and record an access of the record in hand, which `state.entry` describes."""
    state, memory = struct_at(state_address, STATE), struct_at(memory_address, MEMORY)
    access, entry, cells = (
        struct_at(access_address, ACCESS),
        struct_at(state.entry, NODE),
        pointer(memory.history, np.int32),
    )
    state.serial, state.fresh = state.serial + 1, 0
    for outer in range(access.outer_count):
        for inner in range(access.count):
            start = access.address + inner * access.stride + outer * access.outer_stride
            end = start + access.length
            while start < end:
                block, count, mask = start >> 5, 1, WHOLE
                if start & 31 or end - start < BLOCK:
                    mask = ((1 << min(end - start, BLOCK)) - 1) << (start & 31) & WHOLE
                else:
                    count = _run_length(memory.history + 4 * block, (end >> 5) - block)
                head = np.int64(cells[block])
                node = node_at(state, head)
                successor = np.int64(node.successor)
                if node.serial != state.serial or node.covered != mask:
                    successor = _successor(state, head, entry, memory.values, block, mask)
                    if successor < 0:  # bytes with a write race are looked at block by block
                        successor, count = -successor, 1
                _point(memory.history + 4 * block, count, successor)
                node_at(state, successor).references += count
                _release(state, head, count)
                start = (block + count) * BLOCK
    while state.pinned:
        index, state.pinned = state.pinned, node_at(state, state.pinned).link
        _release(state, index, 1)
    return 0


@inline
def report_conflicts(state: Any, entry: Any) -> None:
    """All the record's accesses have been made."""
    for slot in range(state.conflict_count):
        conflict = struct_at(state.conflicts + slot * CONFLICT_SIZE, CONFLICT)
        node = struct_at(address_of(conflict), NODE)
        if not finished(state, node, entry):
            kind = Event.RACE if node.core == entry.core else Event.CROSS_RACE
            log(state, kind, conflict.operand, conflict.address, node.number, node.site)
    state.conflict_count = 0


@inline
def report_write_races(state: Any) -> None:
    """The record has run. Unordered writes are harmless if it changed none of the bytes that they share."""
    races, changed = pool_at(state, Pool.WRITE_RACES), False
    for start in range(races.data, races.data + races.used, WRITE_RACE_SIZE):
        race, old = struct_at(start, WRITE_RACE), pointer(start + WRITE_RACE_SIZE - BLOCK, np.uint8)
        for i in range(BLOCK):
            if race.mask >> i & 1 and old[i] != pointer(race.host, np.uint8)[i]:
                kind = Event.CROSS_RACE if race.kind else Event.RACE
                log(state, kind, 0, race.address, race.other, race.other_site)
                changed = True
                break
    if races.used and not changed:
        race = struct_at(races.data, WRITE_RACE)
        log(state, Event.SAME_VALUES, 0, race.address, race.other, race.other_site)
    races.used = 0
