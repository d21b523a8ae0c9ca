"""The pytest plugin. It does nothing, and imports nothing heavy, until `--npusim` or its fixture asks for it."""

import unittest
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pytest

from npusim.errors import InputError
from npusim.sandbox import install

if TYPE_CHECKING:
    from npusim.runtime import Device
    from npusim.runtime.launch_log import LaunchLog

DEVICE = pytest.StashKey["Device"]()
BUDGET = "npusim_max_time_us"
LOG = pytest.StashKey["LaunchLog"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--npusim` and its options."""
    group = parser.getgroup("npusim")
    group.addoption("--npusim", action="store_true", help="run pyasc kernels on the simulator")
    group.addoption("--npusim-chip", metavar="NAME", help="the chip to simulate, whichever the tests choose")
    group.addoption("--npusim-keep-going", action="store_true", help="finish each launch, and fail the test afterwards")
    group.addoption("--npusim-ignore", metavar="KIND", action="append", default=[], help="leave out a kind of finding")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest may import `asc`, so ours must be there first."""
    if early_config.known_args_namespace.npusim:  # a conftest.py may import asc
        install()


def pytest_configure(config: pytest.Config) -> None:
    """With `--npusim`, set up the session's Device."""
    config.addinivalue_line("markers", f"{BUDGET}(us): fail if the test's launches take more simulated time")
    if config.option.npusim:
        install()
        config.add_cleanup((stack := ExitStack()).close)
        try:  # for launches and set_platform outside any test
            config.stash[DEVICE] = stack.enter_context(_new_device(config).as_default())
        except InputError as error:
            raise pytest.UsageError(str(error)) from None


def _log(config: pytest.Config) -> "LaunchLog":
    from npusim.runtime.launch_log import LaunchLog

    return config.stash.setdefault(LOG, LaunchLog())


def _new_device(config: pytest.Config) -> "Device":
    from npusim.runtime import Device

    option = config.option
    device = Device(
        option.npusim_chip, keep_going=option.npusim_keep_going, ignore=option.npusim_ignore, log=_log(config)
    )
    if DEVICE in config.stash:
        device.chip = config.stash[DEVICE].chip
    return device


@pytest.fixture
def npusim_device(request: pytest.FixtureRequest) -> Iterator["Device"]:
    """The Device that this test's kernels run on. Its `runs` lists their launches."""
    with _new_device(request.config).as_default() as device:
        request.node.stash[DEVICE] = device
        yield device


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    """Give the test a Device of its own, and judge its fixtures' launches."""
    __tracebackhide__ = True
    names: Any = getattr(item, "fixturenames", None)
    if (
        (item.config.option.npusim or item.get_closest_marker(BUDGET))
        and names is not None
        and "npusim_device" not in names
    ):
        names.append("npusim_device")
    return (yield from _judged(item, "setup"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Fail the test if one of its launches has failed."""
    __tracebackhide__ = True
    return (yield from _judged(item, "call"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    """Judge the launches that its fixtures make as they end."""
    __tracebackhide__ = True
    return (yield from _judged(item, "teardown"))


def _judged(item: pytest.Item, phase: str) -> Generator[None, None, None]:
    """Run one phase of a test, and fail it if the launches since the last phase have failed."""
    __tracebackhide__ = True
    marker = item.get_closest_marker(BUDGET)
    if not (item.config.option.npusim or marker or "npusim_device" in getattr(item, "fixturenames", ())):
        return (yield)
    from npusim.messages.findings import KernelError
    from npusim.runtime.verdict import Verdict, checked_budget

    log = _log(item.config)
    budget = checked_budget(next(iter([*marker.args, *marker.kwargs.values()]), None)) if marker else None
    try:
        with _excusing(log):
            yield
    except KernelError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    finally:
        runs, refusals, faults = log.runs, log.refusals, log.faults
        log.runs, log.refusals, log.faults = [], [], []
        if lesser := [str(finding) for run in runs for finding in run.findings if finding.severity != "error"]:
            item.add_report_section(phase, "npusim", "\n".join(lesser))
    # A test that makes a Device of its own keep going has asked for the errors as data.
    ours = {run for stash in (item.stash, item.config.stash) if DEVICE in stash for run in stash[DEVICE].runs}
    runs = [run for run in runs if run in ours or not (run._kept_going and run.errors)]
    verdict = Verdict.of(runs, refusals, script_failures=faults, max_time_us=budget if phase == "call" else None)
    if verdict.failures:
        errors = [str(error) for run in runs for error in run.errors]
        slowest = max(runs, key=lambda run: run.time_us or 0).diagnosis if budget and runs and not errors else None
        pytest.fail("\n".join([*errors, str(verdict), str(slowest or "")]).rstrip(), pytrace=False)
    if runs and verdict.unchecked:
        item.user_properties.append(("npusim", str(verdict)))
    return None


@contextmanager
def _excusing(log: "LaunchLog") -> Iterator[None]:
    """A failure that `pytest.raises` or `assertRaises` expects leaves the log. One that is merely caught stays."""
    from npusim.asc.python.tracebacks import describe

    def excuse(error: BaseException) -> None:
        text, run = describe(error), log.run_of(error)
        log.refusals[:] = [refusal for refusal in log.refusals if refusal is not error]
        log.faults[:] = [fault for fault in log.faults if fault != text and fault not in str(error)]
        log.runs[:] = [each for each in log.runs if each is not run and each.exception != text]

    def excusing(leave: Callable[..., bool]) -> Callable[..., bool]:
        def __exit__(block: object, kind: object, error: BaseException | None, traceback: object) -> bool:
            __tracebackhide__ = True
            if error is not None:  # if it is not the one that was expected, it fails the test itself
                excuse(error)
            return leave(block, kind, error, traceback)

        return __exit__

    with pytest.MonkeyPatch.context() as patch:
        for block in (pytest.raises(Exception), unittest.TestCase().assertRaises(Exception)):
            patch.setattr(type(block), "__exit__", excusing(type(block).__exit__))
        yield


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Count the passed tests by their verdicts."""
    reports = terminalreporter.stats.get("passed", ())
    verdicts = Counter(text for report in reports for name, text in report.user_properties if name == "npusim")
    for text, count in verdicts.items():
        terminalreporter.write_line(f"npusim, in {count:,} of the tests: {text}", yellow=True)
