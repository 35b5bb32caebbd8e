"""Where the shipped rules, templates, runbooks and translations are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

RULES = _ROOT / "rules"
TEMPLATES = _ROOT / "templates"
RUNBOOKS = _ROOT / "docs" / "runbooks"
CATALOGUES = _ROOT / "locales"
