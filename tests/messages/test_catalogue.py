"""Every rule that the source can raise has words in each language, and is given the fields that they use."""

import ast
import re
from pathlib import Path

import pytest
from jinja2 import meta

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


def used_by(texts):
    jinja = writer.environment("pyasc")
    return {name for text in texts for name in meta.find_undeclared_variables(jinja.parse(text))}


def calls_with_plain_fields():
    """The name and the fields of each call that gives them all by keyword."""
    for node in NODES:
        if isinstance(node, ast.Call) and all(keyword.arg for keyword in node.keywords):
            callee = getattr(node.func, "attr", getattr(node.func, "id", ""))
            named = node.args[callee == "mention" :][:1]
            if callee in ("note", "warn", "error", "fault", "fatal", "mention") and named:
                if isinstance(named[0], ast.Constant):
                    yield callee, named[0].value, {keyword.arg for keyword in node.keywords}


def test_the_rules_of_the_source_and_of_the_catalogue_are_the_same():
    assert {text for text in STRINGS if RULE.fullmatch(text)} == catalogue().rules.keys()


def test_each_call_gives_the_fields_that_its_words_use():
    calls = list(calls_with_plain_fields())
    assert len(calls) > 100
    for callee, name, fields in calls:
        if callee == "mention" or RULE.fullmatch(name):
            texts = [catalogue().phrases[name]] if callee == "mention" else catalogue().rules[name].values()
            assert used_by(texts) <= fields, name


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_language_spells_all_the_code_that_fixes_quote(language):
    rules, phrases, terms, limits = catalogue()
    texts = [text for table in (*rules.values(), *limits.values(), phrases, terms) for text in table.values()]
    macros = {name for text in texts for name in re.findall(r"\bcode\.(\w+)", text)}
    assert macros and all(hasattr(writer.environment(language).globals["code"], name) for name in macros)


def test_a_name_that_looks_like_a_template_stays_text():
    fault = Fault("argument.not-in-ub", {"tensor": "{{ 1 + 1 }}", "space": "L1"}, [mention(0, "places-it")])
    assert writer.word(fault, "pyasc", ()) == ("`{{ 1 + 1 }}` is in L1", "copy it to UB first", ["places it"])
