"""Runs programs that were written for pyasc and the card."""

__all__ = ["install"]


def install() -> None:
    """From now on in this process, `import asc` and `import torch_npu` give the simulator's."""
    from npusim.sandbox import imports

    imports.install()
