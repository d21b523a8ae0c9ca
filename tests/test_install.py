"""The package works once installed, outside the checkout."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from command_line import run_npusim

import npusim

ROOT = Path(__file__).parents[1]
FOLDERS = "npusim", "kernels", "layouts", "viz"


def test_the_version_is_that_of_the_distribution(capsys):
    assert npusim.__version__ == importlib.metadata.version("npusim")
    assert run_npusim(capsys, "--version") == f"npusim {npusim.__version__}\n"


def test_every_dependency_has_a_floor_to_test():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = subprocess.run([sys.executable, ROOT / ".ci/floors.py"], check=True, capture_output=True, text=True).stdout
    wanted = project["dependencies"] + [
        each for key in ("cluster", "cpp") for each in project["optional-dependencies"][key]
    ]
    assert {re.split("[<>=!~]", each)[0] for each in wanted} <= {pin.split("==")[0] for pin in pins.split()}


def test_layouts_and_references_load_without_numba():
    code = "import sys, npusim.layouts, npusim.reference, npusim.cli; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture
def source(tmp_path):
    """A copy, so that builds side by side do not meet in one folder."""
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path / "source")
    return tmp_path / "source"


def wheel_of(source):
    subprocess.run([sys.executable, "-m", "build", "--wheel", source], check=True, capture_output=True)
    return next(source.glob("dist/*.whl"))


def url_of(source):
    for command in ("init", "add .", "-c user.name=test -c user.email= commit -m source"):
        subprocess.run(["git", *command.split()], cwd=source, check=True, capture_output=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel_of, url_of])
def test_python_and_cpp_run_from_an_install_and_write_nothing_into_it(package, source, empty_folder):
    site = empty_folder / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package(source)]
    subprocess.run(pip, check=True, capture_output=True)
    installed = sorted(site.rglob("*"))
    for folder in FOLDERS:
        home = site / "npusim" / folder.removeprefix("npusim")
        files = (path.relative_to(source / folder) for path in (source / folder).rglob("*") if path.is_file())
        assert [file for file in files if not (home / file).exists()] == []
    assert not {"kernels", "layouts", "viz"} & {path.name for path in site.iterdir()}
    options = {"env": os.environ | {"PYTHONPATH": str(site)}, "check": True, "capture_output": True, "text": True}
    where = subprocess.run([sys.executable, "-c", "import npusim.viz as v; print(v.__file__)"], **options).stdout
    assert Path(where.strip()).is_relative_to(site)
    command = [site / "bin/npusim", "attention", "--seq", "64", "--plot", "a.png", "--report", "a.html"]
    assert "out matches the reference" in subprocess.run(command, **options).stdout
    command = [site / "bin/npusim", "run", ROOT / "examples/01_add.asc"]
    assert "add: correct" in subprocess.run(command, **options).stdout
    assert sorted(site.rglob("*")) == installed
