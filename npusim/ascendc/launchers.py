"""The `aclrtlaunch_NAME.h` that the vendor's build writes for each kernel, for ACLRT_LAUNCH_KERNEL."""

import dataclasses
import re

from npusim.ascendc.build import Sources
from npusim.ascendc.cache import cache_folder
from npusim.files import replacing

NAMED = re.compile(rb"\baclrtlaunch_(\w+)\.h\b|\b__global__\b[^;{}]*?\bvoid\s+(\w+)\s*\(")


def with_launchers(sources: Sources) -> Sources:
    """The same, with a folder that holds the launchers which they may include."""
    texts = [file.read_bytes() for file in sources.files if file.is_file()]
    names = sorted({b"".join(found).decode() for text in texts for found in NAMED.findall(text)})
    folder = cache_folder() / "launchers"
    for name in names:
        if not (header := folder / f"aclrtlaunch_{name}.h").exists():
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(header) as scratch:
                scratch.write_text(f'#pragma once\n#include "acl/acl.h"\nNPUSIM_LAUNCHER({name})\n')
    return dataclasses.replace(sources, include_dirs=[*sources.include_dirs, folder])
