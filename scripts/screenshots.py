"""Makes the README's images from the demo: `python -m scripts.screenshots`.

With a folder as its argument it shoots every page there instead, for review: light, dark, narrow, and
printed on A4. A second argument names the language.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Browser

from monitor.demo.running import INSTANCE, SLOT, Demo, running_demo
from monitor.simulator import incidents
from monitor.store import alerts, checks, outbox
from tests.support.browser import chromium, tab, wait_for_charts
from tests.support.daemon import COMMAND, eventually

IMAGES = Path(__file__).parents[1] / "docs" / "images"
HEIGHTS = {"overview": 1084, "incident": 885, "timeline": 800, "analysis": 900}
LOOKS = {"light": {}, "dark": {"color_scheme": "dark"}, "narrow": {"width": 390, "height": 844}}


@contextmanager
def during_an_incident(language: str) -> Iterator[tuple[Demo, int]]:
    """The demo, and the alert of a queue that a slow handler holds up."""
    with running_demo() as demo:
        runtime = demo.daemon.runtime
        settings = runtime.setup.settings.model_copy(update={"language": language})
        runtime.replace_setup(replace(runtime.setup, settings=settings))
        now = demo.clock()
        demo.platform.start(incidents.slow_handler(), at=now + 240, lasting=4 * SLOT)
        for _ in range(3):
            _next_check(demo)
        with demo.daemon.runtime.database.reading() as connection:
            found = alerts.open_alerts(connection)
        yield demo, next(alert.id for alert in found if alert.rule == "queue_delayed")


def _next_check(demo: Demo) -> None:
    def is_done() -> bool:
        with demo.daemon.runtime.database.reading() as connection:
            return checks.progress(connection)[INSTANCE].slot == demo.clock() and not outbox.backlogs(
                connection
            )

    demo.clock.set(demo.clock() + SLOT, speed=0)
    eventually(is_done, timeout=120)


@contextmanager
def sample_analysis(language: str) -> Iterator[str]:
    """The address of the report that the README's first two commands make."""
    with tempfile.TemporaryDirectory() as folder:
        for arguments in (
            "demo --export sample.csv",
            f"analyze sample.csv -o analysis.html --language {language}",
        ):
            subprocess.run([COMMAND, *arguments.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        yield Path(folder, "analysis.html").as_uri()


def addresses(browser: Browser, demo: Demo, alert_id: int) -> dict[str, str]:
    url, mailing = demo.daemon.url, demo.platform.instance.rows("sysevent", name="incident.commented")
    slowest = max(mailing, key=lambda row: (row["processed"] or 0) - row["process_on"])
    with tab(browser) as page:
        page.goto(f"{url}/alerts/{alert_id}")
        timeline = page.locator("a[href^='/timeline?']").first.get_attribute("href")
        incident = page.locator("a[href^='/incidents/']").first.get_attribute("href")
    others = {
        name: f"/{name}"
        for name in ("incidents", "alerts", "rules", "silences", "totals", "report", "missing")
    }
    paths = {
        "overview": "/",
        "incident": incident,
        "alert": f"/alerts/{alert_id}",
        "timeline": timeline,
        "event": "/?event=vendor.ticket.sync",
        "trace": f"/trace?record={slowest['instance']}",
        "changes": "/changes?period=5h",
        "target": "/report?period=1d&target=99%25&exclude_event=relationship.*",
        **others,
    }
    return {name: f"{url}{path}" for name, path in paths.items()}


def shoot(browser: Browser, address: str, path: Path, *, whole: bool, **look: object) -> None:
    with tab(browser, **look) as page:
        expected = page.goto(address).ok
        wait_for_charts(page)
        if path.suffix == ".pdf":
            page.pdf(path=path, format="A4")
        else:
            page.screenshot(path=path, full_page=whole)
        if expected and page.faults:
            sys.exit(f"{address}: {page.faults}")
    print(path)


def main() -> None:
    language = sys.argv[2] if sys.argv[2:] else "en"
    with (
        during_an_incident(language) as (demo, alert_id),
        sample_analysis(language) as analysis,
        chromium() as browser,
    ):
        for name, address in (addresses(browser, demo, alert_id) | {"analysis": analysis}).items():
            if len(sys.argv) > 1:
                for look, options in LOOKS.items():
                    shoot(browser, address, Path(sys.argv[1], f"{name}-{look}.png"), whole=True, **options)
                shoot(browser, address, Path(sys.argv[1], f"{name}.pdf"), whole=True)
            elif name in HEIGHTS:
                shoot(browser, address, IMAGES / f"{name}.png", whole=False, height=HEIGHTS[name])


if __name__ == "__main__":
    main()
