"""`/report` and its files."""

from datetime import datetime

import pytest

from monitor.web.report_wording import percent
from tests.support.browser import chromium, tab
from tests.support.simulator import NOW, event
from tests.web.watched import SLOW

pytestmark = pytest.mark.slow


def test_before_any_check_the_page_claims_nothing(watched):
    text = watched.text("/report")
    assert "Nothing of this period was observed" in text
    assert "%" not in text


def test_the_page_leads_with_what_was_late_and_says_what_it_did_not_see(held_up):
    held_up.check(900)
    text = held_up.text("/report?period=1h")
    assert "50% of the period (30m) was not observed" in text
    assert text.index("events started within 5m") < text.index("fullest queue") < text.index(SLOW)


def test_a_repeated_filter_counts_each_of_its_values(held_up):
    found = held_up.http.get("/report?format=json&exclude_event=a&exclude_event=b&exclude-event=c").json()
    assert found["exclude_event"] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "query", ["month=soon", "period=2026-13", "instance=dev", "format=pdf", "since=x", "target=x", "hours=9"]
)
def test_a_bad_choice_is_refused(watched, query):
    text = watched.text(f"/report?{query}", 400)
    assert ("Last 30 days" in text, "System events" in text.partition("Period")[2]) == (True, False)


def test_in_a_browser_a_month_is_chosen_and_its_file_needs_nothing_else(held_up, tmp_path):
    with chromium() as browser, tab(browser, width=390) as page:
        page.goto(f"{held_up.url}/report")
        page.locator("[name=period]").select_option(label="November 2026")
        page.get_by_role("button", name="Show").click()
        page.get_by_role("heading", name="System events, November 2026").wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        sentences = page.locator(".lead").all_inner_texts()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        download.value.save_as(path := tmp_path / download.value.suggested_filename)
        page.goto(path.as_uri())
        assert (path.name, len(sentences)) == ("report-2026-11.html", 3)
        assert page.locator(".lead").all_inner_texts() == sentences
        assert page.locator(".heat").first.locator("i").count() == 168
        assert page.faults == []  # the events have names that are scripts


@pytest.mark.parametrize(
    ("share", "shown"), [(1, "100%"), (0.999999, "99.99%"), (0.9974, "99.74%"), (1e-6, "0.01%"), (0, "0%")]
)
def test_a_share_is_never_rounded_to_all_or_nothing(share, shown):
    assert percent(share) == shown


@pytest.mark.parametrize(
    ("day", "next_day", "span", "hours"),
    [
        ("2026-03-08", "2026-03-09", "00:00 EST to 2026-03-09 00:00 EDT", 23),
        ("2026-11-01", "2026-11-02", "00:00 EDT to 2026-11-02 00:00 EST", 25),
    ],
)
def test_a_day_on_which_the_clocks_change_has_its_own_hours(watched, day, next_day, span, hours):
    watched.reload(timezone="America/New_York")
    watched.clock.advance(datetime.fromisoformat(f"{day}T12:00Z").timestamp() - NOW)
    watched.instance.insert("sysevent", [event(state="processed", created=watched.clock() - 5)])
    watched.check()
    path = f"/report?since={day}&until={next_day}"
    html = watched.http.get(path).text
    assert f"From {day} {span}." in html
    assert html.count("late, ") == hours
    [instance] = watched.http.get(f"{path}&format=json").json()["instances"]
    assert instance["observed"] == pytest.approx(0.25 / hours)
