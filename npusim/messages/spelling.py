"""How each language writes the vendor's API. Rules name its calls and arguments in snake case."""

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Spelling:
    """One file of `spellings/`."""

    camel_case: bool
    functions: dict[str, str]
    """The calls whose names do not follow the language's case; `arguments` and `types` are alike."""
    arguments: dict[str, str]
    types: dict[str, str]
    code: str
    """Jinja macros that write statements which can be pasted."""

    def function(self, name: str) -> str:
        """`data_copy`, or `DataCopy`."""
        return self.functions.get(name) or (name.title().replace("_", "") if self.camel_case else name)

    def argument(self, name: str) -> str:
        """`block_len`, or `blockLen`."""
        first, *others = name.split("_")
        return self.arguments.get(name) or (first + "".join(map(str.capitalize, others)) if self.camel_case else name)

    def type(self, name: str) -> str:
        """`float16`, or `half`."""
        return self.types.get(name, name)


@functools.cache
def spelling(language: str) -> Spelling:
    """That of a Stream's `language`."""
    path = Path(__file__).with_name("spellings") / f"{language}.toml"
    return Spelling(**tomllib.loads(path.read_text(encoding="utf-8")))


def languages() -> list[str]:
    """Those that have a spelling."""
    return [path.stem for path in Path(__file__).with_name("spellings").glob("*.toml")]
