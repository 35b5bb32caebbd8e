"""Makes the README's images from the demo: `python -m scripts.screenshots`.

With a folder as its argument it shoots every page there instead, light, dark and narrow, for review.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
def during_an_incident() -> Iterator[tuple[str, int]]:
    """The pages' address, and the alert of a queue that a slow handler holds up."""
    with running_demo() as demo:
        now = demo.clock()
        demo.platform.start(incidents.slow_handler(), at=now + 240, lasting=4 * SLOT)
        for _ in range(3):
            _next_check(demo)
        with demo.daemon.runtime.database.reading() as connection:
            found = alerts.open_alerts(connection)
        yield demo.daemon.url, next(alert.id for alert in found if alert.rule == "queue_delayed")


def _next_check(demo: Demo) -> None:
    def is_done() -> bool:
        with demo.daemon.runtime.database.reading() as connection:
            return checks.progress(connection)[INSTANCE].slot == demo.clock() and not outbox.backlogs(
                connection
            )

    demo.clock.set(demo.clock() + SLOT, speed=0)
    eventually(is_done, timeout=120)


@contextmanager
def sample_analysis() -> Iterator[str]:
    """The address of the report that the README's first two commands make."""
    with tempfile.TemporaryDirectory() as folder:
        for arguments in ("demo --export sample.csv", "analyze sample.csv --output analysis.html"):
            subprocess.run([COMMAND, *arguments.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        yield Path(folder, "analysis.html").as_uri()


def addresses(browser: Browser, url: str, alert_id: int) -> dict[str, str]:
    with tab(browser) as page:
        page.goto(f"{url}/alerts/{alert_id}")
        timeline = page.get_by_role("link", name="Open the timeline").get_attribute("href")
        incident = page.get_by_role("link", name="Part of incident").get_attribute("href")
    others = {
        name: f"/{name}"
        for name in ("incidents", "alerts", "rules", "silences", "totals", "report", "missing")
    }
    paths = {
        "overview": "/",
        "incident": incident,
        "alert": f"/alerts/{alert_id}",
        "timeline": timeline,
        **others,
    }
    return {name: f"{url}{path}" for name, path in paths.items()}


def shoot(browser: Browser, address: str, path: Path, *, whole: bool, **look: object) -> None:
    with tab(browser, **look) as page:
        expected = page.goto(address).ok
        wait_for_charts(page)
        page.screenshot(path=path, full_page=whole)
        if expected and page.faults:
            sys.exit(f"{address}: {page.faults}")
    print(path)


def main() -> None:
    with during_an_incident() as (url, alert_id), sample_analysis() as analysis, chromium() as browser:
        for name, address in (addresses(browser, url, alert_id) | {"analysis": analysis}).items():
            if len(sys.argv) > 1:
                for look, options in LOOKS.items():
                    shoot(browser, address, Path(sys.argv[1], f"{name}-{look}.png"), whole=True, **options)
            elif name in HEIGHTS:
                shoot(browser, address, IMAGES / f"{name}.png", whole=False, height=HEIGHTS[name])


if __name__ == "__main__":
    main()
