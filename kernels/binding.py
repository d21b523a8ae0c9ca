"""A kernel's arguments as global tensors."""

from npusim import asc


def bind(address: asc.GlobalAddress) -> asc.GlobalTensor:
    """Not a jit function, because pyasc builds each of those for one element type only."""
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor
