"""From return addresses to the author's lines. Nothing is looked up until a finding or a report asks."""

import atexit
import bisect
import ctypes
import functools
import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from npusim.ascendc.toolchain import INCLUDE, CompileError
from npusim.isa.stream import Location, Site

NOT_AUTHORED = (str(INCLUDE), "/usr/include/", "/usr/lib/")
MOST_STATEMENT_LINES = 8
STATEMENT_END = re.compile(r"(?:[;}]|(?<![=(,])(?<![=,] )\{)\s*(?://.*|/\*.*)?$")
NAME = r"(?:\w+(?:\[[^][]*\])*(?:\.|->))*\w+(?:\[[^][]*\])*"
SUBJECTS = re.compile(
    rf"""\bInitBuf(?:fer|Pool)\s*\(\s*({NAME})
    |({NAME})\s*(?:\.|->)\s*(?:SetGlobalBuffer|SetAddr\w*)\b
    |\b(?:AllocTensor|DeQue)\s*(?:<[^()]*>)?\s*\(\s*({NAME})\s*\)
    |({NAME})\s*=(?!=)
    |Tensor\s*<[^;()]*>\s+(\w+)\s*[({{]
    |\b__\w+__[\w\s:]+?\b(\w+)\s*\[""",
    re.X,
)
FURTHER = re.compile(r"[)}]\s*,\s*(\w+)\s*(?:=|[({]\s*(?:\w+::)*(?:T|Que)Position\b)")
_LOADED: list["Library"] = []  # by address


@functools.cache
def _table(path: Path) -> Any:
    from symbolic.debuginfo import Archive

    return next(Archive.open(str(path)).iter_objects()).make_symcache()


atexit.register(_table.cache_clear)  # their destructors need symbolic's globals, which Python clears as it ends


class _LinkMap(ctypes.Structure):
    _fields_ = (("base", ctypes.c_uint64),)


class Library:
    """A build, loaded. It stays for the life of the process."""

    def __init__(self, path: Path) -> None:
        self.path, self.sources = path, dict[str, list[str]]()
        # Host code that a core's build still holds may name functions that only the host's has.
        libc = ctypes.CDLL(None)
        libc.dlopen.restype, libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
        if not (handle := libc.dlopen(os.fsencode(path), os.RTLD_LAZY)):
            raise CompileError(f"the program does not link: {libc.dlerror().decode().partition(': ')[2]}")
        self._library, self.base = ctypes.CDLL(str(path), handle=handle), _LinkMap.from_address(handle).base
        bisect.insort(_LOADED, self, key=lambda library: library.base)

    def keep_sources(self, files: Sequence[Path]) -> None:
        """Findings quote these files as they are now, whatever becomes of them."""
        texts = {file: file.read_text("utf-8-sig", errors="replace") for file in files if file.is_file()}
        self.sources = {os.path.normpath(file): text.split("\n") for file, text in texts.items()}

    def address_of(self, symbol: str) -> int:
        """0 if the library has no such symbol."""
        return ctypes.cast(getattr(self._library, symbol, 0), ctypes.c_void_p).value or 0

    def locations(self, address: int) -> tuple[Location, ...]:
        """Of the call that returns to `address`, and of those that it was inlined into."""
        found = _table(self.path).lookup(address - 1 - self.base) if address - self.base < 1 << 31 else []
        return tuple(
            self.location(place.full_path, place.line)
            for place in found
            if place.line and place.full_path and not place.full_path.startswith(NOT_AUTHORED)
        )

    def location(self, file: str, line: int) -> Location:
        """With the text of the statement that starts there."""
        lines = self.sources.get(os.path.normpath(file), [])[line - 1 : line - 1 + MOST_STATEMENT_LINES]
        lines = list(takewhile(lambda text: text[:1] not in ("", "#"), map(str.strip, lines)))
        ends = (i for i, text in enumerate(lines) if STATEMENT_END.search(text))
        return Location(file, line, " ".join(lines[: next(ends, 0) + 1]))

    def line_above(self, location: Location) -> str:
        """Its text."""
        return "".join(self.sources.get(os.path.normpath(location.file), [])[: location.line - 1][-1:]).strip()


def _library_at(address: int) -> Library | None:
    after = bisect.bisect_right(_LOADED, address, key=lambda library: library.base)
    return _LOADED[after - 1] if after else None


class ChainSite(Site):
    """A call, known by the return addresses that lead to it."""

    def __init__(self, chain: Sequence[int]) -> None:
        self.chain = chain

    @functools.cached_property
    def _places(self) -> list[tuple[Library, Location]]:
        libraries = [(_library_at(address), address) for address in self.chain]
        return [(found, place) for found, address in libraries if found for place in found.locations(address)]

    @functools.cached_property
    def locations(self) -> tuple[Location, ...]:
        """The call itself, then its callers."""
        return tuple(place for _, place in self._places)

    @functools.cached_property
    def subject(self) -> str:
        """The name that the statement declares, assigns or sets up. A `return` leaves that to the caller."""
        for library, place in self._places:
            above = library.line_above(place)
            statement = above * above.endswith("=") + place.source
            if not statement.startswith("return"):
                if not (found := SUBJECTS.search(statement)):
                    return ""
                # Only the line is known, so one that declares several leaves open which is meant.
                declares = re.match(r"[\w\s:]*Tensor\s*<", statement)
                others = FURTHER.findall(statement.partition(";")[0]) if declares else []
                return "|".join([found[found.lastindex or 0].removeprefix("this->"), *others])
        return ""
