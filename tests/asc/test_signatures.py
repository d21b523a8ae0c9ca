"""Our names and call forms against those of the real pyasc."""

import importlib
import inspect
import json
import subprocess
from pathlib import Path

import pytest
from pyasc import pyasc_python

from npusim.asc.unsupported import StandIn

MODULES = "asc", "asc.language.adv", "asc.runtime.config", "asc.lib.runtime", "asc.lib.host.wrappers"
TRANSLATOR_METHODS = {"to_ir", "from_ir", "get_ir_type", "addressof", "pack", "ensure_shape", "unwrap"}
# Here pyasc's overloads describe calls that pyasc itself refuses, or that do nothing.
MISDESCRIBED = {"get_matmul_api_tiling", "UnaryRepeatParams", "set_global_buffer", "set_sparse"}
DRIVER_ENUMERATIONS = {"DeviceModuleType", "DeviceInfoType"}  # we have just the members that count cores


@pytest.fixture(scope="module")
def surface():
    command = [pyasc_python(), "-P", Path(__file__).with_name("surface.py"), *MODULES]
    return json.loads(subprocess.run(command, capture_output=True, check=True, text=True).stdout)


def ours(name):
    path, name = name.split(":")
    return getattr(
        importlib.import_module(f"npusim.{path.replace('.language', '').removesuffix('.wrappers')}"), name, None
    )


def supported(surface, part):
    names = [name for name in surface if part in surface[name] and name.split(":")[1] not in MISDESCRIBED]
    return {name: (ours(name), surface[name][part]) for name in names if type(ours(name)) is not StandIn}


def refused_calls(function, forms, leading=()):
    """Each form is tried by position, by keyword, and with only what it requires."""
    for form in forms:
        names = [name for name, _, _ in form]
        required = [name for name, _, optional in form if not optional]
        most = sum(kind != "KEYWORD_ONLY" for _, kind, _ in form)
        least = sum(kind == "POSITIONAL_ONLY" for _, kind, _ in form)
        for given, split in ((names, most), (names, least), (required, least)):
            args, keywords = given[:split], given[split:]
            try:
                inspect.signature(function).bind(*leading, *args, **dict.fromkeys(keywords))
            except TypeError as error:
                yield f"{names}: {error}"
                break


def test_every_name_is_here_or_says_why_not(surface):
    assert len(surface) > 300
    assert [name for name in surface if ours(name) is None] == []


def test_enumerations_have_the_same_members(surface):
    for name, (own, members) in supported(surface, "members").items():
        if name.split(":")[1] in DRIVER_ENUMERATIONS:
            members = {key: members[key] for key in own.__members__}
        assert {key: own[key].value for key in members if key in own.__members__} == members, name


def test_functions_take_every_call_form(surface):
    functions = supported(surface, "forms")
    assert [(name, *why) for name, (own, forms) in functions.items() if (why := [*refused_calls(own, forms)])] == []


def test_classes_have_every_method_and_take_every_call_form(surface):
    problems = []
    for name, (own, methods) in supported(surface, "methods").items():
        for method in methods.keys() - TRANSLATOR_METHODS - MISDESCRIBED:
            found = own if method == "__init__" else getattr(own, method, None)
            if found is None:
                problems.append(f"{name}.{method} is missing")
            elif type(found) is not StandIn and found is not range:
                leading = ["self"] * inspect.isfunction(inspect.getattr_static(own, method) if found is not own else 0)
                problems += [f"{name}.{method}{why}" for why in refused_calls(found, methods[method], leading)]
    assert sorted(problems) == []
