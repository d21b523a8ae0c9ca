"""The pytest plugin. It does nothing, and imports nothing heavy, until `--npusim` or its fixture asks for it."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from npusim.errors import InputError
from npusim.sandbox import install

if TYPE_CHECKING:
    from npusim.runtime import Device

DEVICE = pytest.StashKey["Device"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("npusim")
    group.addoption("--npusim", action="store_true", help="run pyasc kernels on the simulator")
    group.addoption("--npusim-chip", metavar="NAME", help="the chip to simulate, whichever the tests choose")
    group.addoption("--npusim-keep-going", action="store_true", help="finish each launch, and fail the test afterwards")
    group.addoption("--npusim-ignore", metavar="KIND", action="append", default=[], help="leave out a kind of finding")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.npusim:  # a conftest.py may import asc
        install()


def pytest_configure(config: pytest.Config) -> None:
    if config.option.npusim:
        install()
        try:
            device = _new_device(config).__enter__()  # for launches and set_platform outside any test
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        config.stash[DEVICE] = device
        config.add_cleanup(device.__exit__)


def _new_device(config: pytest.Config) -> "Device":
    from npusim.runtime import Device

    option = config.option
    device = Device(option.npusim_chip, keep_going=option.npusim_keep_going, ignore=option.npusim_ignore)
    if DEVICE in config.stash:
        device.chip = config.stash[DEVICE].chip
    return device


@pytest.fixture
def npusim_device(request: pytest.FixtureRequest) -> Iterator["Device"]:
    """The Device that this test's kernels run on. Its `runs` lists their launches."""
    with _new_device(request.config) as device:
        request.node.stash[DEVICE] = device
        yield device


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    names: Any = getattr(item, "fixturenames", None)
    if item.config.option.npusim and names is not None and "npusim_device" not in names:
        names.append("npusim_device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if DEVICE not in item.stash:
        return (yield)
    from npusim.check.findings import KernelError

    device = item.stash[DEVICE]
    try:
        yield
    except KernelError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    finally:
        findings = [finding for run in device.runs for finding in run.findings]
        if lesser := [str(finding) for finding in findings if finding.severity != "error"]:
            item.add_report_section("call", "npusim", "\n".join(lesser))
    if device.keep_going and (errors := [str(finding) for finding in findings if finding.severity == "error"]):
        pytest.fail("\n".join(errors), pytrace=False)
    return None
