"""Starts a program, and answers its calls until it ends. csrc/host.cpp is the other side."""

import ctypes
import functools
import importlib
import os
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

from npusim.ascendc import native
from npusim.ascendc.build import HOST, Build
from npusim.ascendc.host.card import Card, Refused
from npusim.ascendc.lines import ChainSite, Library
from npusim.ascendc.program import kernels_of
from npusim.ascendc.values import Reader, word_of
from npusim.errors import InputError
from npusim.runtime import current_device

REQUEST = struct.Struct("PP")  # an Exchange, and what its thread waits on
SYMBOLS = ("main", "npusim_initialisers", "npusim_finalisers", "npusim_finalisers_end")
_library = functools.cache(Library)


def run_program(build: Build, arguments: Sequence[str]) -> int:
    """Its exit status. `arguments` start with its name, and launches go to the current Device.

    Raises KernelError at the first error, unless the Device keeps going. The program's threads then wait for good.
    """
    runtime, library = native.runtime(build.runtime), _library(build.libraries[HOST])
    library.keep_sources(build.files)
    if not library.address_of("main"):
        raise InputError("the program has no main: add the source that has, or launch its kernels with ascendc.load")
    card = Card(current_device(), dict(kernels_of(build)), runtime)
    words = (ctypes.c_char_p * (len(arguments) + 1))(*map(os.fsencode, arguments))
    sys.stdout.flush()
    calls = runtime.npusim_start_program(*map(library.address_of, SYMBOLS), len(arguments), words)
    if calls < 0:
        raise InputError("cannot start a thread for the program")
    while True:
        address, waiting = REQUEST.unpack(os.read(calls, REQUEST.size))
        _answer(card, address)
        if card.status is not None:
            return card.status
        sys.stdout.flush()
        runtime.npusim_resume_program(waiting)


def _answer(card: Card, address: int) -> None:
    exchange = native.Exchange.from_address(address)
    card.site, card.thread = ChainSite(exchange.chain[: exchange.depth]), address
    try:
        answer = _function_at(exchange.name)(card, *Reader().arguments(exchange)[0])
        words = [0, *map(word_of, answer if isinstance(answer, tuple) else [answer])]
    except Refused as refusal:
        words = [refusal.args[0]]
    exchange.answer[:] = words + [0] * (native.ANSWER_WORDS - len(words))


@functools.cache
def _function_at(name: int) -> Callable[..., Any]:
    module, _, function = native.literal_at(name).rpartition(".")
    if not module.startswith("host."):
        raise InputError(f"the host has called what only a kernel can ({module}.{function})")
    return getattr(importlib.import_module(f"npusim.ascendc.{module}"), function)  # type: ignore[no-any-return]
