"""Just enough reading of preprocessed C++ to find brackets and names."""

import re
from collections.abc import Iterator

LITERAL = (
    r'''(?:u8|[uUL])?R"(?P<fence>[^(\s]*)\((?s:.*?)\)(?P=fence)"|"(?:\\.|[^"\\\n])*"'''
    r"|(?<![\w'])(?:u8|[uUL])?'(?:\\.|[^'\\\n])+'"
)
TOKEN = re.compile(rf"^\#.*|{LITERAL}|\d[\w.']*|\w+|::|->|\.\.\.|\S", re.M)
BRACKET = re.compile(rf"^\#.*|{LITERAL}|[(){{}}]", re.M)
MARKER = re.compile(r'^# \d+ "(?P<file>(?:\\.|[^"\\])*)"(?P<flags>[ \d]*)$', re.M)
Token = re.Match[str]


def tokens(text: str, start: int, end: int | None = None) -> Iterator[Token]:
    """Those from `start` on, without line markers and pragmas."""
    return (token for token in TOKEN.finditer(text, start, len(text) if end is None else end) if token[0][0] != "#")


def closing(text: str, start: int) -> int:
    """Just past the bracket that closes the ( or { at `start`; the end of the text if none does."""
    depth = 0
    for bracket in BRACKET.finditer(text, start):
        depth += (bracket[0] in ("(", "{")) - (bracket[0] in (")", "}"))
        if not depth:
            return bracket.end()
    return len(text)


def split(text: str, start: int, end: int) -> list[list[Token]]:
    """The tokens of each item of a list of parameters, without its default value."""
    items: list[list[Token]] = [[]]
    depth, in_default = 0, False
    for token in tokens(text, start, end):
        opening, closers = ("([{", ")]}") if in_default else ("([{<", ")]}>")
        depth += (token[0] in tuple(opening)) - (token[0] in tuple(closers))
        if depth or token[0] not in (",", "="):
            items[-1] += [token] * (not in_default)
        else:
            in_default = token[0] == "="
            items += [[]] * (not in_default)
    return [item for item in items if item]


def blanked(text: str) -> str:
    """Only what keeps later lines at their numbers."""
    return "\n".join(line if MARKER.match(line) else "" for line in text.split("\n"))


def flattened(text: str) -> str:
    """On one line."""
    return MARKER.sub("", text).replace("\n", " ")


def authored(text: str) -> Iterator[tuple[int, int]]:
    """The stretches that come from no system header, and so from none of ours."""
    start: int | None = 0
    for marker in MARKER.finditer(text):
        if ("3" in marker["flags"].split()) == (start is not None):
            if start is not None:
                yield start, marker.start()
            start = marker.end() if start is None else None
    if start is not None:
        yield start, len(text)
