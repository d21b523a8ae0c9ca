"""Runs a script or a module as `python` would, with the simulator for its card."""

import gc
import importlib.util
import runpy
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

from npusim.errors import InputError
from npusim.sandbox import install


def check_script(script: str) -> None:
    """Raises InputError unless this is a file, or a folder with a `__main__.py`."""
    path = Path(script)
    if not (path.is_file() or (path / "__main__.py").is_file()):
        hint = "; for a module, use -m" if not path.exists() and path.suffix != ".py" else ""
        raise InputError(f"{script} is not a Python script{hint}" if path.exists() else f"no such file: {script}{hint}")


def run_script(script: str, args: Sequence[str], module: bool = False) -> int:
    """Launches go to the current Device. Returns the script's exit status, after printing its traceback if it has one.

    Why it failed, in any thread, goes into the Device's log. KernelError, InputError and KeyboardInterrupt pass on, for
    the caller to report.
    """
    from npusim.asc.python import tracebacks
    from npusim.messages.findings import KernelError
    from npusim.runtime import current_device
    from npusim.runtime.launch_log import LaunchLog

    def end_thread(ending: threading.ExceptHookArgs) -> None:
        error = ending.exc_value
        if isinstance(error, Exception) and not log.holds(error):
            tracebacks.trim(error)
            log.faults.append(tracebacks.describe(error))
        if not (isinstance(error, KernelError) and log.run_of(error)):  # its findings have been printed
            hook(threading.ExceptHookArgs([ending.exc_type, error, error and error.__traceback__, ending.thread]))

    install()
    log = current_device().log or LaunchLog()
    argv, path, hook, older = sys.argv, list(sys.path), threading.excepthook, set(threading.enumerate())
    sys.argv, threading.excepthook = [script, *args], end_thread
    sys.path.insert(0, str(Path.cwd() if module else Path(script).resolve().parent))
    try:
        try:
            if module:
                _check_module(script)
                runpy.run_module(script, run_name="__main__", alter_sys=True)
            else:
                check_script(script)
                runpy.run_path(str(Path(script).absolute()), run_name="__main__")
        except SystemExit as exit:
            if isinstance(exit.code, int | None):
                log.exit_status = int(exit.code or 0)
            else:
                print(exit.code, file=sys.stderr)
                log.faults.append(f"{tracebacks.last_line(exit)}{exit.code}")
                log.exit_status = 1
        except (KernelError, InputError):
            raise
        except Exception as error:
            tracebacks.trim(error)
            sys.excepthook(type(error), error, error.__traceback__)
            log.faults.append(tracebacks.describe(error))
            log.exit_status = 1
        _join_threads(older)
    except InputError as error:
        raise InputError(tracebacks.describe(error)) from None
    except KeyboardInterrupt as error:
        print(f"\n{tracebacks.last_line(error)}interrupted", file=sys.stderr)
        raise
    finally:
        sys.argv, sys.path[:], threading.excepthook = argv, path, hook
    return log.exit_status


def _join_threads(older: set[threading.Thread]) -> None:
    """Python waits for a script's threads before it exits, and their launches belong to the verdict."""
    while threads := [thread for thread in threading.enumerate() if not (thread.daemon or thread in older)]:
        for each in gc.get_objects():
            if issubclass(type(each), Executor) and _owns_any(each, threads):  # its workers would wait for ever
                each.shutdown()
        for thread in threads:
            thread.join()


def _owns_any(pool: Executor, threads: list[threading.Thread]) -> bool:
    parts = [part for held in vars(pool).values() for part in (tuple(held) if isinstance(held, set) else [held])]
    return any(part is thread for part in parts for thread in threads)


def _check_module(name: str) -> None:
    try:
        spec = importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(name := f"{name}.__main__")
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot run {name}: {error}") from None
    if spec is None:
        raise InputError(f"no module named {name}")
