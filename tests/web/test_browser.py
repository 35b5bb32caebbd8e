"""The pages in a real browser."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, tab, wait_for_charts
from tests.support.simulator import NODES, NOW, event
from tests.web.watched import FORMULA, MARKUP, SCRIPT, SLOW

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def point_on_lane(page, lane, across):
    """On the lane's bars, a share of the way across the plot."""
    label = page.locator(".annotation-text", has_text=lane).bounding_box()
    area = page.locator(".nsewdrag").first.bounding_box()
    return area["x"] + across * area["width"], label["y"] + label["height"] + 20


def test_from_an_alert_to_its_slow_handler_then_silence_and_reset(browser, held_up):
    with tab(browser, timezone_id="Asia/Tokyo") as page:
        page.goto(held_up.url)
        wait_for_charts(page)
        page.get_by_role("link", name="queue_delayed in default").click()
        page.get_by_label("Name").fill("Kim")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("#about")).to_contain_text("Acknowledged by Kim")
        page.get_by_role("link", name="queue_delayed").click()
        expect(page.locator("#record time").first).to_contain_text("21:00")
        wait_for_charts(page)
        page.get_by_role("link", name="Open the timeline").click()
        page.wait_for_selector("#timeline.drawn")

        expect(page.locator("#ranking bdi")).to_contain_text([SLOW, SCRIPT, FORMULA])
        expect(page.locator(".annotation-text").first).to_have_text(MARKUP)
        expect(page.locator(".xtick text").first).to_contain_text("20:4")
        page.mouse.move(*point_on_lane(page, MARKUP, 90 / 960))
        expect(page.locator(".tip")).to_contain_text(SCRIPT)
        page.mouse.move(*(on_bar := point_on_lane(page, NODES[0], 70 / 960)))
        expect(page.locator(".tip")).to_contain_text(f"{SLOW}Ran for 1m 39s")
        with page.context.expect_event("request") as opened:
            page.mouse.click(*on_bar)
        [first] = [
            row for row in held_up.instance.rows("sysevent", name=SLOW) if row["sys_id"] in opened.value.url
        ]
        assert opened.value.url == f"{held_up.instance_url}/sysevent.do?sys_id={first['sys_id']}"

        page.bring_to_front()
        page.mouse.move(*on_bar)
        page.mouse.down()
        page.mouse.move(on_bar[0] + 60, on_bar[1], steps=4)
        page.mouse.up()
        expect(page.locator(".xtick text").first).to_contain_text(re.compile(r"20:4\d:\d\d"))
        page.get_by_role("button", name="All").press("Enter")
        expect(page.locator(".xtick text").first).to_contain_text("20:46")
        page.get_by_label("Colour by").select_option("lane")
        expect(page.locator("#timeline-legend bdi")).to_contain_text([MARKUP, *NODES, "Error", "Claimed"])

        page.get_by_role("link", name="queue_delayed").click()
        page.get_by_label("Why").fill("Vendor is down")
        page.get_by_role("button", name="Silence", exact=True).click()
        expect(page.locator("#about")).to_contain_text(re.compile("Silenced.*23:00.*Vendor is down"))
        page.get_by_role("button", name="Reset").press("Enter")
        expect(page.locator("#about")).to_contain_text("no more reminders")
        page.get_by_role("link", name="Silences").click()
        page.get_by_role("button", name="End").click()
        expect(page.locator("#silences")).to_contain_text("No silence is in force")
        assert page.faults == []
    assert held_up.alert("queue_delayed").reset_at == held_up.clock()


def test_a_period_is_typed_in_local_time_and_shared_in_utc(browser, held_up):
    with tab(browser, timezone_id="America/New_York") as page:
        page.goto(f"{held_up.url}/totals")
        page.get_by_label("Period").select_option("between")
        page.locator("[name=since]").fill("2026-11-01T00:30")  # before the clocks go back
        page.locator("[name=until]").fill("2026-11-01T07:00")
        page.get_by_role("button", name="Count").click()
        page.wait_for_url("**/totals?since=2026-11-01T04%3A30%3A00Z&until=2026-11-01T12%3A00%3A00Z")
        expect(page.locator("[name=since]")).to_have_value("2026-11-01T00:30")
        assert page.faults == []


