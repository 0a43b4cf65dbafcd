"""How long Chromium takes to show each page of the console."""

import shutil
import time

from playwright.sync_api import Browser, sync_playwright

from benchmarks.bench import Bench, BenchError
from benchmarks.servers import LOOPBACK, Server

# The route, and an element that is drawn only from the page's slowest data.
_PAGES = {
    "Overview, an hour": ("", "figure svg"),
    "Overview, 30 days": ("overview?span=30d", "figure svg"),
    "Catalogue": ("catalogue", ".entries li"),
    "Catalogue, searched": ("catalogue?search=repeat+text+49", ".entries li"),
    "Audit": ("audit", "tbody tr"),
    "Audit, a rare name": ("audit?name=*seldom*", "tbody tr"),
}
_UNTIL_DRAWN = "selector => document.querySelector(selector) && !document.querySelector('.loading')"


def page_times(bench: Bench, gateway: Server) -> dict[str, list[float]]:
    if (chromium := shutil.which("chromium")) is None:
        raise BenchError("chromium is not on the PATH.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        return bench.interleave(_PAGES, lambda name: _milliseconds(browser, gateway, *_PAGES[name]))


def _milliseconds(browser: Browser, gateway: Server, route: str, drawn: str) -> float:
    with browser.new_page() as page:
        began = time.perf_counter()
        page.goto(f"http://{LOOPBACK}:{gateway.port}/admin#/{route}", wait_until="commit")
        page.wait_for_function(_UNTIL_DRAWN, arg=drawn)
        return (time.perf_counter() - began) * 1000
