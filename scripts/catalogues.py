"""Brings each catalogue in locales/ up to date with the marked text: python -m scripts.catalogues [LANGUAGE]

Naming a language that has no catalogue starts one.
"""

import io
import sys
from contextlib import redirect_stderr
from pathlib import Path

from babel.localedata import exists
from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

from monitor.config.settings import Settings
from monitor.rules.loading import load_rules
from monitor.util.locale import ENGLISH
from monitor.util.resources import CATALOGUES
from monitor.web.pages.alerts import paragraphs

ROOT = Path(__file__).parents[1]
SUMMARIES = "rules/built_in.yaml"
RUNBOOKS = "docs/runbooks"
STORED = "scripts/stored_messages.txt"  # no longer written, but in a release's records or templates
_SOURCES = {
    "monitor": [("**.py", "python")],
    "templates": [("**.html", "jinja2.ext:babel_extract"), ("**.j2", "jinja2.ext:babel_extract")],
}
_KEYWORDS = {"_": None, "N_": None, "message": None, "gettext": None, "ngettext": (1, 2)}
_OPTIONS = {"**": {"trimmed": "true", "newstyle_gettext": "true", "silent": "false"}}


def marked_text() -> Catalog:
    """Every message that an operator can read, as a catalogue with no translations."""
    catalog = Catalog()
    for folder, methods in _SOURCES.items():
        found = extract_from_dir(
            ROOT / folder, methods, _OPTIONS, _KEYWORDS, ["Translators:"], strip_comment_tags=True
        )
        with redirect_stderr(io.StringIO()):  # Babel warns of each f-string among a message's values
            for name, _, message, comments, _ in found:
                catalog.add(message, locations=[(f"{folder}/{name}", None)], auto_comments=comments)
    for rule in load_rules(Settings()).rules:
        if rule.summary:
            catalog.add(rule.summary.source, locations=[(SUMMARIES, None)])
    for paragraph in paragraphs():
        catalog.add(paragraph, locations=[(RUNBOOKS, None)])
    for line in (ROOT / STORED).read_text("utf-8").splitlines():
        catalog.add(line, locations=[(STORED, None)])
    return catalog


def read(language: str) -> Catalog:
    with (CATALOGUES / f"{language}.po").open("rb") as file:
        return read_po(file, abort_invalid=True)


def untranslated(catalog: Catalog) -> list[str]:
    """The messages that would be shown in English. The product ignores a translation marked fuzzy."""
    return [
        each.id
        for each in catalog
        if each.id and (each.fuzzy or not all(each.string if each.pluralizable else [each.string]))
    ]


def _new(language: str) -> Catalog:
    if language == ENGLISH or not exists(language):
        sys.exit(f"Cannot start a catalogue for {language!r}. Name another language, such as de or pt_BR.")
    return Catalog(language, header_comment="", project="sysevent-monitor", fuzzy=False)


def main(wanted: list[str]) -> None:
    catalogs = {path.stem: read(path.stem) for path in sorted(CATALOGUES.glob("*.po"))}
    catalogs |= {language: _new(language) for language in wanted if language not in catalogs}
    marked = marked_text()
    for language, catalog in catalogs.items():
        catalog.update(marked, no_fuzzy_matching=True, update_creation_date=False)
        with (CATALOGUES / f"{language}.po").open("wb") as file:
            write_po(file, catalog, width=0, ignore_obsolete=True, include_lineno=False)
        print(f"{language}.po: {len(catalog)} messages, {len(untranslated(catalog))} to translate")


if __name__ == "__main__":
    main(sys.argv[1:])
