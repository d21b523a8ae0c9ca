"""A kernel's arguments as global tensors."""

from npusim import asc


class bind:
    """Used as a function. pyasc builds a jit function for one element type only, and refuses a plain one."""

    def __new__(cls, address: asc.GlobalAddress) -> asc.GlobalTensor:  # type: ignore[misc]
        tensor = asc.GlobalTensor()
        tensor.set_global_buffer(address)
        return tensor
