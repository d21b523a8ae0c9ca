"""Takes a launch's faults: each becomes a finding, and may end the launch."""

from collections.abc import Callable

from npusim.check.faults import Fault, mention
from npusim.isa.stream import Stream
from npusim.messages.collector import Findings
from npusim.messages.writer import Words
from npusim.runtime.device import Device
from npusim.runtime.faults import Effect, Halt
from npusim.runtime.saved.recorder import Recorder


class Reporter:
    """Applies the Device's options to the faults of one launch."""

    def __init__(self, device: Device, stream: Stream, recorder: Recorder | None) -> None:
        self.findings = Findings(device.ignore)
        self._device, self._stream, self._recorder = device, stream, recorder
        self.postponed: dict[object, Callable[[], None]] = {}
        """Each reports a fault that has happened, but whose words gain by waiting. No later fault may hide one."""

    def catch_up(self, *keys: object) -> None:
        """Report those of the postponed faults, or else all."""
        reports = [self.postponed.pop(key) for key in keys or list(self.postponed) if key in self.postponed]
        others, self.postponed = self.postponed, {}  # or these reports would set off the others
        for report in reports:
            report()
        self.postponed = others

    def report(
        self, fault: Fault, effect: Effect, core: object, position: int, count: int = 1, words: Words | None = None,
        other: int = -1,
    ) -> None:  # fmt: skip
        """A fault that the records show, at the one numbered `position`.

        `words` are those of a saved fault, and `other` is an earlier record that has to do with it.
        """
        if self._leaves_out(effect):
            return
        sites, fatal = self._stream.sites, effect == Effect.FATAL
        self._catch_up_before(effect)
        if words is None:
            fault = self._placed(fault)
        finding = self.findings.add(fault, sites, self._stream.language, position, core, count, not fatal, words, other)
        if fatal or (finding and effect != Effect.NONE and not self._device.keep_going):
            raise Halt

    def report_unrecorded(self, fault: Fault, effect: Effect, core: object, position: int) -> None:
        """A fault that no record shows, so that a saved stream has to carry it."""
        self._catch_up_before(effect)
        if self._recorder and not self._leaves_out(effect):
            self._recorder.fault(self._placed(fault), effect, core, position)
        self.report(fault, effect, core, position)

    def _catch_up_before(self, effect: Effect) -> None:
        halts = effect == Effect.FATAL or (effect != Effect.NONE and not self._device.keep_going)
        if self.postponed and halts and not self._leaves_out(effect):
            self.catch_up()

    def _leaves_out(self, effect: Effect) -> bool:
        return not self._device.check and effect in (Effect.NONE, Effect.MISBEHAVES)

    def _placed(self, fault: Fault) -> Fault:
        """At the kernel's definition, if it has no line of its own."""
        located = any(self._stream.sites[each.site].locations for each in fault.mentions)
        return fault if located else fault._replace(mentions=[mention(1)])
