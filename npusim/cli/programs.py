"""`npusim run` for a C++ program."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from npusim.ascendc import native
from npusim.ascendc.build import Build, Sources, build
from npusim.ascendc.launchers import with_launchers
from npusim.cli.process import collecting_seldom
from npusim.cli.session import Options, json_text, simulating
from npusim.errors import InputError

BROKEN_HEAP = "the program has broken its heap: look for an overrun or a double free of memory from new or malloc"


def run_sources(
    options: Options,
    words: list[str],
    include_dirs: Sequence[Path],
    defines: Sequence[str],
    debug: bool,
    auto_sync: bool,
) -> int:
    """`words` are the sources, and after a "--" the program's arguments. Returns the exit status."""
    end = words.index("--") if "--" in words else len(words)
    files, arguments = list(dict.fromkeys(map(Path, words[:end]))), words[end + 1 :]
    if strays := [str(file) for file in files if not (file.exists() or file.suffix[1:].isalpha())]:
        raise InputError(f"{strays[0]} is no source: the program's own arguments go after --")
    if missing := [folder for folder in include_dirs if not folder.is_dir()]:
        raise InputError(f"-I {missing[0]}: there is no such folder")
    sources = Sources(files, include_dirs, dict(map(_macro, defines)), debug=debug, auto_sync=auto_sync)
    named = [*files, *(Path(word.rpartition("=")[2]) for word in arguments)]
    with collecting_seldom(), ThreadPoolExecutor(1) as pool:  # the compiler works while the simulator is imported
        building = pool.submit(lambda: build(with_launchers(sources), with_host=True))
        with simulating(options, named) as session:
            from npusim.ascendc.host.serving import run_program

            session.log.subject = "program"
            with _last_words(building.result(), options.json):
                session.log.exit_status = run_program(building.result(), [files[0].stem, *arguments])
    return session.status


@contextmanager
def _last_words(built: Build, path: Path | None) -> Iterator[None]:
    """After the program has broken the heap, only native code can still give the verdict."""
    from npusim.runtime.verdict import Verdict

    verdict = Verdict((BROKEN_HEAP,))
    texts = f"{verdict}\n".encode(), path and bytes(path.absolute()), json_text(verdict).encode()
    leave = native.runtime(built.runtime).npusim_last_words
    leave(*texts)
    try:
        yield
    finally:
        leave(None, None, None)


def _macro(define: str) -> tuple[str, str | None]:
    name, equals, value = define.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*(\(.*\))?", name):
        raise InputError(f"-D takes NAME or NAME=VALUE, not {define!r}")
    return name, value if equals else None
