"""Streams and devices. A simulated launch has finished when it returns, so there is nothing to wait for."""

from npusim.runtime import current_device

__all__ = ["current_platform", "current_stream", "is_available", "synchronize"]


def current_stream() -> int:
    return 0


def current_platform() -> str:
    return current_device().chip.name


def is_available() -> bool:
    return True


def synchronize(timeout: int = 0) -> None:
    pass
