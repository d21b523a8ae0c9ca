"""Fills in the catalogue's templates.

Besides its fields, a template has `fn`, `arg` and `code`, which spell the API (`fn.data_copy`, `arg[field]`,
`code.set_flag(flag)`), the table `limits`, and the filters below. A field that is a Phrase prints as its words.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from npusim.check.faults import Fault, Phrase
from npusim.isa.stream import Site
from npusim.messages import phrases
from npusim.messages.catalogue import catalogue
from npusim.messages.spelling import spelling

if TYPE_CHECKING:
    import jinja2


class Words(NamedTuple):
    """A fault in words, with a note for each of its mentions."""

    message: str
    fix: str
    notes: list[str]


class _Names:
    def __init__(self, spell: Callable[[str], str], language: str) -> None:
        self._spell, self._language = spell, language

    def __getitem__(self, name: str | Phrase) -> str:
        if isinstance(name, Phrase):
            return say(name, self._language)
        term = catalogue().terms.get(name)
        return self._spell(name) if term is None else fill(term, {}, self._language)


@functools.cache
def environment(language: str) -> "jinja2.Environment":
    """Made for the first finding, so that a clean launch does not import Jinja."""
    import jinja2

    @jinja2.pass_context
    def finalize(context: Any, value: Any) -> Any:
        return say(value, language, context["_sites"], context["_site"]) if isinstance(value, Phrase) else value

    @jinja2.pass_context
    def line(context: Any, site: int) -> str:
        return phrases.line_of(context["_sites"][site], context["_sites"][context["_site"]])

    @jinja2.pass_context
    def below(context: Any, phrase: Phrase) -> str:
        """On a line of its own, unless it is empty."""
        return phrase.name and f"\n{finalize(context, phrase)}"

    spelt = spelling(language)
    jinja = jinja2.Environment(undefined=jinja2.StrictUndefined, finalize=finalize)
    jinja.filters |= phrases.FILTERS | {
        "type": spelt.type,
        "types": lambda names: ", ".join(map(spelt.type, names)),
        "either": lambda names: " or ".join(map(spelt.type, [names] if isinstance(names, str) else names)),
        "line": line,
        "below": below,
        "fill": lambda template: fill(template, {}, language),
    }
    jinja.globals |= {"fn": _Names(spelt.function, language), "arg": _Names(spelt.argument, language)}
    jinja.globals |= {"limits": catalogue().limits}
    jinja.globals["code"] = jinja.from_string(spelt.code).make_module({"_sites": (), "_site": 0})
    return jinja


@functools.cache
def _template(text: str, language: str) -> "jinja2.Template":
    return environment(language).from_string(text)


def fill(text: str, fields: Mapping[str, Any], language: str, sites: Sequence[Site] = (), site: int = 0) -> str:
    """One template. Lines are named as seen from `site`."""
    return _template(text, language).render(fields, _sites=sites, _site=site) if "{" in text else text


def say(phrase: Phrase, language: str, sites: Sequence[Site] = (), site: int = 0) -> str:
    """A phrase of the catalogue; the one with no name is empty."""
    return phrase.name and fill(catalogue().phrases[phrase.name], phrase.fields, language, sites, site)


def word(fault: Fault, language: str, sites: Sequence[Site]) -> Words:
    """All that is said of a fault."""
    rule = catalogue().rules[fault.rule]
    site = fault.mentions[0].site if fault.mentions else 0
    message, fix = (fill(rule[part], fault.fields, language, sites, site) for part in ("message", "fix"))
    return Words(message, fix, [say(mention.note, language, sites, site) for mention in fault.mentions])
