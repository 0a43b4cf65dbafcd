"""The console shows nothing that is not so: after a failure, under a new label, or from a link."""

import re

from playwright.sync_api import expect

from tests.support.mounting import stdio_mount

NOISY = "print('\\x1b[31mnoise\\x1b[0m\\n' * 45, flush=True); raise SystemExit('the end')"
IN_VIEW = "pre => pre.firstChild.getBoundingClientRect().bottom <= pre.getBoundingClientRect().bottom"


def test_a_reload_a_removed_agent_and_links(tab, served, folder):
    served.call("template_greet", {"name": "Ana"}, "fictional-greeter-key")
    served.call("depot_ship", key="fictional-greeter-key")
    config = folder / "regleta.toml"
    before = config.read_text()
    page = tab.open("overview?span=2h")
    expect(page.get_by_text("The overview has no period “2h”.")).to_be_visible()
    expect(page.locator(".tiles")).to_contain_text(re.compile(r"Median latency[\d.]+ m?s95th percentile \d"))

    config.write_text(before + stdio_mount("noisy", "-c", NOISY))
    tab.press("Reload config")
    expect(page.locator(".toast.bad")).to_contain_text("Failed: noisy.")
    page.locator(".mount[data-key=noisy] summary").click()
    stderr = page.locator(".mount[data-key=noisy] [data-key=stderr] pre")
    expect(stderr).to_contain_text("noise\nnoise")
    assert stderr.evaluate("pre => pre.scrollHeight > pre.clientHeight")
    assert stderr.evaluate(IN_VIEW)

    config.write_text("audit = false\n" + before.replace("agents.greeter", "agents.successor"))
    tab.press("Reload config")
    expect(page.locator(".toast")).to_have_text([re.compile("Removed noisy")])
    expect(page.get_by_text("Calls are not being recorded")).to_be_visible()

    tab.open("audit?since=2h&outcome=ok,denied&colour=red", key=None)
    expect(page.get_by_text("The audit has no filter “colour”.")).to_be_visible()
    expect(page.get_by_text("Calls are not being recorded")).to_be_visible()
    expect(page.get_by_label("Period")).to_have_value("2h")
    page.get_by_label("Agent").select_option("greeter")
    rows = page.locator("tbody tr")
    expect(rows).to_have_text([re.compile(f"config127.0.0.1.*{outcome}") for outcome in ("denied", "ok")])
    page.get_by_label("Address").fill("10.*")
    expect(page.get_by_text("No row matches")).to_be_visible()


def test_a_frozen_gateway_leaves_no_figures_under_a_new_label(tab):
    tab.page.clock.install()
    page = tab.open()
    calls = page.locator(".tiles dd").first
    expect(calls).to_have_text(re.compile(r"\d"))
    held = []
    page.route("**/activity?*", lambda route: held.append(route))
    page.get_by_label("Period").select_option("7d")
    expect(calls).to_have_text("–")
    page.clock.fast_forward(5000)
    expect(tab.region("Activity")).to_contain_text("The gateway is slow to answer.")
    for route in held:
        route.continue_()
    expect(calls).to_have_text(re.compile(r"\d"))
