"""Turns the few forms of Ascend C that are not C++ into C++, for the host or for a core. Every line keeps its number.

The text has been preprocessed, since macros hide some of the forms. include/npusim/kernel.h has what they become.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from npusim.ascendc.tokens import LITERAL, Token, authored, blanked, closing, flattened, split, tokens

MEMORIES = {"__ubuf__": "UB", "__cbuf__": "L1", "__ca__": "L0A", "__cb__": "L0B", "__cc__": "L0C"}
BLOCKS = {"__vector__": "0, 1, 0", "__cube__": "1, 0, 0"}
WORKSPACE = "__kfc_workspace__"
NARROW = r"(?:::)?(?:std::)?uint(?:8|16)_t"
FORMS = re.compile(
    rf"""^\#.*|{LITERAL}
    |(?P<kernel>\b__global__\b)
    |(?P<function>\b__(?:aicore|host)__\b|\[\s*(?:host\s*,\s*)?aicore\s*(?:,\s*host\s*)?\])
    |(?P<kind>\b__(?:vector|cube|kfc_workspace)__\b|\b__mix__\s*\([^()]*\))
    |(?P<memory>\b(?:{"|".join(MEMORIES)})\b)
    |(?P<launch><<<(?P<where>[^;]*?)>>>\s*(?=\())
    |(?P<cast>\bstatic_cast\s*<\s*(?P<to1>{NARROW})\s*>|\(\s*(?P<to2>{NARROW})\s*\)(?=\s*[\w(*&~+-])
        |(?<=[{{,=])\s*(?P<to3>{NARROW})(?=\s*\((?!\s*[*&)])))""",
    re.M | re.X,
)
MIX = re.compile(r"\b__mix__\s*\(([^()]*)\)|\b__(?:vector|cube)__\b")
ATTRIBUTE = r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)"
ARRAY = re.compile(rf"\b(?P<name>\w+)(?:\s*\[[^][;]+\])+(?:\s*{ATTRIBUTE})?")
ARRAYS = re.compile(rf"[\w\s:<>]+?(?:{ARRAY.pattern}\s*(?:,\s*|(?=;)))+;")
STORAGE = re.compile(r"\b(static|typedef)\s+(?:const\s+|volatile\s+)*$")
# What stands before a type in brackets that is no cast, and before a function's type.
NO_CAST = re.compile(r"(?:(?<!return)(?<![\s({,=+*/%&|^?:<-])|\boperator\s*[^\w\s(]+)\s*$")
ALIAS = re.compile(r"\busing\s+\w+\s*=$")
# What stands before and after the __ubuf__ of a cast to a pointer.
BEFORE_CAST = re.compile(
    r"(?:(?P<named>\breinterpret_cast\s*<)|(?:[({,=?:]|\breturn)\s*\()\s*(?:const\s+|volatile\s+)*$"
)
AFTER_CAST = re.compile(r"[\w\s:]+\*\s*(?:\)(?=\s*[\w(])|>\s*\()")
QUALIFIERS = {"const", "volatile", "struct", "class", "enum", "typename", "__restrict__", "__restrict", *MEMORIES}
TYPE_WORDS = {"int", "char", "short", "long", "unsigned", "signed", "float", "double", "bool", "void"}
Edit = tuple[int, int, str]


def has_device_code(text: str) -> bool:
    """Whether the cores' builds need this file."""
    return any(re.search(r"\b__global__\b|aicore(?:__\b|\s*[],])", text[start:end]) for start, end in authored(text))


def rewrite(text: str, on_host: bool) -> str:
    """Plain C++."""
    edits: list[Edit] = []
    for start, end in authored(text):
        for form in FORMS.finditer(text, start, end):
            if form.lastgroup and form.lastgroup != "fence":
                edits += _edits(text, form, on_host)
    parts, done = list[str](), 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        if start >= done:  # or it lies in a body that has gone
            parts += text[done:start], replacement
            done = end
    return "".join(parts) + text[done:]


def defer_missing_members(text: str, message: str) -> str:
    """The vendor's older clang looks up `this->name` in a template only once that is instantiated, and shipped kernels
    have such slips in branches that never are. This does the same for the members that `message` misses."""
    for name in set(re.findall(r"error: no member named '(\w+)' in '[^'\n]*<", message)):
        text = re.sub(rf"\bthis->{name}\b(?!\s*[.<])", f"(&*this)->{name}", text)
    return text


def _edits(text: str, form: Token, on_host: bool) -> Iterator[Edit]:
    start, end = form.span()
    if form["cast"]:
        to = form["to1"] or form["to2"] or form["to3"]
        other = NO_CAST if form["to2"] else ALIAS
        if not on_host and not other.search(text, max(0, start - 64), start):
            yield start, end, f"({to})(::npusim::Cut<{to}>){blanked(form[0])}"
    elif form["launch"]:
        yield start, end, blanked(form[0])
        yield (after := closing(text, end)), after, f", ::npusim::Fire({flattened(form['where'])})"
    elif form["memory"] and not on_host and (declaration := ARRAYS.match(text, end)):
        yield from _arrays(text, form, declaration.end())
    else:
        yield start, end, blanked(form[0]) + " "
        if form["memory"] == "__ubuf__" and not on_host:
            yield from _cast_to_ub(text, start, end)
        elif form["kernel"]:
            yield from _kernel(text, start, on_host)
        elif form["function"] and on_host:
            yield from _device_function(text, start)


def _arrays(text: str, memory: Token, end: int) -> Iterator[Edit]:
    """Each becomes a reference to bytes on the chip. Those last for the whole kernel, so `static` adds nothing."""
    before = STORAGE.search(text, max(0, memory.start() - 64), memory.start())
    if before and before[1] == "typedef":
        yield *memory.span(), ""
        return
    if before:
        yield *before.span(1), ""
    yield *memory.span(), "typedef"
    for array in ARRAY.finditer(text, memory.end(), end):
        name, kind = array["name"], f"npusim_array_{array['name']}"
        yield *array.span("name"), kind
        yield end, end, f' {kind}& {name} = ::npusim::OnChipArray<{kind}>("{MEMORIES[memory[0]]}", {array.start()});'


def _cast_to_ub(text: str, start: int, end: int) -> Iterator[Edit]:
    """On the card, an offset in UB is its own pointer."""
    if (after := AFTER_CAST.match(text, end)) and (before := BEFORE_CAST.search(text, max(0, start - 64), start)):
        if before["named"]:
            yield after.end(), after.end(), "+::npusim::UbAddress("
            yield (last := closing(text, after.end() - 1) - 1), last, ")"
        elif after[0].endswith(")"):
            yield after.end(), after.end(), "+(::npusim::UbAddress)"


def _head(text: str, at: int) -> tuple[int, list[Token], int | None]:
    """Of the function declared around `at`: its start, the ( of each outer pair of brackets, and the { of its body."""
    start = max(text.rfind(sign, 0, at) for sign in ";{}") + 1
    opened: list[Token] = []
    previous, in_initialisers, skipped = "", False, 0
    for token in tokens(text, at):
        if token.start() < skipped:
            continue
        if token[0] == ";":
            break
        if token[0] == "{" and opened and not (in_initialisers and previous not in (")", "}", "...")):
            return start, opened, token.start()
        in_initialisers |= token[0] == ":" and bool(opened)
        if token[0] in ("(", "{"):
            opened += [token] * (token[0] == "(" and previous not in ("__mix__", "__attribute__", "noexcept"))
            skipped = closing(text, token.start())
        previous = text[skipped - 1] if token[0] in ("(", "{") else token[0]
    return start, opened, None


def _device_function(text: str, at: int) -> Iterator[Edit]:
    """Its body may name what only a core's build has. It stays if a constant or a type can depend on it."""
    start, opened, body = _head(text, at)
    if body is not None:
        words = {token[0] for token in tokens(text, start, opened[0].start())}
        if not words & {"constexpr", "auto", "decltype", "host", "__host__", "__global__"}:
            end = closing(text, body)
            yield body, end, f"{{ __builtin_trap(); {blanked(text[body:end])}}}"


def _kernel(text: str, at: int, on_host: bool) -> Iterator[Edit]:
    start, opened, body = _head(text, at)
    if body is None:
        return
    opening, end = opened[-1].start(), closing(text, body)
    declared, names = [], []
    for number, item in enumerate(split(text, opening + 1, closing(text, opening) - 1)):
        spelt = " ".join(token[0] for token in item if token[0] not in (*MEMORIES, WORKSPACE))
        words = re.sub(r"__attribute__ \( \( .*? \) \)(?! \))|\[ \[ .*? \] \]", "", spelt).split()
        if words == ["void"]:
            break
        name = _name(words) or f"argument{number}"
        if not _name(words):
            yield item[-1].end(), item[-1].end(), f" {name}"
        declared.append(" ".join(words + [name] * (not _name(words))))
        names.append(name + "..." * ("..." in words))
        if not on_host and any(token[0] == WORKSPACE for token in item):
            yield body + 1, body + 1, f" ::g_sysWorkspaceReserved = (uint8_t*){name};"
    if on_host:
        capture = ", ".join(["__builtin_FILE()", "__PRETTY_FUNCTION__", *names])
        yield body, end, f"{{ ::npusim::Capture({capture}); {blanked(text[body:end])}}}"
        return
    # A template cannot name its own instance, but it can name a function of a local class.
    name = "".join(re.findall(r"(\w+)\s*(?:<.*>\s*)?$", flattened(text[at:opening])))
    kind = MIX.search(text, start, opening)
    blocks = "-1, -1, 0" if not kind else f"{flattened(kind[1])}, 1" if kind[1] else BLOCKS[kind[0]]
    fields = f'__builtin_FILE(), __PRETTY_FUNCTION__, "{name} {" ".join(names)}", npusim_line, {blocks}'
    kept = '__attribute__((used, retain, aligned(8), section("npusim_kernels")))'
    lines_above = text.count("\n", at, body)
    yield (
        body,
        body,
        (
            f"{{ constexpr int npusim_line = __builtin_LINE() - {lines_above}; "
            f"struct NpusimBody {{ static void {name}({', '.join(declared)}) "
        ),
    )
    yield (
        end,
        end,
        (
            f" }}; using NpusimKernel = ::npusim::Kernel<&NpusimBody::{name}, sizeof(npusim_task_type)>; "
            f"{kept} static ::npusim::Entry npusim_entry = "
            f"{{{fields}, NpusimKernel::Start, NpusimKernel::kParameters, NpusimKernel::kCount}}; }}"
        ),
    )


def _name(words: list[str]) -> str | None:
    """That of a parameter, if it has one."""
    *before, last = [*takewhile(lambda word: word != "[", words)] or [""]
    typed = any(word not in QUALIFIERS for word in before) and before[-1] != "::"
    return last if typed and last.isidentifier() and last not in QUALIFIERS | TYPE_WORDS else None
