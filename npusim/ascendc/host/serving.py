"""Starts a program, and answers its calls until it ends. csrc/host.cpp is the other side."""

import ctypes
import functools
import importlib
import os
import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from npusim.ascendc import native
from npusim.ascendc.build import HOST, Build
from npusim.ascendc.host import memory, outputs
from npusim.ascendc.host.card import Card, Refused
from npusim.ascendc.lines import ChainSite, Library
from npusim.ascendc.program import kernels_of
from npusim.ascendc.values import Reader, values_of, word_of
from npusim.errors import InputError
from npusim.runtime import current_device
from npusim.runtime.device import ONE_AT_A_TIME

REQUEST = struct.Struct("PP")  # an Exchange, and what its thread waits on
SYMBOLS = ("main", "npusim_initialisers", "npusim_finalisers", "npusim_finalisers_end")


class _Program(Library):
    """The host's build."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._variables, end = self.address_of(SYMBOLS[-1]), self.address_of("npusim_image_end")
        self._initial = ctypes.string_at(self._variables, end - self._variables)

    def start(self, runtime: Any, arguments: Sequence[str]) -> int:
        """With its variables as they were when it was loaded. Returns the pipe that its calls come through."""
        if not self.address_of("main"):
            raise InputError(
                "the program has no main: add the source that has, or launch its kernels with ascendc.load"
            )
        ctypes.memmove(self._variables, self._initial, len(self._initial))
        self._arguments = (ctypes.c_char_p * (len(arguments) + 1))(*map(os.fsencode, arguments))
        sys.stdout.flush()
        if (calls := runtime.npusim_start_program(*map(self.address_of, SYMBOLS), len(arguments), self._arguments)) < 0:
            raise InputError("cannot start a thread for the program")
        return int(calls)


_program = functools.cache(_Program)


def run_program(build: Build, arguments: Sequence[str], **settings: Any) -> int:
    """Its exit status. `arguments` start with its name, launches go to the current Device, and `settings` to the Card.

    Raises KernelError at the first error, unless the Device keeps going. The program's threads then wait for good.
    """
    runtime, program = native.runtime(build.runtime), _program(build.libraries[HOST])
    program.keep_sources(build.files)
    card = Card(current_device(), dict(kernels_of(build)), runtime)
    card.settings |= settings
    with ONE_AT_A_TIME:
        calls = program.start(runtime, arguments)
        try:
            while card.status is None:
                address, waiting = REQUEST.unpack(os.read(calls, REQUEST.size))
                outputs.follow_up(card)
                _answer(card, address)
                sys.stdout.flush()
                runtime.npusim_resume_program(waiting)
            outputs.follow_up(card)
        finally:
            for watch in card.watches:
                watch.close(judged=False)
            memory.release_all(card)
    return card.status


def _answer(card: Card, address: int) -> None:
    exchange = native.Exchange.from_address(address)
    card.site, card.thread = ChainSite(exchange.chain[: exchange.depth]), address
    try:
        answer = _function_at(exchange.name)(card, *Reader().arguments(values_of(exchange))[0])
        words = [0, *map(word_of, answer if isinstance(answer, tuple) else [answer])]
    except Refused as refusal:
        words = [refusal.args[0]]
    exchange.answer[:] = words + [0] * (native.ANSWER_WORDS - len(words))


@functools.cache
def _function_at(name: int) -> Callable[..., Any]:
    module, _, function = native.literal_at(name).rpartition(".")
    if not module.startswith("host."):
        raise InputError(f"the host has called what only a kernel can ({module}.{function})")
    return getattr(importlib.import_module(f"npusim.ascendc.{module}"), function)
