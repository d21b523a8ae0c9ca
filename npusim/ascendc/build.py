"""From sources to shared libraries: one for the host, and one for each kind of core. All is cached by content."""

import functools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from npusim.ascendc import aliases, dialect, toolchain
from npusim.ascendc.cache import cached
from npusim.ascendc.tokens import MARKER, authored
from npusim.errors import InputError
from npusim.host import usable_cores

SUFFIXES = (".asc", ".cce", ".cpp", ".cc")
NATIVE = Path(__file__).with_name("csrc")
HOST, VECTOR, CUBE = "host", "vector", "cube"
_CORE = ["-D__NPU_ARCH__=2201", "-D__CCE_AICORE__=220", "-D__NPU_DEVICE__"]
MACROS = {
    HOST: ["-D__NPU_HOST__"],
    VECTOR: [*_CORE, "-D__DAV_C220_VEC__", "-D__DAV_VEC__"],
    CUBE: [*_CORE, "-D__DAV_C220_CUBE__", "-D__DAV_CUBE__"],
}
COMPILING = [
    *("-gline-tables-only", "-fdebug-info-for-profiling", "-fvisibility-inlines-hidden"),
    *("-fno-strict-aliasing", "-ffp-contract=off", "-fsigned-char"),
]
# The runtime defines the hooks. An optimiser would move the accesses that they announce.
_HOOKS = ["-instrumentation-with-call-threshold=0", "-stack=0", "-globals=0", "-kernel-mem-intrinsic-prefix"]
ON_CORES = [
    # The vendor's clang is older, and lets these pass.
    *("-Wno-missing-template-arg-list-after-template-kw", "-Wno-c++11-narrowing-const-reference"),
    *("-g", "-gdwarf-4", "-gpubnames", "-fstandalone-debug"),  # structs.py reads the types
    *("-O0", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-fno-threadsafe-statics"),
    *("-ftrivial-auto-var-init=pattern", "-fno-strict-return", "-fsanitize-coverage=bb,trace-pc,no-prune"),
    "-fsanitize=kernel-address,signed-integer-overflow,integer-divide-by-zero,implicit-integer-truncation,array-bounds",
    *(word for hook in [*_HOOKS, "-opt-same-temp=0"] for word in ("-mllvm", f"-asan{hook}")),
]
LINKING = {
    True: [
        *("-Wl,--no-undefined,-Bsymbolic", "-pthread", f"-Wl,-T,{NATIVE / 'host.ld'}"),
        *(f"-Wl,--wrap={name}" for name in ("exit", "quick_exit", "_exit", "_Exit", "__cxa_atexit")),
    ],
    False: ["-Wl,--gc-sections,--emit-relocs", f"-Wl,-T,{NATIVE / 'cores.ld'}"],
}
# A program with none of these words needs no build for the cube cores.
CUBE_WORDS = re.compile(
    r"\b(?:__cube__|__mix__|KERNEL_TYPE_(?:MIX_)?AIC\w*|g_coreType|[ABC][12]|CO1|TSCM|L0[ABC]|__c(?:buf|[abc])__)\b"
    r"|Matmul|Mmad|Conv3|\bmad\b"
)


@dataclass(frozen=True)
class Sources:
    """What the author gives the compiler."""

    files: Sequence[Path]
    include_dirs: Sequence[Path] = ()
    defines: Mapping[str, object] = field(default_factory=dict)
    """None is a macro with no stated value."""
    epilogue: str = ""
    """C++ that is compiled after the last line of the first file."""
    debug: bool = False
    """Whether a debugger can see variables."""
    title: str = ""
    """For the progress line; by default, the first file's name."""
    auto_sync: bool = True
    """False for a program that is built with `--cce-auto-sync=off`."""

    def options(self, file: Path, kind: str) -> list[str]:
        """For the preprocessor."""
        defines = [f"-D{name}" + ("" if value is None else f"={value}") for name, value in self.defines.items()]
        prelude = ["-include", "npusim/prelude.h"] * (file.suffix in (".asc", ".cce"))
        folders = [f"-I{path.absolute()}" for path in self.include_dirs]
        return ["-D__CCE__", *MACROS[kind], *defines, *folders, *aliases.options(), *prelude]


@dataclass(frozen=True)
class Build:
    """The libraries of a program."""

    runtime: Path
    libraries: dict[str, Path]
    """By HOST, VECTOR and CUBE. A kind that the program does not need is absent."""
    files: tuple[Path, ...]
    """The author's sources, and every header of theirs that those include."""
    auto_sync: bool


def build(sources: Sources, with_host: bool, with_cores: bool = True) -> Build:
    """Raises CompileError with the compiler's message."""
    for file in sources.files:
        if file.suffix not in SUFFIXES or not file.is_file():
            raise InputError(
                f"{file} is no {', '.join(SUFFIXES)} file" if file.exists() else f"there is no file {file}"
            )
    if not sources.files:
        raise InputError("there is no source to compile")
    toolchain.identity()
    title = sources.title or sources.files[0].name
    announce = functools.cache(lambda: print(f"npusim: compiling {title}", file=sys.stderr, flush=True))

    def preprocess(unit: tuple[str, Path]) -> str:
        kind, file = unit
        text = toolchain.preprocess(file.absolute(), sources.options(file, kind))
        return text + sources.epilogue * (file == sources.files[0])

    def compile_unit(unit: tuple[str, Path]) -> Path:
        text = dialect.rewrite(texts[unit], unit[0] == HOST)
        options = [*COMPILING, *(["-O1"] if unit[0] == HOST else ON_CORES), *["-g", "-O0"] * sources.debug]
        return cached(".o", (text, options), lambda path: _compile(text, options, path), announce)

    def link(kind: str) -> Path:
        inputs, options = (
            [*(path for unit, path in objects.items() if unit[0] == kind), runtime.result()],
            LINKING[kind == HOST],
        )
        key = inputs, options, [script.read_text() for script in sorted(NATIVE.glob("*.ld"))]
        return cached(".so", key, lambda path: toolchain.link(inputs, options, path), announce)

    with ThreadPoolExecutor(usable_cores()) as pool:
        runtime = pool.submit(_runtime)
        wanted = {VECTOR: with_cores, HOST: with_host, CUBE: with_cores}
        units = [(kind, file) for kind in wanted for file in sources.files if wanted[kind]]
        texts = dict(zip(units, pool.map(preprocess, units), strict=True))
        has_cube = any(
            CUBE_WORDS.search(text, *span)
            for (kind, _), text in texts.items()
            if kind == CUBE
            for span in authored(text)
        )
        units = [unit for unit in units if unit[0] == HOST or dialect.has_device_code(texts[unit])]
        units = [unit for unit in units if unit[0] != CUBE or has_cube]
        objects = dict(zip(units, pool.map(compile_unit, units), strict=True))
        kinds = list(dict.fromkeys(kind for kind, _ in units))
        libraries = dict(zip(kinds, pool.map(link, kinds), strict=True))
    return Build(runtime.result(), libraries, authored_files(list(texts.values())), sources.auto_sync)


def _compile(text: str, options: Sequence[str], output: Path) -> None:
    try:
        toolchain.compile_text(text, options, output)
    except toolchain.CompileError as error:
        if (lenient := dialect.defer_missing_members(text, str(error))) == text:
            raise
        toolchain.compile_text(lenient, options, output)


@functools.cache
def _runtime() -> Path:
    files = sorted(NATIVE.glob("*.cpp"))

    def make(path: Path) -> None:
        whole, compiled = path.with_suffix(".cpp"), path.with_suffix(".o")
        whole.write_text("".join(f'#include "{file.name}"\n' for file in files))
        text = toolchain.preprocess(whole, [f"-I{NATIVE}"])
        toolchain.compile_text(text, ["-O2", "-fvisibility=hidden"], compiled)
        toolchain.link([compiled], ["-pthread"], path)

    texts = [file.read_text() for file in [*files, *sorted(NATIVE.glob("*.h")), toolchain.INCLUDE / "npusim/bridge.h"]]
    return cached(".so", texts, make, lambda: None)


def authored_files(texts: list[str]) -> tuple[Path, ...]:
    """Those that these preprocessed texts come from, but for system headers and ours."""
    markers = {marker for text in texts for marker in MARKER.findall(text)}
    names = {name.encode().decode("unicode_escape").encode("latin-1") for name, flags in markers if "3" not in flags}
    return tuple(sorted(Path(os.fsdecode(name)) for name in names if not name.startswith(b"<")))
