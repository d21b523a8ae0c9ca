"""Formats and lints the C++, and compiles it with warnings as errors. `--fix` rewrites the formatting."""

import functools
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from npusim.ascendc import toolchain
from npusim.ascendc.build import CUBE, HOST, MACROS, NATIVE, VECTOR
from npusim.host import usable_cores

ROOT, TOOLS = Path(__file__).parents[1], Path(sys.executable).parent
FOLDERS = "npusim", "examples", "benchmarks"


def including(file: Path, parts: list[Path]) -> Path:
    """One unit for many files, since the standard headers take most of the time."""
    file.write_text("".join(f'#include "{part}" // NOLINT(bugprone-suspicious-include)\n' for part in parts))
    return file


def commands(scratch: Path) -> list[list[str | Path]]:
    files = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp", ".asc")]
    # -I, where a build has -isystem: the compiler is silent about system headers.
    common = ["-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{toolchain.INCLUDE}", *toolchain.FIGURES]
    headers = sorted(toolchain.INCLUDE.rglob("*.h"), key=lambda path: (len(path.parts), path))
    headers.insert(0, toolchain.INCLUDE / "kernel_operator.h")
    api, runtime = including(scratch / "api.cpp", headers), including(scratch / "runtime.cpp", [*NATIVE.glob("*.cpp")])
    units = [(runtime, common), *((api, [*common, "-D__CCE__", *MACROS[kind]]) for kind in (HOST, VECTOR, CUBE))]
    tidy: list[str | Path] = [TOOLS / "clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    return [
        *([*tidy, unit, "--", *options] for unit, options in units[:2]),
        *([*toolchain.compiler(), "-fsyntax-only", *options, unit] for unit, options in units),
        [TOOLS / "clang-format", *(["-i"] if "--fix" in sys.argv else ["--dry-run", "-Werror"]), *files],
    ]


if __name__ == "__main__":
    run = functools.partial(subprocess.run, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(usable_cores()) as pool:
        failures = [done.stdout for done in pool.map(run, commands(Path(folder))) if done.returncode]
    sys.exit("\n".join(failures) if failures else 0)
