"""A second thread that replays records while Python issues the next ones.

It never returns to Python between batches, where it would wait for the GIL. So the two threads meet at the
interpreter's own locks, which need no GIL and exist on every platform.
"""

import ctypes
import threading
from collections import deque

import numpy as np

from npusim.isa.tables import int64_struct, structure
from npusim.jit.compiling import routine
from npusim.jit.native import call, struct_at
from npusim.runtime.replay import MACHINE

DEPTH = 8  # batches that Python may be ahead
SLOT = int64_struct("given", "done", "end")  # two locks, and where the batch ends
SLOT_SIZE = SLOT.itemsize
_Slots = structure(SLOT) * DEPTH
_pointer = ctypes.c_void_p
_allocate = ctypes.PYFUNCTYPE(_pointer)(("PyThread_allocate_lock", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, _pointer)(("PyThread_free_lock", ctypes.pythonapi))
_acquire = ctypes.CFUNCTYPE(ctypes.c_int, _pointer, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, _pointer)(("PyThread_release_lock", ctypes.pythonapi))


def _serve(machine_address: int, replay: int, slots: int, acquire: int, release: int) -> int:
    """After a Stop it passes over the batches, and leaves them to Python."""
    machine, turn = struct_at(machine_address, MACHINE), 0
    while True:
        slot = struct_at(slots + turn % DEPTH * SLOT_SIZE, SLOT)
        call(acquire, (slot.given, np.int64(1)))
        if machine.quit:
            return 0
        if not machine.stopped:
            machine.end = slot.end
            machine.stopped = call(replay, (machine_address,))
        call(release, (slot.done,))
        turn += 1


class ReplayThread:
    """While it has batches, the machine is its own."""

    def __init__(self, machine: ctypes.Structure, replay: int) -> None:
        self.ends = deque[int]()
        """Of the batches that it has been given, and that nobody has waited for."""
        self._machine, self._slots, self._given = machine, _Slots(), 0
        serve = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(routine(_serve))
        for slot in self._slots:
            slot.given, slot.done = _allocate(), _allocate()
            _acquire(slot.given, 1)
            _acquire(slot.done, 1)
        locking = (ctypes.cast(function, _pointer).value for function in (_acquire, _release))
        arguments = ctypes.addressof(machine), replay, ctypes.addressof(self._slots), *locking
        self._thread = threading.Thread(target=serve, args=arguments, name="npusim replay", daemon=True)
        self._thread.start()

    def give(self, end: int) -> None:
        """There must be fewer than DEPTH `ends`."""
        slot = self._slots[self._given % DEPTH]
        slot.end = end
        self.ends.append(end)
        self._given += 1
        _release(slot.given)

    def wait(self) -> int:
        """For the oldest batch. Returns its end."""
        _acquire(self._slots[(self._given - len(self.ends)) % DEPTH].done, 1)
        return self.ends.popleft()

    def close(self) -> None:
        """It ends with the batch in hand. This works wherever Ctrl-C has broken into the other methods."""
        self._machine.quit = 1
        for slot in self._slots:
            _acquire(slot.given, 0)
            _release(slot.given)
        self._thread.join()
        for slot in self._slots:
            _free(slot.given)
            _free(slot.done)
