"""torch tensors as NumPy arrays and back, and their gradients. It needs neither torch nor the simulator."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from npusim.errors import InputError

Backward = Callable[..., dict[str, Any]]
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


def wants_gradient(*inputs: Any) -> bool:
    """Whether autograd will ask for the gradient of any of these."""
    return any(is_torch(x) and x.requires_grad for x in inputs) and sys.modules["torch"].is_grad_enabled()


def with_gradient(
    results: Sequence[Any], arguments: dict[str, Any], backward: Backward, unsaved: dict[str, Any] | None = None
) -> tuple[Any, ...]:
    """Tie results to the tensors among `arguments`, for torch's autograd. Without a need, they come back as they are.

    `backward` gets the arguments, which torch has kept and checked for changes; the names that want a gradient; and
    the results' gradients. It returns gradients by name. A result that it needs goes among the arguments too, and an
    input that it does not need in `unsaved`.
    """
    inputs = {name: value for name, value in (arguments | (unsaved or {})).items() if wants_gradient(value)}
    if not (inputs and all(map(is_torch, results))):
        return tuple(results)
    tensors = {name: value for name, value in arguments.items() if is_torch(value)}
    others = {name: value for name, value in arguments.items() if name not in tensors}
    return _function().apply(lambda: (results, tensors, others, list(inputs), backward), *inputs.values())


def without_gradient(result: Any, operation: str, *inputs: Any) -> Any:
    """Tie a result to those inputs that want a gradient, so that `backward` says that there is none."""

    def refuse(*ignored: Any) -> NoReturn:
        raise NotImplementedError(
            f"npusim's {operation} has no gradient: "
            "detach its inputs, or call it in a torch.autograd.Function that has a backward"
        )

    return with_gradient([result], {}, refuse, unsaved={str(number): x for number, x in enumerate(inputs)})[0]


@functools.cache
def _function() -> Any:
    import torch

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, call: Any, *inputs: Any) -> Any:
            # The results are no inputs themselves, of which torch would return views that cannot be changed.
            results, tensors, context.others, context.wanting, context.differentiate = call()
            context.names = list(tensors)
            context.save_for_backward(*tensors.values())
            return tuple(results)

        @staticmethod
        def backward(context: Any, *gradients: Any) -> Any:
            arguments = context.others | dict(zip(context.names, context.saved_tensors, strict=True))
            with torch.no_grad():
                found = context.differentiate(arguments, context.wanting, *gradients)
            sources = *arguments.values(), *gradients  # these matter only for a second derivative
            return None, *(without_gradient(found[name].detach(), "gradient", *sources) for name in context.wanting)

    return Kernel
