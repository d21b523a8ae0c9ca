"""Runs a script or a module as `python` would, with the simulator for its card."""

import importlib.util
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from npusim.errors import InputError
from npusim.sandbox import install


def check_script(script: str) -> None:
    path = Path(script)
    if not (path.is_file() or (path / "__main__.py").is_file()):
        hint = "; for a module, use -m" if not path.exists() and path.suffix != ".py" else ""
        raise InputError(f"{script} is not a Python script{hint}" if path.exists() else f"no such file: {script}{hint}")


def run_script(script: str, args: Sequence[str], module: bool = False) -> int:
    """Launches go to the current Device. Returns the script's exit status, after printing its traceback if it has one.

    KernelError, InputError and KeyboardInterrupt pass on, for the caller to report.
    """
    from npusim.asc import tracebacks
    from npusim.check.findings import KernelError

    install()
    argv, path = sys.argv, list(sys.path)
    sys.argv = [script, *args]
    sys.path.insert(0, str(Path.cwd() if module else Path(script).resolve().parent))
    try:
        if module:
            _check_module(script)
            runpy.run_module(script, run_name="__main__", alter_sys=True)
        else:
            check_script(script)
            runpy.run_path(str(Path(script).absolute()), run_name="__main__")
    except SystemExit as exit:
        if isinstance(exit.code, int | None):
            return exit.code or 0
        print(exit.code, file=sys.stderr)
        return 1
    except KernelError:
        raise
    except InputError as error:
        raise InputError(f"{tracebacks.last_line(error)}{error}") from None
    except KeyboardInterrupt as error:
        print(f"\n{tracebacks.last_line(error)}interrupted", file=sys.stderr)
        raise
    except Exception as error:
        tracebacks.trim(error)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    finally:
        sys.argv, sys.path[:] = argv, path
    return 0


def _check_module(name: str) -> None:
    try:
        spec = importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(name := f"{name}.__main__")
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot run {name}: {error}") from None
    if spec is None:
        raise InputError(f"no module named {name}")
