"""The Python that pyasc 1.1.1 cannot translate. The words are in messages/words/portability.toml."""

from typing import NamedTuple

from npusim.check.faults import Severity


class Rule(NamedTuple):
    """A rule of the messages, whose one field is its `subject`."""

    name: str
    severity: Severity = "warning"


class Broken(Exception):
    """Raised with a Rule, its subject, and perhaps the value that Python gives the expression."""


# pyasc stops before anything runs, so no wrong result can come of these: warnings.
LOOP_EXIT = Rule("portability.loop-exit")
SYNTAX = Rule("portability.syntax")
EARLY_RETURN = Rule("portability.early-return")
KERNEL_RESULT = Rule("portability.kernel-result")
EXTREME = Rule("portability.extreme")
BUILTIN = Rule("portability.builtin")
CLOSURE = Rule("portability.closure")
PLAIN_FUNCTION = Rule("portability.plain-function")
JIT_METHOD = Rule("portability.jit-method")
KERNEL_DEFAULT = Rule("portability.kernel-default")
LAZY_ANNOTATIONS = Rule("portability.lazy-annotations")
OUT_OF_SCOPE = Rule("portability.out-of-scope")
CHANGED_CONSTANT = Rule("portability.changed-constant")
RUN_TIME_TO_CONSTANT = Rule("portability.run-time-to-constant")
RETYPED = Rule("portability.retyped")
CHAINED_LOGIC = Rule("portability.chained-logic")
CHAINED_COMPARISON = Rule("portability.chained-comparison")
CONSTANT_LOGIC = Rule("portability.constant-logic")
CONSTANT_NOT = Rule("portability.constant-not")
CONSTANT_COMPARISON = Rule("portability.constant-comparison")
CONDITION = Rule("portability.condition")
CHOICE = Rule("portability.choice")
NEGATED_FLOAT = Rule("portability.negated-float")
OPERATOR = Rule("portability.operator")
UNSIGNED = Rule("portability.unsigned")
CONVERSION = Rule("portability.conversion")
PYTHON_CAST = Rule("portability.python-cast")
NEEDS_CONSTANT = Rule("portability.needs-constant")
LOOP_FORM = Rule("portability.loop-form")
ATTRIBUTE_UPDATE = Rule("portability.attribute-update")
HELPER_VALUE = Rule("portability.helper-value")
HELPER_TYPES = Rule("portability.helper-types")
HELPER_LOST = Rule("portability.helper-lost")
RECURSION = Rule("portability.recursion")
REPEAT_COUNT = Rule("portability.repeat-count")
MIXED_BARRIER = Rule("portability.mixed-barrier")
WIDE_CONSTANT = Rule("portability.wide-constant")
NUMPY_CONSTANT = Rule("portability.numpy-constant")
NAN_CONSTANT = Rule("portability.nan-constant")
FLOAT_CONDITION = Rule("portability.float-condition")
KEPT_COUNTER = Rule("portability.kept-counter")
BOUND_INSIDE = Rule("portability.bound-inside")
UNKNOWN_NAME = Rule("portability.unknown-name")
RAW_TEXT = Rule("portability.raw-text")
RESERVED_FIELD = Rule("portability.reserved-field")

# pyasc says nothing, and generates something else: errors.
FIRST_CONSTANT = Rule("portability.first-constant", "error")
HIDDEN_CLOSURE = Rule("portability.hidden-closure", "error")
SAME_NAME = Rule("portability.same-name", "error")
PLAIN_BRANCH = Rule("portability.plain-branch", "error")
STALE_PLACE = Rule("portability.stale-place", "error")
SHARED_START = Rule("portability.shared-start", "error")
STALE_COPY = Rule("portability.stale-copy", "error")
REUSED_COUNTER = Rule("portability.reused-counter", "error")
LOST_BINDING = Rule("portability.lost-binding", "error")
STALE_CONDITION = Rule("portability.stale-condition", "error")
LOST_IN_WITH = Rule("portability.lost-in-with", "error")
BACKWARDS = Rule("portability.backwards", "error")
IGNORED_FIELD = Rule("portability.ignored-field", "error")
EMPTY_MMAD = Rule("portability.empty-mmad", "error")
UNIT_FLAG = Rule("portability.unit-flag", "error")
VECTOR_ONLY = Rule("portability.vector-only", "error")
UNORDERED_COPY = Rule("portability.unordered-copy", "error")
LOST_CONSTANT = Rule("portability.lost-constant", "error")
STALE_BINDING = Rule("portability.stale-binding", "error")
BIT_ARITHMETIC = Rule("portability.bit-arithmetic", "error")
FOLDED_TRUTH = Rule("portability.folded-truth", "error")
FOLDED_BIT = Rule("portability.folded-bit", "error")

# npusim offers more than pyasc.
ADDITION = Rule("portability.addition", "note")
DEBUGGING = Rule("portability.debugging", "note")

EVEN_IN_PLAIN_CODE = {PLAIN_BRANCH, EMPTY_MMAD, UNIT_FLAG, VECTOR_ONLY, IGNORED_FIELD, REPEAT_COUNT, MIXED_BARRIER}
EVEN_IN_PLAIN_CODE |= {ADDITION, UNSIGNED, CONVERSION, NEGATED_FLOAT, OPERATOR, PYTHON_CAST}
EVEN_IN_PLAIN_CODE |= {WIDE_CONSTANT, NUMPY_CONSTANT, NAN_CONSTANT, BIT_ARITHMETIC, FOLDED_BIT, RESERVED_FIELD}
"""pyasc runs a method or a function without @asc.jit as Python, so only these rules reach into one."""
