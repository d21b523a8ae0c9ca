"""Calls into the language: what they give, and which of them pyasc lacks or gets wrong."""

import ast
import copy
import functools
import inspect
import re
from typing import Any

from npusim.asc.launching.portability import operators, rules
from npusim.asc.launching.portability.rules import Broken
from npusim.asc.launching.portability.values import BIT, UNKNOWN, Handle, Number, is_constant
from npusim.asc.python.assumptions import is_ours
from npusim.asc.python.structs import Array, Struct, StructField
from npusim.asc.tensors import GlobalAddress, Tensor
from npusim.check.faults import phrase
from npusim.lowering.dtypes import DataType
from npusim.lowering.params import Params

ADDITIONS = frozenset(
    {
        "bfloat16",
        "int4",
        "create_vec_index",
        "select_with_bytes_mask",
        "drop_out",
        "set_fmatrix",
        "set_fixpipe_nz2nd_flag",
    }
)
"""The names of `asc` and `asc.adv` that pyasc lacks."""
CUBE_ONLY = frozenset({"mmad", "fixpipe", "load_data", "load_data_with_transpose"})
NUMBERS = {"get_block_idx": "int32", "get_block_num": "int32", "ascend_is_aic": BIT, "ascend_is_aiv": BIT}
NUMBERS |= {"get_sub_block_idx": "int64", "get_task_ratio": "int64"}
NOT_NUMBERS = frozenset({"alloc_tensor", "get_batch_tensor_c", "get_tensor_c", "jit"})
"""Every other call that is declared to give anything gives a run-time number."""
SIGNED_REPEATS = {f"npusim.asc.{family}" for family in ("elementwise", "casts", "selection")}
MMAD_OPTIONS = {"unit_flag", "cmatrix_source", "cmatrix_init_val"}
OLD_MMAD_OPTIONS = {"is_bias", "fm_offset", "en_ssparse", "en_winograd_a", "en_winograd_b"}
TAKE_ANY_CONSTANT = ("ConstExpr", "ceildiv", "static_assert")
SCALAR_OPERANDS = {"scalar": ("src", "dst"), "src1_scalar": ("src0",), "value": ("self",)}
"""The parameters that pyasc converts to the type of a tensor, each with the parameter of that tensor."""
CPP_KEYWORDS = frozenset(
    "alignas alignof asm auto bool case catch char const constexpr decltype default delete do double enum explicit "
    "export extern false float friend goto inline int long mutable namespace new noexcept nullptr operator private "
    "protected public register short signed sizeof static struct switch template this throw true typedef typeid "
    "typename union unsigned using virtual void volatile xor".split()
)

signature = functools.lru_cache(maxsize=1024)(inspect.signature)


def field(owner: Handle, name: str) -> Any:
    """An attribute that is not a method."""
    if name == "dtype" and issubclass(owner.cls, Tensor | GlobalAddress):
        return DataType(owner.dtype) if owner.dtype else UNKNOWN
    if issubclass(owner.cls, Struct) and (found := owner.cls.struct_fields.get(name)):
        return Handle(type(found.default)) if isinstance(found, StructField) else Number(found.dtype.name)
    return UNKNOWN


def assign_field(owner: Handle, key: Any, value: Any) -> None:
    """Raises Broken if pyasc ignores or refuses this assignment to a field or an element."""
    if issubclass(owner.cls, Params):
        raise Broken(rules.IGNORED_FIELD, owner.cls.__name__)
    if isinstance(old := field(owner, key) if isinstance(key, str) else element(owner), Number):
        operators.convert(value, old.dtype)


def reserved_field(cls: type) -> str:
    """One of a struct's that C++ does not allow; empty if there is none."""
    fields = getattr(cls, "struct_fields", {})
    return min(CPP_KEYWORDS & {each.name or name for name, each in fields.items()}, default="")


def element(owner: Handle) -> Number | Handle:
    """What indexing an array or a tensor gives."""
    return Number(owner.dtype) if issubclass(owner.cls, Array) else copy.copy(owner)


def number_method(owner: Number, name: str, args: list[Any]) -> Any:
    """The value of a method of a run-time number."""
    if name == "cast":
        return operators.convert(owner, args[0].name) if isinstance(args[0], DataType) else Number()
    return operators.binary(ast.FloorDiv(), owner, args[0]) if name == "ceildiv" else Number(BIT)


