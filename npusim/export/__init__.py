"""Kernels as Ascend C, through the real pyasc translator. npusim has never compiled or run the result.

with npusim.export.recording() as launches:
    kernel[8](x, y, z)
npusim.export.write(launches[0], "exported")
"""

from npusim.export.bundle import write
from npusim.export.manifest import read_manifest
from npusim.export.recorder import Recorded, recording
from npusim.export.translation import Translation, translate

__all__ = ["Recorded", "Translation", "read_manifest", "recording", "translate", "write"]
