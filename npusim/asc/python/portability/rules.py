"""What pyasc 1.1.1 does with Python that it cannot translate, and how to write it instead."""

from typing import NamedTuple

from npusim.check.faults import Severity


class Rule(NamedTuple):
    """`{}` in either text stands for the subject."""

    message: str
    fix: str
    severity: Severity = "warning"


class Broken(Exception):
    """Raised with a Rule, its subject, and perhaps the value that Python gives the expression."""


def _mistranslation(message: str, fix: str) -> Rule:
    return Rule(message, fix, "error")


# pyasc stops before anything runs, so no wrong result can come of these: warnings.
LOOP_EXIT = Rule("pyasc refuses `{}`", "put the rest of the loop's body under an `if`, or shorten the range")
SYNTAX = Rule("pyasc refuses {} in a kernel", "write it out with plain assignments, `if`, `for` and jit helpers")
EARLY_RETURN = Rule("pyasc refuses `return` inside a run-time branch or loop", "put the rest under the opposite `if`")
KERNEL_RESULT = Rule("pyasc refuses a kernel that returns a value", "store the value in a tensor")
EXTREME = Rule("pyasc has no `{}`", "write `a if a < b else b` for min, and `a if a > b else b` for max")
BUILTIN = Rule("pyasc has no `{}`", "write it out with arithmetic and `if`, or work it out on the host")
CLOSURE = Rule(
    "pyasc cannot see `{}`, a variable of the enclosing function", "pass it as a ConstExpr, or make it global"
)
PLAIN_FUNCTION = Rule(
    "pyasc refuses `{}`, which is not a jit function", "add @asc.jit, or pass its result from the host"
)
JIT_METHOD = Rule("pyasc does not pass `self` to a jit method", "make `{}` a jit function outside the class")
KERNEL_DEFAULT = Rule("pyasc does not use the default of a kernel's parameter `{}`", "pass it at the launch")
LAZY_ANNOTATIONS = Rule(
    "pyasc refuses annotations that are strings", "drop the quotes, or `from __future__ import annotations`"
)
OUT_OF_SCOPE = Rule(
    "pyasc forgets `{}` at the end of the run-time branch or loop that made it",
    "give it a value before the block, such as `{} = asc.number(0, asc.int32)`",
)
CHANGED_CONSTANT = Rule(
    "pyasc refuses to change the constant `{}` inside a run-time branch or loop",
    "start from a run-time value, such as `{} = asc.number(0, asc.int32)`",
)
RUN_TIME_TO_CONSTANT = Rule(
    "pyasc refuses to give the run-time `{}` a constant inside a branch or loop",
    "give the constant its type, such as `{} = asc.number(0, asc.int32)`",
)
RETYPED = Rule(
    "pyasc refuses to change `{}` in this way inside a run-time branch or loop",
    "keep it a number of one type, or use a new name",
)
CHAINED_LOGIC = Rule("pyasc refuses a chain of `{}`", "group pairs, as in `(a {} b) {} c`")
CHAINED_COMPARISON = Rule("pyasc refuses a chain of comparisons", "write `a < b and b < c`")
CONSTANT_LOGIC = Rule("pyasc refuses `{}` between two constants", "nest two `if`, or use `&` and `|` on booleans")
CONSTANT_NOT = Rule("pyasc refuses `not` on a constant", "swap the branches, or compare with `== False`")
CONSTANT_COMPARISON = Rule("pyasc cannot compare {}", "use `is` for None and enums, and give numbers the same type")
CONDITION = Rule("pyasc refuses {} as a condition", "compare it, as in `len(x) > 0` or `x is not None`")
CHOICE = Rule(
    "pyasc's `a if c else b` chooses only between numbers of one type", "use an `if` statement, or asc.number"
)
NEGATED_FLOAT = Rule("pyasc cannot negate a run-time float", "multiply by -1.0")
OPERATOR = Rule("pyasc has no {}", "write it with + - * // and the integer operators & | ^ << >>")
UNSIGNED = Rule("pyasc cannot compute with a run-time {}", "convert it first, with asc.number(x, asc.int64)")
CONVERSION = Rule("pyasc cannot convert {}", "go through a type of the same width, with asc.number")
PYTHON_CAST = Rule("pyasc refuses `{}` on a run-time value", "convert with asc.number(x, asc.{}32)")
NEEDS_CONSTANT = Rule(
    "pyasc needs a constant for {}, but this is known only at run time",
    "use a literal or a ConstExpr, or branch with `if`",
)
LOOP_FORM = Rule(
    "pyasc loops only with one name over range or asc.static_range",
    "loop over an index, as in `for i in asc.static_range(len(items))`",
)
ATTRIBUTE_UPDATE = Rule("pyasc refuses `+=` and its like on an attribute", "keep the value in a local variable")
HELPER_VALUE = Rule(
    "pyasc cannot pass {} to or from a jit helper", "pass tensors and numbers singly, and constants as asc.ConstExpr"
)
HELPER_TYPES = Rule(
    "pyasc translates `{}` once, and refuses other argument types later",
    "write one helper for each type; a queue's position and depth are part of its type",
)
HELPER_LOST = Rule(
    "pyasc loses track of `{}`, which was first called inside another helper",
    "before any other helper, call one that itself calls none",
)
RECURSION = Rule("pyasc refuses `{}` calling itself", "write a loop")
REPEAT_COUNT = Rule(
    "pyasc refuses a constant repeat count above 127, here {}",
    "pass it as asc.number({}, asc.int32), or split the call",
)
MIXED_BARRIER = Rule(
    "pyasc refuses sync_all(is_aiv_only=False)", "use cross-core flags between the cube and the vector cores"
)

