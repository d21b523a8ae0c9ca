"""`npusim run FOLDER`, for a folder that `npusim export` wrote."""

from dataclasses import replace
from pathlib import Path

from npusim.cli.session import Options, simulating
from npusim.errors import InputError


def is_export(path: Path) -> bool:
    """Whether this is a kernel's folder, or the one that holds those."""
    return path.is_dir() and not (path / "__main__.py").exists() and bool(_bundles(path))


def _bundles(path: Path) -> list[Path]:
    return [path] if (path / "launch.json").exists() else sorted(file.parent for file in path.glob("*/launch.json"))


def run_export(options: Options, path: Path) -> int:
    """Run each kernel there on the chip that it was exported for, unless another is named. Gives the exit status."""
    from npusim.export import read_manifest, run_bundle

    folders = _bundles(path)
    if len(chips := {options.chip or read_manifest(folder)["chip"] for folder in folders}) > 1:
        raise InputError(f"the kernels in {path} were exported for different chips: run one folder, or give --chip")
    patterns = "*.cpp", "build.sh", "launch.json", "*/*.bin"
    files = [file for folder in folders for pattern in patterns for file in folder.glob(pattern)]
    with simulating(replace(options, chip=chips.pop()), files) as session:
        for folder in folders:
            outcome = run_bundle(folder)
            session.remarks += [f"{outcome.run.kernel}: {line}" for line in outcome.differences]
            compared = [each for each in (session.comparison, outcome.comparison) if each]
            session.comparison = min(compared, key=lambda c: (c["passed"], -c["max_abs_error"]), default=None)
    return session.status
