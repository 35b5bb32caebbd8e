"""Values that would be read as something other than what was meant."""

from pathlib import Path

import pytest

PROD = "instances:\n  prod:\n    url: acme\n    auth:\n      username: u\n"
SOUND = PROD + "      password: p\n"
MAIL = SOUND + "channels:\n  ops:\n    type: email\n    host: h\n    from: m@example.com\n    to: "
WINDOW = SOUND + "maintenance: {start: '22:00', end: '23:00', timezone: UTC, match: %s}"


@pytest.mark.parametrize(
    ("written", "said"),
    [("zzz #qqq", "comment"), ("zzz # qqq", "comment"), ("“zzz”", "a quote")],
)
def test_a_password_that_is_not_read_as_typed(load, written, said):
    [warning] = load(f"{PROD}      password: {written}").origin.warnings
    assert warning.startswith("monitor.yaml:6: `instances.prod.auth.password`")
    assert (said in warning, "zzz" in warning, "qqq" in warning) == (True, False, False)
    assert load(INSTANCES__PROD__AUTH__PASSWORD="other").origin.warnings == ()


@pytest.mark.parametrize(
    "written", ["'&a #b'  # quoted", "a#b", "&p a\nweb_password: *p", "a\ndatabase: a.db # or another"]
)
def test_one_that_is(load, written):
    assert load(f"{PROD}      password: {written}").origin.warnings == ()


def test_curly_quotes_in_dotenv(load):
    Path(".env").write_text("SYSEVENT_PASSWORD=“zzz”\n", "utf-8")
    [warning] = load(PROD).origin.warnings
    assert (warning.startswith(f"{Path.cwd()}/.env:1"), "zzz" in warning) == (True, False)


def test_no_recipient_is_dropped(load, refusal):
    assert "two addresses" in refusal(MAIL + "a@example.com B <b@example.com>")
    named = 'A@x.jp <a@x.jp>, Ops @ Acme <b@x.jp>, "old@x.jp" <c@x.jp>'
    assert load(MAIL + named).channels["ops"].to == ("a@x.jp", "b@x.jp", "c@x.jp")


@pytest.mark.parametrize("written", ["3m", "6 M", "６ｍ", "1m 15d"])
def test_a_retention_in_months_erases_nothing(refusal, written):
    assert "months or minutes" in refusal(SOUND + f"retention: {{snapshots: {written}}}")


@pytest.mark.parametrize("written", ["5400s", "1.5h", "1h30m", "90min", "90 minutes", "90分"])
def test_a_short_retention_can_be_meant(load, written):
    assert load(SOUND + f"retention: {{alerts: {written}}}").retention.alerts == 5400


def test_minutes_are_meant_when_checks_are_seconds_apart(load):
    assert load(SOUND + "interval: 2s\nretention: {snapshots: 3m}").retention.snapshots == 180


def test_the_default_folders_are_optional_even_when_named(load, refusal):
    settings = load(SOUND + "rules: [./rules.d/]\ntemplates: templates.d")
    assert (settings.rules, settings.templates, len(settings.origin.warnings)) == ((), None, 2)
    assert {Path.cwd() / "rules.d", Path.cwd() / "templates.d"} <= set(settings.origin.sources)
    assert "does not exist" in refusal(SOUND + "rules: [rules.d, other.d]")


def test_a_window_matches_as_a_silence_does(load, refusal):
    [window] = load(WINDOW % "{Rule: 'a, b', queue: 'ｆ_[1,2]', team: ['x, y']}").maintenance
    assert window.match == {"alertname": ("a", "b"), "queue": ("f_[1,2]",), "team": ("x, y",)}
    assert "`maintenance.match.queue` is a glob, not" in refusal(WINDOW % "{queue: 'text_%'}")
    assert "is empty" in refusal(WINDOW % "{queue: []}")
    assert "must be a section" in refusal(WINDOW % "queue")
