"""Every function, class and method that a user can reach has a docstring."""

import importlib
import inspect

import pytest

PACKAGES = (
    "ascendc "
    "asc asc.adv asc.lib.host asc.lib.runtime asc.runtime.config layouts kernels reference tune viz export sandbox"
)


def is_ours(value):
    return callable(value) and str(getattr(value, "__module__", "")).startswith("npusim")


def has_docstring(value):
    """A dataclass or a named tuple makes one up from its signature, which does not count."""
    return bool(value.__doc__) and not value.__doc__.startswith(f"{getattr(value, '__name__', '')}(")


def members(cls):
    for name in dir(cls):
        member = inspect.getattr_static(cls, name, None)
        for wrapped in ("fget", "func", "__func__"):  # of a property, a cached one, and a class or static method
            member = member if inspect.isfunction(member) else getattr(member, wrapped, member)
        if not name.startswith("_") and inspect.isfunction(member) and is_ours(member):
            yield name, member


@pytest.mark.parametrize("package", ["npusim", *(f"npusim.{name}" for name in PACKAGES.split())])
def test_public_names_have_docstrings(package):
    module = importlib.import_module(package)
    public = {name: value for name in module.__all__ if is_ours(value := getattr(module, name))}
    for name, cls in list(public.items()):
        public |= {f"{name}.{key}": member for key, member in members(cls)} if inspect.isclass(cls) else {}
    assert public and [name for name, value in public.items() if not has_docstring(value)] == []
