"""A stand-in for a translation, so that tests do not depend on its wording."""

import gettext

import pytest

from monitor.util import locale


class _Marking(gettext.NullTranslations):
    def gettext(self, message):
        return message if message.startswith("yyyy") else f"«{message}»"

    def ngettext(self, singular, plural, count):
        return f"«{plural}»"


@pytest.fixture
def marked_catalogue(monkeypatch):
    """In any language but English, each message is its English in «»."""
    catalogues = {locale.ENGLISH: gettext.NullTranslations()}
    monkeypatch.setattr(locale, "_catalogue", lambda language: catalogues.get(language, _Marking()))
