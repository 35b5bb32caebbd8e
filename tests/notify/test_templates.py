import json
from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.notify import samples
from monitor.notify.templates import load_templates
from monitor.util.locale import Locale, using
from monitor.util.problems import InputError
from tests.support.notices import channel, notice, stalled, texts_in
from tests.support.simulator import NOW


def load(folder=None):
    return load_templates(Settings(templates=folder))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_replaces_its_namesake_however_it_was_saved(tmp_path, encoding):
    file = tmp_path / "Subject.txt.j2"
    file.write_bytes("遅延 {{ alert.queue }}\r\n{{ alert.values.oldest_wait }}\r\n".encode(encoding))
    templates = load(tmp_path)
    file.write_text("edited later")
    draft = templates.draft(notice())
    assert draft.subject == "遅延 default 42m"
    assert "First step" in draft.text


def test_a_config_map_loads(tmp_path):
    (tmp_path / "..2026_11_01").mkdir()
    (tmp_path / "..2026_11_01/intro.txt.j2").write_text("Call the desk.")
    (tmp_path / "..data").symlink_to("..2026_11_01")
    (tmp_path / "intro.txt.j2").symlink_to("..data/intro.txt.j2")
    assert "Call the desk." in load(tmp_path).draft(notice()).html


def test_an_unknown_name_gets_the_nearest(tmp_path):
    (tmp_path / "email.html").write_text("")
    with pytest.raises(InputError, match=r"(?s)email\.html: .*`email\.html\.j2`"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("{% if %}", "Expected an expression"),
        ("{{ instanse }}", "Did you mean `instance`?"),
        ("{% if resolved %}{{ nope }}{% endif %}", "a resolved alert"),
        ("{{ alert.labels.queue }}", "a table rule's alert"),
        ("{{ alert.cause.text }}", "an alert with no cause"),
        ("{{ alert.values.backlogg }}", "Did you mean `backlog`?"),
        ("{{ alert.sumary }}", "there is no 'sumary' here\n  Did you mean `summary`?"),
        ("{{ alert.labels.team }}", "default('')"),
        ("{{ alert.__class__.__name__ }}", "unsafe"),
    ],
)
def test_a_mistake_shows_at_load_once_with_its_file_and_line(tmp_path, line, words):
    (tmp_path / "alert.txt.j2").write_text(f"Fine\n{line}\n")
    with pytest.raises(InputError) as raised:
        load(tmp_path)
    (problem,) = raised.value.problems
    assert str(problem.place) == f"{tmp_path / 'alert.txt.j2'}:2"
    assert words in str(problem)


def test_every_mistake_in_the_configuration_s_templates_has_its_own_line(tmp_path):
    (tmp_path / "monitor.yaml").write_text(
        "channels:\n  a.b:\n    type: webhook\n    url: http://127.0.0.1:1\n"
        '    body: |\n      {"a": 1,\n       "b": "{{ subjct }}"}\n'
        "  desk:\n    type: servicenow\n    fields:\n      a: '{{ x'\n      b: '{% if'\n"
    )
    with pytest.raises(InputError) as raised:
        load_templates(load_settings(tmp_path / "monitor.yaml", need_instances=False))
    assert [problem.place.line for problem in raised.value.problems] == [7, 11, 12]


def test_a_users_alert_template_is_in_the_mail_and_their_mail_template_gets_the_alerts_figures(tmp_path):
    (tmp_path / "alert.txt.j2").write_text("Ours: {{ alert.rule }}")
    assert load(tmp_path).draft(notice()).text.startswith("Ours: queue_stalled")
    (tmp_path / "alert.txt.j2").rename(tmp_path / "email.txt.j2")
    (tmp_path / "email.txt.j2").write_text('{% include "alert.txt.j2" %}')
    assert "Oldest wait: 42m" in load(tmp_path).draft(notice()).text


def test_a_users_japanese_template_keeps_its_blanks(tmp_path):
    (tmp_path / "email.txt.j2").write_text("遅延です。 確認してください。", "utf-8")
    with using(Locale("ja")):
        assert load(tmp_path).draft(notice()).text == "遅延です。 確認してください。"


