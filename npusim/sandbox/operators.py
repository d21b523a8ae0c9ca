"""torch's operators on the card. The CPU's code computes them, under the card's rules on devices and on memory."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._ops import OpOverload

from npusim.host_lines import host_site
from npusim.runtime import transfers
from npusim.sandbox import host_empty, undefined
from npusim.sandbox.nests import leaves, mapped
from npusim.sandbox.storage import (
    CARD,
    HOST,
    WITHOUT_DATA,
    adopt,
    allocation_of,
    bytes_of,
    empty_like,
    new_storage,
    on_card,
    point,
    twin,
)

aten = torch.ops.aten
VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "is_set_to")
REPOINTING = ("set_.source_Storage_storage_offset", "set_.source_Storage", "set_.source_Tensor")
# These have no code for the CPU as such: they choose it by the device, and know none for ours.
CHOOSERS = ("convolution", "_convolution", "convolution_backward")


@functools.cache
def overload(name: str) -> OpOverload:
    """An operator by a name such as "add.Tensor"."""
    packet, _, variant = name.partition(".")
    return getattr(getattr(aten, packet), variant or "default")


def names_with(key: str) -> list[str]:
    """The operators that have code for this dispatch key."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return [name.removeprefix("aten::") for name in names if name.startswith("aten::")]


def register() -> list[torch.library.Library]:
    """The operators last as long as the result does."""
    kernels: dict[str, Callable[..., Any]] = {
        name: functools.partial(_run_by_name, name) for name in (*names_with("CPU"), *CHOOSERS)
    }
    kernels |= {name: functools.partial(overload(name).redispatch, WITHOUT_DATA) for name in VIEWS + REPOINTING}
    kernels |= {name: functools.partial(_empty, overload(name)) for name in ("empty.memory_format", "empty_strided")}
    kernels |= {"copy_": _copy, "resize_": _resize, "set_": lambda tensor: point(tensor, new_storage(0), 0, [0], [1])}
    kernels |= {"record_stream": lambda tensor, stream: None, "_to_copy": _to_copy}
    kernels |= {"_has_compatible_shallow_copy_type": _can_swap_data}
    ours, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for name, kernel in kernels.items():
        ours.impl(name, kernel, "PrivateUse1")
    others.fallback(_run, "PrivateUse1")
    return [ours, others]


def _empty(operator: OpOverload, *args: Any, **options: Any) -> torch.Tensor:
    if (device := options.get("device")) and device.index:
        raise RuntimeError(f"npusim simulates one card, npu:0, so there is no {device}")
    return empty_like(operator(*args, **options | {"device": "meta", "pin_memory": False}))


def _to_copy(tensor: torch.Tensor, **options: Any) -> Any:
    """A copy has finished when it returns, so it needs no pinned memory."""
    return aten._to_copy.default.redispatch(WITHOUT_DATA, tensor, **options | {"non_blocking": False})


def _can_swap_data(*tensors: torch.Tensor) -> bool:
    """With this, `module.npu()` keeps its parameters' identity, and so tied weights stay tied."""
    return all(tensor.layout == torch.strided and tensor.device in (CARD, HOST) for tensor in tensors)


def _resize(tensor: torch.Tensor, shape: Sequence[int], **options: Any) -> Any:
    if tuple(shape) == tensor.shape and not options.get("memory_format"):
        return tensor
    model = torch.empty(shape, dtype=tensor.dtype, device="meta", **options)
    storage: Any = tensor.untyped_storage()
    if (size := tensor.storage_offset() * tensor.element_size() + model.nbytes) > storage.nbytes():
        old, storage = storage.allocation, new_storage(size)
        transfers.copy(*(each.array("u1", (old.size,), (1,), 0) for each in (storage.allocation, old)))
    return point(tensor, storage, tensor.storage_offset(), model.shape, model.stride())


def _copy(target: torch.Tensor, source: Any, non_blocking: bool = False) -> torch.Tensor:
    if not isinstance(source, torch.Tensor):
        source = torch.tensor(source, dtype=target.dtype, device=HOST)
    if source.is_meta or target.is_meta:
        if not target.is_meta:
            raise NotImplementedError("Cannot copy out of meta tensor; no data!")
        return target
    shadow, origin = (undefined.shadow(source), allocation_of(source)) if on_card(source) else host_empty.shadow(source)
    if shadow is not None and not on_card(target):
        transfers.report_use(bytes_of(source), transfers.COPIED, host_site())
    if on_card(target):
        undefined.before_write(target)
    (twin(target) if on_card(target) else target.detach()).copy_(twin(source) if on_card(source) else source.detach())
    if on_card(target):
        if shadow is not None and source.dtype != target.dtype:
            shadow = undefined.whole_elements(shadow.any(-1))
        undefined.after_write(target, shadow, origin)
    return target