def test_an_open_tab_follows_the_state_and_says_when_it_cannot(browser, watched):
    watched.check()
    with tab(browser) as page:
        page.goto(watched.url)
        expect(page.locator("h1")).to_have_text("All clear")
        page.get_by_label("Event").fill("half typed")
        watched.clock.advance(3600)
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(page.locator("h1")).to_have_text("The figures of prod are stale")
        expect(page.get_by_label("Event")).to_have_value("half typed")
        wait_for_charts(page)
        assert page.faults == []
        page.context.set_offline(True)
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(page.get_by_role("alert")).to_contain_text("out of date")


# What is wrong with a page's layout: a page that is too wide, a name in pieces, or a label outside its chart.
FLAWS = """() => {
  const box = (element) => element.getBoundingClientRect();
  const lines = (element) => box(element).height / parseFloat(getComputedStyle(element).lineHeight);
  const flaws = document.documentElement.scrollWidth > innerWidth ? ["too wide"] : [];
  for (const each of document.querySelectorAll("td, th")) {
    if (box(each).right > box(each.closest(".card")).right + 1) flaws.push(`outside: ${each.textContent}`);
  }
  for (const name of document.querySelectorAll(":is(td, th) bdi")) {
    const isShort = /^[\\w.]{1,24}$/.test(name.textContent);
    if (isShort && lines(name) > 1.5) flaws.push(`broken: ${name.textContent}`);
  }
  for (const label of document.querySelectorAll(".ytick text, .xtick text")) {
    const [own, chart] = [box(label), box(label.closest(".plot"))];
    const isCut = own.left < chart.left || own.right > chart.right;
    if (own.width && isCut) flaws.push(`cut: ${label.textContent}`);
  }
  return flaws;
}"""
PAGES = (
    *("/", f"/?event={SLOW}", "/incidents", "/incidents/1", "/alerts", "/alerts/1", "/rules", "/silences"),
    *("/totals", "/report?target=99%25", "/changes", f"/trace?record={'a' * 32}", "/timeline?queue=default"),
)


@pytest.mark.parametrize("language", ["en", "ja"])
def test_every_page_fits_a_phone_and_a_sheet_of_a4(browser, held_up, language, tmp_path):
    late = event("notification.process", state="processed", created=NOW - 7000, delay=6900, instance="a" * 32)
    held_up.instance.insert("sysevent", [late])
    held_up.http.post("/alerts/1/silence")
    held_up.reload(language=language)
    (analysis := tmp_path / "analysis.html").write_bytes(held_up.http.get("/analysis.html?period=3h").content)
    with tab(browser) as page:
        for address in (*(held_up.url + path for path in PAGES), analysis.as_uri()):
            page.goto(address)
            wait_for_charts(page)
            for media, width in (("print", 688), ("screen", 360)):
                page.emulate_media(media=media)
                page.set_viewport_size({"width": width, "height": 900})
                page.evaluate(
                    "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
                )
                assert page.evaluate(FLAWS) == [], (address, media)
        assert page.faults == []


def test_a_download_says_that_it_is_working_and_a_second_click_reads_nothing_more(browser, held_up):
    go_on, asked = threading.Event(), []
    with tab(browser) as page:
        page.goto(f"{held_up.url}/alerts/1")
        page.on("request", lambda request: "/analysis" in request.url and asked.append(request.url))
        held_up.instance.before_request.append(lambda _: go_on.wait(30))
        link = page.locator("a[data-download]").first
        with page.expect_download() as download:
            link.click()
            expect(link).to_have_text("Preparing the file…")
            link.click()
            go_on.set()
        expect(link).to_have_text("Download the analysis")
        assert (len(asked), download.value.suggested_filename[:13], page.faults) == (1, "analysis-prod", [])

        held_up.instance.faults.inject("bad_gateway", times=None)
        page.goto(f"{held_up.url}/alerts/2")
        link.click()
        expect(page.get_by_role("heading", name="The events could not be read")).to_be_visible()


