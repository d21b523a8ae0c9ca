"""The error for bad input, shared by every layer."""


class InputError(ValueError):
    """A shape, flag or file that cannot be used. The command line prints it as one line and exits with status 2."""


class RefusedLaunch(InputError):
    """A launch that cannot start. Unlike a function's own refusal of a shape, it fails a verdict and a sweep."""

    place = ""
    """The author's line that asked for it, as "file:line: "."""