def _run_by_name(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _run(overload(name), *args, **kwargs)


@functools.cache
def _parameters(operator: OpOverload) -> list[str]:
    return [parameter.name for parameter in operator._schema.arguments]


@functools.cache
def _strict_tensors(operator: OpOverload) -> list[int]:
    """The positions of the parameters that take a tensor, but from Python no number."""
    if torch._C._should_allow_numbers_as_tensors(operator.overloadpacket.__name__):
        return []
    return [at for at, each in enumerate(operator._schema.arguments) if isinstance(each.type, torch.TensorType)]


def _with_tensors(operator: OpOverload, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """torch wraps the 2 of `x % 2` in a tensor, but hands it to us as a number again."""
    numbers = [at for at in _strict_tensors(operator) if at < len(args) and isinstance(args[at], int | float | complex)]
    if not numbers:
        return args
    peer = next(value for value in args if isinstance(value, torch.Tensor))
    return tuple(
        torch.scalar_tensor(value, dtype=torch.result_type(peer, value), device=HOST) if at in numbers else value
        for at, value in enumerate(args)
    )


def _run(operator: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    args = _with_tensors(operator, args)
    given = dict(zip(_parameters(operator), args, strict=False)) | kwargs
    _check_devices(operator, given)
    written, read = undefined.roles(operator, given)
    twins = {}

    def for_the_cpu(value: Any) -> Any:
        if isinstance(value, torch.device):
            return HOST
        if not on_card(value):
            return value
        if id(value) not in twins:  # an empty `out` is given its size by the operator
            resizable = not value.numel() and any(value is tensor for tensor in written)
            twins[id(value)] = value.new_empty(value.shape, device=HOST) if resizable else twin(value)
        return twins[id(value)]

    doubtful = [tensor for tensor in read if undefined.is_in(tensor)]
    args, kwargs = mapped(for_the_cpu, (args, kwargs))
    changed = [twins[id(tensor)] for tensor in written]
    shadows = undefined.follow(operator, args, kwargs, [(t, twins[id(t)]) for t in doubtful], changed)
    for tensor in written:
        undefined.before_write(tensor)
    result = operator(*args, **kwargs)

    for tensor, ours in zip(written, changed, strict=True):
        if (ours.shape, ours.stride()) != (tensor.shape, tensor.stride()):
            storage = tensor.untyped_storage() if tensor.numel() else adopt(ours).untyped_storage()
            point(tensor, storage, ours.storage_offset(), ours.shape, ours.stride())
    originals = {id(ours): tensor for tensor, ours in zip(written, changed, strict=True)}

    def for_the_card(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return originals[id(value)] if id(value) in originals else adopt(_unshared(value, args, kwargs))

    result = mapped(for_the_card, result)
    for tensor, shadow in zip([*written, *filter(on_card, leaves(result))], shadows, strict=False):
        undefined.after_write(tensor, shadow, allocation_of(doubtful[0]) if doubtful else None)
    return result


def _unshared(result: torch.Tensor, *inputs: Any) -> torch.Tensor:
    """A few operators hand back an input where there is nothing to do, and two allocations must not overlap."""
    address = result.untyped_storage().data_ptr()
    tensors = (value for value in leaves(inputs) if isinstance(value, torch.Tensor))
    return result.clone() if any(t.untyped_storage().data_ptr() == address for t in tensors) else result


def _check_devices(operator: OpOverload, given: dict[str, Any]) -> None:
    """As on any accelerator, only single numbers and the indices of a subscript may stay on the host."""
    for name, value in given.items():
        if name == "indices" and isinstance(value, list | tuple):
            if not on_card(given["self"]):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
            continue
        for tensor in value if isinstance(value, list | tuple) else [value]:
            if isinstance(tensor, torch.Tensor) and not on_card(tensor):
                if tensor.numel() if tensor.ndim else name in undefined.written_parameters(operator):
                    raise RuntimeError(
                        f"Expected all tensors to be on the same device, but found {CARD} and {tensor.device} "
                        f"(`{name}` of {operator.name()})"
                    )
