"""Each catalogue in locales/ against the marked text. `python -m scripts.catalogues` updates them."""

import itertools
import re

import pytest

from monitor.config.settings import Settings
from monitor.model.measures import MEASURES
from monitor.rules.loading import load_rules
from monitor.rules.summaries import parse_summary
from monitor.util.locale import ENGLISH, LANGUAGES
from scripts import catalogues

pytestmark = pytest.mark.parametrize("language", [each for each in LANGUAGES if each != ENGLISH])

MARKUP = r"</?\w[^<>]*>|`[^`]*`|\*\*|\]\([^)]*\)|(?<=<code>)[^<]*|&\w+;"


@pytest.fixture(scope="module")
def marked():
    return catalogues.marked_text()


def translations(language):
    """Each message's English (its plural, if it has one), a translation, and where it comes from."""
    for each in catalogues.read(language):
        english, texts = (each.id[1], each.string) if each.pluralizable else (each.id, [each.string])
        yield from ((english, text, dict(each.locations)) for text in texts if english and text)


def test_every_marked_message_is_translated(language, marked):
    catalog = catalogues.read(language)
    catalog.update(marked, no_fuzzy_matching=True)
    assert catalogues.untranslated(catalog) == []


def test_no_entry_is_stale(language, marked):
    assert {each.id for each in catalogues.read(language)} - {each.id for each in marked} == set()


def test_placeholders_are_those_of_the_english(language):
    def placeholders(text):
        return set(re.findall(r"%(?:\(\w+\))?.?", text, re.DOTALL)) - {"%%"}

    assert [
        text
        for english, text, places in translations(language)
        if places.keys() - {catalogues.RUNBOOKS, catalogues.SUMMARIES}
        and placeholders(text) != placeholders(english)
    ] == []


def test_markup_and_code_are_those_of_the_english(language):
    assert [
        text
        for english, text, places in translations(language)
        if catalogues.SUMMARIES not in places
        and sorted(re.findall(MARKUP, text)) != sorted(re.findall(MARKUP, english))
    ] == []


def test_summaries_give_the_figures_of_the_english_on_any_grounds(language):
    def figures(summary, grounds):
        values = {name: 11.0 + place for place, name in enumerate(MEASURES)}
        text = summary.write(values, {"queue": "q101", "event": "e102"}, grounds, instance="prod", window=59)
        return sorted(re.findall(r"\d+", text))

    catalog = catalogues.read(language)
    for rule in (each for each in load_rules(Settings()).rules if each.summary):
        translated = parse_summary(catalog[rule.summary.source].string)
        named = sorted(set(re.findall(r"\w+", rule.condition)) & MEASURES.keys())
        for size in range(1, len(named) + 1):
            for grounds in map(frozenset, itertools.combinations(named, size)):
                assert figures(translated, grounds) == figures(rule.summary, grounds), (rule.name, grounds)
