"""A site whose lines are already known."""

from collections.abc import Iterable

from npusim.isa.stream import Location, Site


class FixedSite(Site):
    """A line of the host's program, or a call as a saved stream has it."""

    def __init__(self, locations: Iterable[Location] = (), subject: str = "") -> None:
        self._locations, self._subject = tuple(locations), subject

    @property
    def locations(self) -> tuple[Location, ...]:
        """The call itself, then its callers."""
        return self._locations

    @property
    def subject(self) -> str:
        """The author's name for what the call makes."""
        return self._subject