def result(function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """For a method, the owner is the first of `args`."""
    name, values = function.__name__, [*args, *kwargs.values()]
    dtype = next((value.name for value in values if isinstance(value, DataType)), "")
    if name == "ConstExpr":
        return values[0]
    if name == "DataType":
        return function(*values) if is_constant(values) else UNKNOWN
    if name in ("TQue", "TQueBind", "TBuf"):  # its position and depth are part of its type
        bound = signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        return Handle(function, str(bound.args) if is_constant(values) else "")
    if isinstance(function, type):
        return Handle(function, dtype)
    if name == "number":
        return operators.convert(kwargs.get("value", values[0]), dtype) if dtype else Number()
    if name == "ceildiv":
        rounded = operators.binary(ast.Sub(), operators.binary(ast.Add(), *values), 1)
        return operators.binary(ast.FloorDiv(), rounded, values[1])
    if name == "set_global_buffer":
        args[0].bindings, args[0].bound_in_helper = args[0].bindings + 1, False
        args[0].dtype = next((value.dtype for value in values[1:] if isinstance(value, Handle)), "")
    if name in ("get_value", "__call__") and issubclass(args[0].cls, Tensor):
        return Number(args[0].dtype)
    if name in NUMBERS:
        return Number(NUMBERS[name])
    returns = function.__annotations__.get("return")
    if name == "create_local":
        return Handle(args[0].cls)
    if returns in (int, bool) or (returns is Any and name not in NOT_NUMBERS):
        return Number()
    if name == "reinterpret_cast":
        return Handle(args[0].cls, dtype)
    return Handle(returns, dtype) if isinstance(returns, type) and is_ours(returns) else UNKNOWN


def check(function: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
    """Raises Broken if pyasc refuses or mistranslates this call of the language."""
    name = function.__name__
    if name != "set_global_buffer" and any(
        isinstance(v, Handle) and v.bound_in_helper for v in (*args, *kwargs.values())
    ):
        raise Broken(rules.LOST_BINDING, "")
    if name not in TAKE_ANY_CONSTANT:
        _check_numbers(function, args, kwargs)
    if name == "MmadParams":
        given = signature(function).bind(*args, **kwargs).arguments
        new = given.keys() >= MMAD_OPTIONS and "is_bias" not in given
        if not new and not (given.keys() >= OLD_MMAD_OPTIONS and not given.keys() & MMAD_OPTIONS):
            raise Broken(rules.EMPTY_MMAD, "")
        if isinstance(flag := given.get("unit_flag"), int) and flag > 1:
            raise Broken(rules.UNIT_FLAG, flag)
    elif name == "sync_all":
        if any(value is False for value in (*args, *kwargs.values())):
            raise Broken(rules.MIXED_BARRIER, "")
    elif name == "init_buffer":
        if any(isinstance(value, Handle) and value.cls.__name__ == "TQueBind" for value in (*args, *kwargs.values())):
            raise Broken(rules.ADDITION, phrase("bound-queue-buffer"))
    elif name == "printf":
        if any(isinstance(text, str) and re.search(r'\n|(?<!\\)"', text) for text in args):
            raise Broken(rules.RAW_TEXT, "")
    elif name == "static_assert":
        if isinstance(kwargs.get("test", args and args[0]), Number):
            raise Broken(rules.NEEDS_CONSTANT, phrase("assertion"))
    elif function.__module__ in SIGNED_REPEATS or name == "duplicate":
        repeats = signature(function).bind(*args, **kwargs).arguments.get("repeat_times")
        if isinstance(repeats, int) and 127 < repeats < 256:  # more than that is a fault on any path
            raise Broken(rules.REPEAT_COUNT, repeats)


def _check_numbers(function: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
    operators.refuse_numpy(*args, *kwargs.values())
    if isinstance(function, type):
        if reserved := reserved_field(function):
            raise Broken(rules.RESERVED_FIELD, reserved)
        for key in kwargs if issubclass(function, Struct) else ():
            assign_field(Handle(function), key, kwargs[key])
    elif function.__name__ == "array":
        if len(args) == 2 and isinstance(args[0], DataType) and isinstance(args[1], list | tuple):
            for item in args[1]:
                operators.convert(item, args[0].name)
    elif SCALAR_OPERANDS.keys() & signature(function).parameters.keys():
        given = dict(zip(signature(function).parameters, args, strict=False)) | kwargs
        for key in SCALAR_OPERANDS.keys() & given.keys():
            tensor = next((given[name] for name in SCALAR_OPERANDS[key] if name in given), None)
            if isinstance(tensor, Handle) and issubclass(tensor.cls, Tensor) and tensor.dtype not in ADDITIONS:
                operators.convert(given[key], tensor.dtype)
