"""Tables of figures that cannot be changed, so that Devices can share them."""

from typing import Any, NoReturn


class Figures(dict[str, Any]):
    """Unlike a mapping proxy, it can be pickled, copied and written as JSON."""

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError("a chip's figures are read-only: `npusim chips NAME` prints them as a file to edit")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Figures, (dict(self),)


def frozen(value: Any) -> Any:
    """A copy of a table, list or number that is read-only at every depth."""
    if isinstance(value, dict):
        return Figures({key: frozen(each) for key, each in value.items()})
    return tuple(value) if isinstance(value, list) else value
