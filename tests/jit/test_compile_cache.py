"""Compiled code is loaded only if it is whole, and was made from today's sources."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import npusim
from npusim.jit import sources

FILES = {
    "figures.py": "N = 1\n",
    "words.py": "",
    "helper.py": "from npusim.jit.compiling import inline\nfrom .figures import N\nadd = inline(lambda x: x + N)\n",
    "top.py": """
import ctypes
from typing import TYPE_CHECKING
from npusim.jit.compiling import entry, routine
from npusim.toy import (
    helper,  # not words
)
if TYPE_CHECKING:
    from npusim.toy import words

def twice(x):
    return helper.add(helper.add(x))

def results():
    print(entry(twice)(0), ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(routine(twice, "C"))(10))
""",
    "__init__.py": "",
}


@pytest.fixture
def run(empty_folder):
    """Runs a small package that is compiled as ours is, and returns its results and whether it compiled."""
    home = Path(npusim.__file__).parent
    shutil.copytree(home / "jit", "npusim/jit")
    shutil.copy(home / "version.py", "npusim")
    Path("npusim/__init__.py").touch()
    Path("npusim/toy").mkdir()
    for name, text in FILES.items():
        Path("npusim/toy", name).write_text(text)

    def run(before="pass"):
        command = [sys.executable, "-B", "-c", f"from npusim.toy import top; {before}; top.results()"]
        done = subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": "cache"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), "compiling" in done.stderr

    return run


def test_only_what_the_code_imports_and_the_version_count(run):
    assert run() == ("2 12", True)
    Path("npusim/toy/words.py").write_text("NEW = 1")
    assert run() == ("2 12", False)
    Path("npusim/toy/figures.py").write_text("N = 20")
    assert run() == ("40 50", True)
    Path("npusim/version.py").write_text('__version__ = "99"')
    assert run() == ("40 50", True)


def test_a_file_edited_after_its_import_leaves_no_stale_code(run):
    assert run("open('npusim/toy/figures.py', 'w').write('N = 20')") == ("2 12", True)
    assert run() == ("40 50", True)


def test_a_damaged_file_is_a_miss_and_is_mended(run):
    run()
    first, second = Path("cache").rglob("*.nbc")
    first.with_suffix(".nbi").write_bytes(b"")
    code = bytearray(second.read_bytes())
    code[len(code) // 2] ^= 1
    second.write_bytes(code)
    assert [run(), run()] == [("2 12", True), ("2 12", False)]


def test_the_closure_holds_all_that_python_imports_for_it():
    """Checks the patterns against the interpreter, for the largest closure that we have."""
    program = (
        "import sys, npusim.check.hooks; print(*(n for n, m in sys.modules.items() if not hasattr(m, '__path__')))"
    )
    loaded = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout.split()
    assert {name for name in loaded if name.startswith("npusim.")} <= sources.closure("npusim.check.hooks")


def test_numbas_private_names_are_in_one_file():
    root = Path(__file__).parents[2]
    files = [path for folder in ("npusim", "kernels", "layouts", "viz") for path in (root / folder).rglob("*.py")]
    assert [path.name for path in files if "numba.core" in path.read_text(encoding="utf-8")] == ["internals.py"]