def test_without_javascript_an_alert_can_be_read_and_reset(browser, held_up):
    with tab(browser, java_script_enabled=False) as page:
        page.goto(f"{held_up.url}/alerts/{held_up.alert('queue_delayed').id}")
        page.get_by_role("button", name="Reset").click()
        expect(page.locator("#record")).to_contain_text("Reset2026-11-01 12:00 UTC")
        page.get_by_role("link", name="Open the timeline").click()
        page.get_by_role("button", name="Read events").click()
        expect(page.locator("#ranking bdi").first).to_have_text(SLOW)


def test_a_configured_zone_wins_over_the_browsers(browser, held_up):
    held_up.reload(timezone="Asia/Tokyo")
    with tab(browser, timezone_id="America/New_York") as page:
        page.goto(held_up.url)
        page.get_by_label("Period").select_option("between")
        page.get_by_label("From (Asia/Tokyo)").fill("2026-11-01T19:50")
        page.get_by_role("button", name="Apply").click()
        page.wait_for_url("**/?since=2026-11-01T19%3A50")
        wait_for_charts(page)
        expect(page.locator(".xtick text").first).to_have_text("20:00 GMT+9")
        expect(page.locator("#footer time")).to_have_text("2026-11-01 21:00:00 JST")
        assert page.faults == []


def test_after_back_the_form_matches_the_figures(browser, held_up):
    with tab(browser) as page:
        page.goto(f"{held_up.url}/alerts?state=open")
        page.get_by_role("textbox", name="Event").fill("other.event")
        page.get_by_label("State").select_option("resolved")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("#records")).to_contain_text("No alert matches")
        page.go_back()
        expect(page.locator("#records")).to_contain_text("2 alerts")
        expect(page.get_by_role("textbox", name="Event")).to_have_value("")
        expect(page.get_by_label("State")).to_have_value("open")


def test_a_phone_shows_at_once_that_a_double_tap_made_one_silence(browser, held_up):
    with tab(browser, width=360, height=640) as page:
        page.goto(f"{held_up.url}/alerts/1")
        expect(page.get_by_role("link", name="Silence or reset")).to_be_in_viewport()
        page.get_by_role("link", name="Silence or reset").click()
        expect(page.get_by_role("button", name="Silence", exact=True)).to_be_in_viewport()
        page.get_by_role("button", name="Silence", exact=True).dblclick()
        expect(page.get_by_role("button", name="End the silence")).to_be_in_viewport()


def test_a_second_tap_does_nothing_on_the_page_that_the_first_one_brought(browser, held_up):
    for queue in ("one", "other"):
        held_up.http.post("/silences", data={"queue": queue})
    with tab(browser, width=390, height=844, has_touch=True) as page:
        page.goto(f"{held_up.url}/silences")
        with page.expect_navigation():
            page.get_by_role("button", name="End").first.tap()
        # However slow this machine is, the second tap comes a quarter of a second after the page.
        page.evaluate("document.getAnimations().forEach((each) => each.cancel())")
        page.add_style_tag(content="main, form { animation-play-state: paused !important; }")
        page.evaluate("document.body.replaceWith(document.body.cloneNode(true))")
        page.evaluate("document.getAnimations().forEach((each) => (each.currentTime = 250))")
        box = page.get_by_role("button", name="End").bounding_box()
        middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
        under_the_finger = "([x, y]) => document.elementFromPoint(x, y).tagName"
        assert page.evaluate(under_the_finger, middle) == "BODY"
        page.evaluate("document.getAnimations().forEach((each) => each.finish())")
        assert page.evaluate(under_the_finger, middle) == "BUTTON"