def test_an_empty_subject_is_refused(tmp_path):
    (tmp_path / "subject.txt.j2").write_text("\n")
    with pytest.raises(InputError, match="empty"):
        load(tmp_path)


def test_a_users_html_is_escaped(tmp_path):
    (tmp_path / "email.html.j2").write_text("<p>{{ alert.summary }}</p>")
    assert load(tmp_path).draft(notice("firing", stalled(summary="<b>"))).html == "<p>&lt;b&gt;</p>"


def test_a_table_rule_and_an_alert_without_figures_read_well():
    draft = load().draft(notice("firing", samples.table_rule("prod", NOW)), for_people=False)
    assert draft.subject == "[WARNING] prod: ecc_backlog (agent=mid.server.a)"
    assert "Count: 812\nMax(priority): unknown\nOldest: 21m\n" in draft.text
    draft = load().draft(notice("firing", samples.unreadable("prod", NOW)))
    assert draft.subject == "[CRITICAL] prod: instance_unreadable"
    assert "Threshold" not in draft.text + draft.html


def test_a_storm_s_end_lists_the_peaks():
    ended = notice("resolved", *(samples.failing("prod", NOW, n) for n in range(1, 8)))
    text = load().draft(ended, for_people=False).text
    assert "errors at the peak in brackets\n  integration.sync.006 (52)\n" in text


def test_a_storm_too_large_to_name_is_still_counted():
    alerts = [stalled(labels={"queue": f"{n}" + '"' * 190}) for n in range(3000)]
    draft = load().draft(notice("firing", *alerts))
    assert all("3,000 alerts" in part and len(part) < 300_000 for part in (draft.text, draft.html))


def test_the_digest_has_templates_of_its_own(tmp_path):
    (tmp_path / "subject.txt.j2").write_text(
        "{{ {'firing': 1, 'resolved': 2, 'reminder': 3, 'new_cause': 4, 'report': 5, 'test': 6}[reason] }}"
    )
    (tmp_path / "digest_entry.txt.j2").write_text("{{ entry.alert.rule }} is {{ entry.trend }}")
    draft = load(tmp_path).draft(samples.digest("prod", NOW))
    assert draft.subject == "[DIGEST] prod: 1 incident, 1 change, 2 usual warnings, 1 rising"
    assert "event_errors is rising" in draft.text


def test_names_stay_text_in_the_html_of_an_end_and_of_a_digest():
    ended = notice("resolved", stalled(summary="<i>", worst=None, resolution="<i>"))
    digest = samples.digest("<i>", NOW)
    for each in (ended, digest):
        html = load().draft(each).html
        assert ("<i>" in html, "&lt;i&gt;" in html, "&amp;lt;" in html) == (False, True, False)


def test_the_end_leads_with_the_worst_moment_and_dates_its_figures_in_the_readers_zone():
    with using(Locale(zone=ZoneInfo("Asia/Tokyo"))):
        text = load().draft(notice("resolved"), for_people=False).text
    assert "Resolved after 45m.\nAt its worst, 2026-11-01 21:30 JST: " in text
    assert "58m at the peak (2026-11-01 21:30 JST)" in text


@pytest.mark.parametrize("kind", ["slack", "teams"])
def test_a_digest_of_a_thousand_warnings_fits_in_chat_and_in_mail(kind):
    sample = samples.digest("prod", NOW)
    large = replace(sample, alerts=sample.alerts[:2] * 500, trends=sample.trends * 500, incidents=())
    message = json.loads(channel({"type": kind, "url": "http://127.0.0.1:1/"}).preview(large))
    assert "990 more" in " ".join(texts_in(message))
    assert len(message["blocks"]) <= 50 if kind == "slack" else len(json.dumps(message)) < 28_000
    assert "And 700 that do not fit" in load().draft(large).html


@pytest.mark.parametrize("kind", ["slack", "teams"])
def test_chat_names_the_recent_change(kind):
    message = json.loads(channel({"type": kind, "url": "http://127.0.0.1:1/"}).preview(notice()))
    text = " ".join(texts_in(message))
    assert "“Roll up relationships” was changed by admin 2h before this alert began." in text
    assert "/sysevent_script_action_list.do" in text
