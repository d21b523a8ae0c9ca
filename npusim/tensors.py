"""torch tensors as NumPy arrays, and back. It imports neither torch nor anything of the simulator."""

import functools
import sys
from typing import Any

import numpy as np

from npusim.errors import InputError

_NOT_IN_NUMPY = ("bfloat", "float8")  # torch and NumPy hand these to each other only as integers


def is_torch(value: object) -> bool:
    """Whether this is a torch tensor."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(tensor: Any) -> np.ndarray:
    """The same memory as a NumPy array. A tensor on the simulated card is copied to the host, as by `.cpu()`."""
    if not is_torch(tensor):
        return np.asarray(tensor)
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    if tensor.device.type not in ("cpu", "npu"):
        raise InputError(f"the tensor is on {tensor.device}: move it to the CPU first")
    try:
        tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
        if not name.startswith(_NOT_IN_NUMPY):
            return tensor.numpy()
        import ml_dtypes

        return tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).numpy().view(getattr(ml_dtypes, name))
    except (TypeError, AttributeError) as error:
        raise InputError(f"this tensor of {name} cannot be read as an array: {error}") from None


def like(result: np.ndarray, original: Any) -> Any:
    """`result` as the kind of tensor that `original` is, and on its device. On the host, the two share their memory."""
    if not is_torch(original):
        return result
    torch, name = sys.modules["torch"], result.dtype.name
    carrier = result.view(f"i{result.itemsize}") if name.startswith(_NOT_IN_NUMPY) else result
    return torch.from_numpy(carrier).view(getattr(torch, name)).to(original.device)


def without_gradient(result: Any, operation: str, *inputs: Any) -> Any:
    """Tie a result to those inputs that want a gradient, so that `backward` says that there is none."""
    wanting = [tensor for tensor in inputs if is_torch(tensor) and tensor.requires_grad]
    if not (wanting and is_torch(result) and result.is_floating_point()):
        return result
    return _no_gradient().apply(lambda: result, operation, *wanting)


@functools.cache
def _no_gradient() -> Any:
    import torch

    class NoGradient(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, result: Any, operation: str, *inputs: Any) -> Any:
            context.operation = operation
            return result()  # not an input itself, of which torch would return a view that cannot be changed

        @staticmethod
        def backward(context: Any, *gradients: Any) -> Any:
            raise NotImplementedError(
                f"npusim's {context.operation} has no gradient: "
                "detach its inputs, or call it in a torch.autograd.Function that has a backward"
            )

    return NoGradient
