"""Every rule that the source can raise has words in each language, and is given the fields that they use."""

import ast
import re
import tomllib
from pathlib import Path

import pytest
from jinja2 import meta

from npusim.asc.launching.portability import rules
from npusim.check.faults import KINDS, Fault, mention
from npusim.messages import writer
from npusim.messages.catalogue import catalogue

ROOT = Path(__file__).parents[2]
LANGUAGES = sorted(path.stem for path in (ROOT / "npusim/messages/spellings").glob("*.toml"))
RULE = re.compile(rf"({'|'.join(KINDS)})\.[a-z0-9-]+")
NODES = [
    node
    for folder in ("npusim", "kernels")
    for path in (ROOT / folder).rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
]
STRINGS = {node.value for node in NODES if isinstance(node, ast.Constant) and isinstance(node.value, str)}
FOR_ONE_LANGUAGE = ("cpp", "kernels", "portability", "python")
WORDS = sorted(ROOT.glob("npusim/messages/words/*.toml"))
FOR_EVERY_LANGUAGE = [path for path in WORDS if not path.stem.startswith(FOR_ONE_LANGUAGE)]


def texts_in(table):
    """Its templates, but for those of rules about pyasc."""
    for name, entry in table.items():
        if not name.startswith("portability."):
            yield from [entry] if isinstance(entry, str) else texts_in(entry)


def used_by(texts):
    jinja = writer.environment("pyasc")
    return {name for text in texts for name in meta.find_undeclared_variables(jinja.parse(text))}


def constants(node):
    """The strings that an expression can give."""
    if isinstance(node, ast.IfExp):
        return constants(node.body) + constants(node.orelse)
    return [node.value] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []


def calls_with_plain_fields():
    """For each call that spells out its rule or phrase and all its fields: the name, the words and the fields."""
    for node in NODES:
        if not isinstance(node, ast.Call) or not all(keyword.arg for keyword in node.keywords):
            continue
        callee = getattr(node.func, "attr", getattr(node.func, "id", ""))
        fields = {keyword.arg for keyword in node.keywords}
        if callee in ("Fault", "Phrase") and len(node.args) > 1:
            if not isinstance(given := node.args[1], ast.Dict) or not all(given.keys):
                continue
            fields = {key.value for key in given.keys}
        for name in (name for named in node.args[callee == "mention" :][:1] for name in constants(named)):
            if callee in ("mention", "phrase", "Phrase"):
                yield name, [catalogue().phrases[name]], fields
            elif callee in ("note", "warn", "error", "fault", "fatal", "Fault") and RULE.fullmatch(name):
                yield name, catalogue().rules[name].values(), fields


def test_the_rules_of_the_source_and_of_the_catalogue_are_the_same():
    assert {text for text in STRINGS if RULE.fullmatch(text)} == catalogue().rules.keys()


def test_each_call_gives_the_fields_that_its_words_use():
    calls = list(calls_with_plain_fields())
    assert len(calls) > 300
    assert [(name, lacking) for name, texts, fields in calls if (lacking := used_by(texts) - fields)] == []


def test_a_rule_of_pyasc_takes_only_its_subject():
    names = [rule.name for rule in vars(rules).values() if isinstance(rule, rules.Rule)]
    assert names and used_by(text for name in names for text in catalogue().rules[name].values()) == {"subject"}


def test_the_source_uses_every_phrase_term_and_limit():
    words, phrases, terms, limits = catalogue()
    used = STRINGS | {f"{name}-fix" for name in STRINGS & phrases.keys()}  # an undefined number's story has a fix
    used |= {name for rule in words.values() for text in rule.values() for name in re.findall(r"fn\.(\w+)", text)}
    headers = "".join(path.read_text() for path in (ROOT / "npusim/ascendc/include").rglob("*.h"))
    used |= set(re.findall(r'"([\w-]+)"', headers))
    assert [name for name in (*phrases, *terms, *limits) if name not in used] == []


@pytest.mark.parametrize("path", FOR_EVERY_LANGUAGE, ids=lambda path: path.stem)
def test_words_for_every_language_do_not_spell_pyasc(path):
    words = re.sub(r"\{\{.*?}}|\{%.*?%}", "", " ".join(texts_in(tomllib.loads(path.read_text()))), flags=re.DOTALL)
    assert re.findall(r"\b(?:asc|npusim|torch|np)\.\w+|\b[a-z0-9]+_[a-z0-9_]+", words) == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_language_spells_all_the_code_that_fixes_quote(language):
    words, phrases, terms, limits = catalogue()
    texts = [text for table in (*words.values(), *limits.values(), phrases, terms) for text in table.values()]
    macros = {name for text in texts for name in re.findall(r"\bcode\.(\w+)", text)}
    assert macros and all(hasattr(writer.environment(language).globals["code"], name) for name in macros)


def test_a_name_that_looks_like_a_template_stays_text():
    fault = Fault("argument.not-in-ub", {"tensor": "{{ 1 + 1 }}", "space": "L1"}, [mention(0, "places-it")])
    assert writer.word(fault, "pyasc", ()) == ("`{{ 1 + 1 }}` is in L1", "copy it to UB first", ["places it"])
