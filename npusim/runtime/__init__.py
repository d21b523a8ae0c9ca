"""Devices, launches and their results."""

from npusim.runtime.arguments import as_array, output, placeholder, workspace
from npusim.runtime.device import Device, current_device
from npusim.runtime.run import Run

__all__ = ["Device", "Run", "as_array", "current_device", "output", "placeholder", "workspace"]
