"""Takes a launch's faults: each becomes a finding, and may end the launch."""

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

    def report(
        self, fault: Fault, effect: Effect, core: object, position: int, count: int = 1, words: Words | None = None
    ) -> None:
        """A fault that the records show, at the one numbered `position`. `words` are those of a saved fault."""
        if self._leaves_out(effect):
            return
        sites, fatal = self._stream.sites, effect == Effect.FATAL
        if words is None:
            fault = self._placed(fault)
        finding = self.findings.add(fault, sites, self._stream.language, position, core, count, not fatal, words)
        if fatal or (finding and effect != Effect.NONE and not self._device.keep_going):
            raise Halt

    def report_unrecorded(self, fault: Fault, effect: Effect, core: object, position: int) -> None:
        """A fault that no record shows, so that a saved stream has to carry it."""
        if self._recorder and not self._leaves_out(effect):
            self._recorder.fault(self._placed(fault), effect, core, position)
        self.report(fault, effect, core, position)

    def _leaves_out(self, effect: Effect) -> bool:
        return not self._device.check and effect in (Effect.NONE, Effect.MISBEHAVES)

    def _placed(self, fault: Fault) -> Fault:
        """At the kernel's definition, if it has no line of its own."""
        located = any(self._stream.sites[each.site].locations for each in fault.mentions)
        return fault if located else fault._replace(mentions=[mention(1)])
