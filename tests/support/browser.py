"""Debian's Chromium, and pages that note every error and every request that would leave the machine."""

from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.support.programs import require

_ARGUMENTS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    program = require("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_ARGUMENTS)
        yield browser
        browser.close()


@contextmanager
def tab(browser, width=1280, height=900, **options):
    """A page whose `faults` lists console errors, uncaught exceptions, dialogs and requests to elsewhere."""
    context = browser.new_context(
        viewport={"width": width, "height": height}, **{"locale": "en-GB"} | options
    )
    page = context.new_page()
    page.set_default_timeout(120_000)  # a busy machine is slow to compile plotly
    page.faults = []

    def note_request(request):
        address = urlsplit(request.url)
        if address.scheme not in ("file", "data") and address.hostname != "127.0.0.1":
            page.faults.append(f"request to {request.url}")

    def note_dialog(dialog):
        page.faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    context.on("request", note_request)
    page.on("dialog", note_dialog)
    page.on("console", lambda message: message.type == "error" and page.faults.append(message.text))
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    try:
        yield page
    finally:
        context.close()


def wait_for_charts(page):
    page.wait_for_load_state()
    for plot in page.locator(".plot").all():
        plot.locator(".xtick").first.wait_for(state="attached")
