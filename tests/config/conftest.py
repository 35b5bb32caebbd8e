import os

import pytest

from monitor.config.load import load_settings
from monitor.util.problems import InputError


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("SYSEVENT_", "CREDENTIALS_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads this text as monitor.yaml, with these variables (less their prefix)."""

    def load(text=None, **variables):
        if text is not None:
            (tmp_path / "monitor.yaml").write_text(text, encoding="utf-8")
        for name, value in variables.items():
            monkeypatch.setenv(f"SYSEVENT_{name}", value)
        return load_settings(None)

    return load


@pytest.fixture
def refusal(load):
    def refusal(text=None, **variables):
        with pytest.raises(InputError) as raised:
            load(text, **variables)
        return str(raised.value)

    return refusal
