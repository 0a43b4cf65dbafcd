"""Chromium, and one gateway for the tests that can share it."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gateway.admin.console.browsing import ADMIN_KEY, DESKTOP, Tab
from tests.gateway.admin.console.depot import MARKUP
from tests.support.mounting import stdio_mount, when_ready
from tests.support.processes import serving
from tests.support.requirements import chromium

PATIENCE_MS = 20_000
CONFIG = f"""
plugins = ["template", "sql"]
admin_key = "{ADMIN_KEY}"
approval_wait = 0.1
audit_arguments = ["depot"]

[agents.clerk]
key = "fictional-clerk-key"
allow = ["depot"]
deny = ["depot_photo"]
approve = ["depot_ship"]
rate = "600/minute"

[agents.greeter]
key = "fictional-greeter-key"
allow = ["template_greet"]
"""
CONFIG += stdio_mount(
    "depot", Path(__file__).with_name("depot.py"), more='pin = true\nenv = { TOKEN = "fictional-token" }'
)
CONFIG += stdio_mount("broken", "-c", f"raise SystemExit({MARKUP!r})")


# Not for the session: while Playwright runs, its thread can start no other event loop.
@pytest.fixture(scope="module")
def browser():
    path = chromium()
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    (folder / "regleta.toml").write_text(CONFIG)
    (folder / "tools.json").write_text(json.dumps({f"bin_{n:03}": f"Counts bin {n}." for n in range(60)}))
    return folder


@pytest.fixture(scope="module")
def served(folder):
    with ExitStack() as running:
        # This runs before `isolated` hides the developer's own settings.
        clean = {name: value for name, value in os.environ.items() if not name.startswith("REGLETA_")}
        with patch.dict(os.environ, clean, clear=True):
            served = running.enter_context(serving(folder))
        yield when_ready(served, "depot", "sql", key=ADMIN_KEY)


@pytest.fixture
def tab_on(browser, serve):
    """`tab_on(served)` gives a new `Tab`. The test fails if it logs an error or reaches another host.

    It asks for `serve` so that the tabs close first: a gateway that is stopping refuses their polls.
    """
    tabs = []

    def opened(served, **options):
        tabs.append(Tab(browser.new_page(viewport=DESKTOP, **options), served))
        return tabs[-1]

    yield opened
    for tab in tabs:
        tab.page.close()
    assert [fault for tab in tabs for fault in tab.unexpected_faults()] == []


@pytest.fixture
def tab(tab_on, served):
    return tab_on(served)
