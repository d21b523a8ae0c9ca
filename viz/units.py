"""Sizes and times as people read them."""


def byte_size(count: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= scale:
            return f"{count / scale:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count:.0f} B"


def percent(part: float, whole: float) -> str:
    return "<1%" if 0 < part < whole / 100 else f"{part / whole:.0%}"


def duration(microseconds: float, unit: str = "us") -> str:
    return f"{microseconds:,.{2 if microseconds < 100 else 1 if microseconds < 1000 else 0}f} {unit}"
