"""The kernels of a built program."""

from dataclasses import replace

from npusim.ascendc import images
from npusim.ascendc.build import CUBE, HOST, Build
from npusim.ascendc.images import Entry


def kernels_of(build: Build) -> dict[tuple[str, str], dict[bool, Entry]]:
    """By file and signature: each kernel in the vector's build (False) and in the cube's (True)."""
    kernels: dict[tuple[str, str], dict[bool, Entry]] = {}
    for kind, path in build.libraries.items():
        if kind != HOST:
            image = images.image(path, build.runtime)
            image.keep_sources(build.files)
            for key, entry in image.entries.items():
                kernels.setdefault(key, {})[kind == CUBE] = replace(entry, auto_sync=build.auto_sync)
    return kernels
