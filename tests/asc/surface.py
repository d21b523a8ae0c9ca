"""Run by the real pyasc's Python: prints its public names as JSON, with each call form and each enumeration."""

import enum
import importlib
import inspect
import json
import sys
import typing


def forms(function, skipped):
    """For each overload: the name of each parameter, its kind, and whether it may be left out."""
    found = []
    for form in typing.get_overloads(function) or [function]:
        parameters = list(inspect.signature(form).parameters.values())[skipped:]
        internal = any(
            "handle" in p.name or p.name == "arg0" or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters
        )
        if not internal:
            found.append([(p.name, p.kind.name, p.default is not p.empty) for p in parameters])
    return found


def describe(value):
    if isinstance(value, enum.EnumType):
        return {"members": {name: member.value for name, member in value.__members__.items()}}
    if inspect.isclass(value):
        methods = inspect.getmembers(value, inspect.isfunction)
        public = {name: method for name, method in methods if name == "__init__" or not name.startswith("_")}
        bound = {name: not isinstance(inspect.getattr_static(value, name), staticmethod) for name in public}
        return {"methods": {name: forms(method, bound[name]) for name, method in public.items()}}
    return {"forms": forms(value, 0)} if inspect.isfunction(value) else {}


# The host's classes fetch their attributes from the toolkit, which is not here.
del importlib.import_module("asc.lib.host.wrappers").ProxyMeta.__getattribute__
surface = {}
for path in sys.argv[1:]:
    module = importlib.import_module(path)
    own = [name for name, value in vars(module).items() if str(getattr(value, "__module__", "")).startswith(path)]
    names = [name for name in getattr(module, "__all__", own) if name[0] != "_" and hasattr(module, name)]
    values = {name: getattr(module, name) for name in names if not name.endswith(("Base", "Meta"))}
    surface |= {f"{path}:{name}": describe(value) for name, value in values.items() if not inspect.ismodule(value)}
print(json.dumps(surface, default=str))