# pyasc says nothing, and generates something else: errors.
FIRST_CONSTANT = _mistranslation(
    "pyasc translates a helper once, so on a card this call gets {}",
    "drop ConstExpr from the parameter, or write one helper for each value",
)
HIDDEN_CLOSURE = _mistranslation(
    "pyasc takes the global `{}`, and not that of the enclosing function",
    "pass it as a ConstExpr, or rename one of them",
)
SAME_NAME = _mistranslation(
    "pyasc knows helpers by name alone, so on a card this calls the other `{}`", "rename one of them"
)
PLAIN_BRANCH = _mistranslation(
    "outside a jit function pyasc takes every run-time condition for true",
    "move this into a function with @asc.jit, called from one",
)
STALE_PLACE = _mistranslation(
    "pyasc assigns `{}` once, while it translates: on a card it never changes",
    "keep the value in a local variable, or in an asc.array",
)
SHARED_START = _mistranslation(
    "pyasc mixes up {}, which hold the same value when this loop starts",
    "start the one that changes from a copy, as in `a = b + 0`",
)
STALE_COPY = _mistranslation(
    "on a card this copies the value that `{}` had before the loop, in every turn", "copy it with `{} + 0`"
)
REUSED_COUNTER = _mistranslation(
    "on a card `{}` has the value here that it had before the loop that counts with it", "give that loop a new name"
)
LOST_BINDING = _mistranslation(
    "a jit helper binds only its own copy of a tensor, so on a card this one is as it was",
    "return the tensor from the helper, or call set_global_buffer in the caller",
)
STALE_CONDITION = _mistranslation(
    "on a card this condition sees only the first value of `{}`", "use `for ... in range(...)`, with an `if` inside"
)
LOST_IN_WITH = _mistranslation(
    "pyasc drops what a `with` block assigns to `{}`", "keep the value in an asc.array, or work it out from the count"
)
BACKWARDS = _mistranslation("on a card a range with a negative step never runs", "count upwards, and use `last - i`")
IGNORED_FIELD = _mistranslation(
    "pyasc ignores an assignment to a field of {}", "pass the value when you make the struct"
)
EMPTY_MMAD = _mistranslation(
    "pyasc drops every field of these MmadParams, so on a card the mmad does nothing",
    "pass unit_flag, cmatrix_source and cmatrix_init_val, all three, and no is_bias",
)
UNIT_FLAG = _mistranslation(
    "pyasc turns unit_flag={} into `true`", "use unit_flag=0, and order M and FIX with flags or a queue"
)
VECTOR_ONLY = _mistranslation(
    "without kernel_type, pyasc builds a kernel for the vector cores only",
    "pass kernel_type=KernelType.MIX_AIC_1_2 or AIC_ONLY to asc.jit",
)

# npusim offers more than pyasc.
ADDITION = Rule(
    "{} is in Ascend C and npusim, but not in pyasc 1.1.1",
    "do without it if this kernel is to go through pyasc",
    "note",
)
DEBUGGING = Rule(
    "`{}` works only in the simulator", "remove it, or use asc.printf, before this kernel goes to a card", "note"
)

EVEN_IN_PLAIN_CODE = {PLAIN_BRANCH, EMPTY_MMAD, UNIT_FLAG, VECTOR_ONLY, IGNORED_FIELD, REPEAT_COUNT, MIXED_BARRIER}
EVEN_IN_PLAIN_CODE |= {ADDITION, UNSIGNED, CONVERSION, NEGATED_FLOAT, OPERATOR, PYTHON_CAST}
"""pyasc runs a method or a function without @asc.jit as Python, so only these rules reach into one."""
