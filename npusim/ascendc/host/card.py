"""The card as a host program sees it: what it has made there, and its mistakes."""

import itertools
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NoReturn, TypeVar

from npusim.ascendc.addresses import Region
from npusim.ascendc.host.blocks import DeviceBlock, Pinned, PinnedBlocks
from npusim.ascendc.host.order import Access, Lane
from npusim.ascendc.host.watches import Watch
from npusim.ascendc.running import Entries
from npusim.check.faults import Fault, Severity, fault, mention
from npusim.isa.stream import Site
from npusim.messages.collector import Findings
from npusim.messages.findings import KernelError
from npusim.runtime import Device, Run
from npusim.runtime.sites import FixedSite

T = TypeVar("T")
FIRST_HANDLE = 0x6000 << 16  # far from any small number that an uninitialised variable may hold


class Code(IntEnum):
    """What a call returns. include/acl/acl_base.h has the vendor's names."""

    INVALID_PARAM = 100000
    REPEAT_INITIALIZE = 100002
    WRITE_FILE = 100004
    INVALID_DEVICE = 107001
    NO_CONTEXT = 107002
    CAPTURED = 107027
    NO_MEMORY = 207001
    CORE_EXCEPTION = 507015


class Refused(Exception):
    """The call returns this Code, and the program goes on."""


class Card:
    """The state of one run of a program."""

    def __init__(self, device: Device, kernels: dict[tuple[str, str], Entries], runtime: Any) -> None:
        self.device, self.kernels, self.runtime = device, kernels, runtime
        self.site: Site = FixedSite()
        """The call that is being answered."""
        self.thread = 0
        """Stands for the thread that makes it."""
        self.host, self.default_stream = Lane(), Lane()
        self.blocks: dict[Region, DeviceBlock] = {}
        self.pinned = PinnedBlocks()
        self.watches: list[Watch] = []
        """Over copies with gaps, which are judged by what the program does with them."""
        self.objects: dict[int, Any] = {}
        """Streams, events, contexts and graphs, by handle."""
        self.settings: dict[str, Any] = {}
        """What a module of this package keeps from call to call."""
        self.status: int | None = None
        """Once the program has ended."""
        self.recent_error = ""
        self._handles, self._findings = itertools.count(FIRST_HANDLE, 64), Findings(device.ignore)

    def add(self, made: object) -> int:
        """A handle for it."""
        self.objects[handle := next(self._handles)] = made
        return handle

    def find(self, handle: int, kind: type[T], name: str) -> T:
        """What a handle stands for. `name` is the user's word for that kind."""
        if not isinstance(found := self.objects.get(handle), kind):
            self.refuse("argument.handle", name=name, null=not handle)
        return found

    def stream(self, handle: int) -> Lane:
        """Null is the default one."""
        return self.find(handle, Lane, "stream") if handle else self.default_stream

    def touch(self, lane: Lane, block: DeviceBlock | Pinned, access: Access) -> None:
        """The host or a stream uses memory. Earlier work on it must be known to have finished."""
        if earlier := block.pending.conflict(lane, access):
            fields: dict[str, Any] = {"later": access.what, "earlier": earlier.what, "by_host": lane is self.host}
            self.report("race.unsynchronised", ("", access.site), ("still-under-way", earlier.site), **fields)
        if lane is not self.host:
            block.pending.add(lane, access)

    def wait_for(self, lane: Lane) -> None:
        """The host waits for all that this has done."""
        self.host.follow(lane)
        self.pinned.release(self.host)

    def refuse(
        self, rule: str, *lines: tuple[str, Site | None], code: Code = Code.INVALID_PARAM, **more: Any
    ) -> NoReturn:
        """Report at the current call, which then fails."""
        self.report(rule, ("", self.site), *lines, **more)
        raise Refused(code)

    def report(
        self,
        rule: str,
        *lines: tuple[str, Site | None],
        severity: Severity = "error",
        run: Run | None = None,
        fatal: bool = False,
        **fields: Any,
    ) -> None:
        """Each line is the name of a note, and a site. The rest is as for `report_fault`."""
        known = [(note, site) for note, site in lines if site]
        mentions = (mention(number, note) for number, (note, _) in enumerate(known))
        found = fault(rule, *mentions, severity=severity, variety=rule, **fields)
        self.report_fault(found, [site for _, site in known], run, fatal)

    def report_fault(self, found: Fault, sites: Sequence[Site], run: Run | None = None, fatal: bool = False) -> None:
        """The finding joins those of `run`, if it is about that launch.

        Raises KernelError for an error, unless the Device keeps going or it is `fatal`, when all has ended anyway.
        """
        device, log = self.device, self.device.log
        finding = self._findings.add(found, sites, "ascendc", silenceable=not fatal)
        if finding is None:
            return
        self.recent_error, is_error = finding.message, finding.severity == "error"
        if finding.count > 1 or not (device.check or fatal):
            return
        if run:
            run.findings.append(finding)
            if log and log.on_run:
                log.on_run(run)
        else:
            device._note(finding)
        if is_error and not (device.keep_going or fatal):
            raise KernelError(run.findings if run else [finding])

    def end(self, status: int) -> None:
        """An error that a comment has silenced leaves the launches not checked."""
        self.status = status
        for run in self.device.runs:
            run.ignored |= self._findings.ignored
