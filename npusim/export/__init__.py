"""Kernels as Ascend C, through the real pyasc translator.

with npusim.export.recording() as launches:
    kernel[8](x, y, z)
npusim.export.write(launches[0], "exported")
npusim.export.run_bundle("exported").differences
"""

from npusim.export.bundle import write
from npusim.export.manifest import read_manifest
from npusim.export.recorder import Recorded, recording
from npusim.export.running import Outcome, run_bundle
from npusim.export.translation import Translation, translate

__all__ = ["Outcome", "Recorded", "Translation", "read_manifest", "recording", "run_bundle", "translate", "write"]
