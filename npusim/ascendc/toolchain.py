"""clang, and the three steps that it does for us."""

import functools
import importlib.util
import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from npusim.errors import InputError
from npusim.lowering.workspace import SYSTEM_WORKSPACE

INCLUDE = Path(__file__).with_name("include")
FIGURES = [f"-DNPUSIM_SYSTEM_WORKSPACE={SYSTEM_WORKSPACE}"]
MOST_MESSAGE = 20_000  # characters; one slip in a template can print megabytes
DIAGNOSTIC = re.compile(
    r"^(?:In file included from .*|(?P<file>.+?):(?P<line>\d+): (?:error|fatal error|note): .*)\n", re.M
)


class CompileError(InputError):
    """The compiler's or the linker's message."""


@functools.cache
def compiler() -> tuple[str, ...]:
    """The command that runs it for C++."""
    if sys.platform != "linux":
        raise InputError("Ascend C needs Linux: on Windows use WSL, and on macOS a container")
    if "clang" in (chosen := os.environ.get("CXX", "")):
        return tuple(shlex.split(chosen))
    if not ((spec := importlib.util.find_spec("ziglang")) and spec.origin):
        raise InputError("Ascend C needs clang: pip install 'npusim[cpp]', or name your own in $CXX")
    if not any(Path("/usr/include/c++").glob("*/vector")):
        raise InputError("Ascend C needs the system's C++ library and linker: install the package g++ or gcc-c++")
    folder, target = Path(spec.origin).parent, f"{platform.machine()}-linux-gnu"
    return f"{folder}/zig", "clang", "--driver-mode=g++", "-target", target, "-isystem", f"{folder}/lib/include"


@functools.cache
def identity() -> str:
    """Changes when the compiler does."""
    program = Path(compiler()[0])
    return repr((compiler(), program.stat().st_mtime_ns if program.is_file() else _clang(["--version"])))


def preprocess(source: Path, options: Sequence[str]) -> str:
    """The text, with line markers. Bytes that are not UTF-8 pass through."""
    folders = [f"-isystem{folder}" for folder in (INCLUDE, INCLUDE / "basic_api")]
    return _clang(["-std=c++17", "-E", "-w", *FIGURES, *folders, *options, "-x", "c++", str(source)])


def compile_text(text: str, options: Sequence[str], output: Path) -> None:
    """Preprocessed text, into an object file."""
    common = ["-std=c++17", "-w", "-fPIC", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-ferror-limit=5"]
    _clang([*common, *options, "-c", "-x", "c++-cpp-output", "-", "-o", str(output)], text)


def link(inputs: Sequence[Path], options: Sequence[str], output: Path) -> None:
    """Into a shared library."""
    _clang(["-shared", *map(str, inputs), *options, "-o", str(output)])


def _clang(arguments: Sequence[str], text: str = "") -> str:
    command = [*compiler(), "-fno-color-diagnostics", "-fno-caret-diagnostics", "-fno-show-column", *arguments]
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="surrogateescape")
    except OSError as error:
        raise InputError(f"cannot run the compiler {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise CompileError(
            f"the program does not compile\n{DIAGNOSTIC.sub(_quoting, done.stderr[:MOST_MESSAGE]).strip()}"
        )
    return done.stdout


def _quoting(diagnostic: re.Match[str]) -> str:
    """With the line as the author wrote it: the compiler has seen it only after macros and our rewriting."""
    if diagnostic["file"] is None:
        return ""
    if not (file := Path(diagnostic["file"])).is_file():
        return diagnostic[0]
    line = file.read_text(errors="replace").split("\n")[int(diagnostic["line"]) - 1 :][:1]
    return f"{diagnostic[0]}    {''.join(line).strip()}\n"
