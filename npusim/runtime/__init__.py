"""Devices, launches and their results."""

from npusim.runtime.arguments import output, placeholder, workspace
from npusim.runtime.device import Device, current_device
from npusim.runtime.playback import Replay, run_stream
from npusim.runtime.run import Run
from npusim.tensors import as_array

__all__ = ["Device", "Replay", "Run", "as_array", "current_device", "output", "placeholder", "run_stream", "workspace"]
