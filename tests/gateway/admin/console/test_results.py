"""The Catalogue's test calls: results that can be read, and what the guard does to them."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.gateway.admin.console.browsing import ADMIN_KEY

DRAW = """async (text) => {
    const { outcome } = await import("/admin/console/test-calls/results.js");
    document.body.replaceChildren(outcome({ result: JSON.parse(text), outcome: "ok", duration_ms: 1 }));
}"""
GUARDED = f"""
admin_key = "{ADMIN_KEY}"
plugins = ["template"]

[mounts.template]
plugin = "template"
tools.greet.description = "Saluda a un compañero."
tools.sumar.hidden = true

[mounts.wiki]
command = "fictional-wiki"
account = "token"
env = {{ WIKI_TOKEN = "{{token}}" }}

[agents.clerk]
allow = ["*"]
max_result = 1000
arguments.template_greet.name = ["Ana*"]
"""


@pytest.fixture
def draw(tab):
    page = tab.open(key=None)
    expect(page.get_by_label("Admin key")).to_be_visible()

    def drawn(*texts, data=None):
        content = [{"type": "text", "text": text} for text in texts]
        page.evaluate(DRAW, json.dumps({"content": content, "structuredContent": data}))
        return page.locator(".result")

    return drawn


def test_results_are_readable_whole_and_shown_once(draw):
    rows = [{"note": "a\n  b"}, {"note": "x" * 600 + "end"}, {"note": "To [redacted: emails]."}]
    result = draw(*map(json.dumps, rows), data={"result": rows})
    assert result.get_by_role("table").count() == 1
    assert result.locator("td").first.inner_text() == "a\n  b"
    assert result.locator("td mark").all_inner_texts() == ["[redacted: emails]"]
    result.get_by_role("button", name="603 characters").click()
    assert result.locator("td").nth(1).inner_text() == rows[1]["note"]

    assert draw("pear", "fig", data={"result": ["pear", "fig"]}).inner_text().count("fig") == 1
    assert draw('{"b": 1, "a": "fig"}', data={"a": "fig", "b": 1}).inner_text().count("fig") == 1

    chart = {"name": "Last", "reports": []}
    for level in range(6):
        chart = {"name": f"Boss {level}", "title": "Head of something " * 5, "reports": [chart]}
    result = draw(json.dumps({"chart": [chart]}))
    expect(result.get_by_text("Last", exact=True)).to_be_in_viewport()
    assert "{" not in result.inner_text()

    # Little is drawn at first, whatever the shape.
    wide = {f"key {n}": n for n in range(5000)}
    for texts in (
        [json.dumps([wide] * 5)],
        [json.dumps([{"a": [{"b": n}] * 50} for n in range(500)])],
        ["[" * 900 + "]" * 900],
        ["line"] * 5000,
    ):
        assert draw(*texts).locator("*").count() < 10_000
    result = draw(json.dumps([{"n": n} for n in range(250)]))
    result.get_by_role("button", name="50 left").click()
    assert result.locator("td").all_inner_texts() == list(map(str, range(250)))


def test_a_form_shows_nested_keys_stays_filled_and_brings_its_result_into_view(tab):
    tab.page.set_viewport_size({"width": 1280, "height": 500})
    page = tab.open("catalogue?search=depot_ship")
    entry = page.get_by_role("button", name="depot_ship")
    entry.click()
    expect(tab.region("Details").get_by_role("listitem")).to_have_text(["city string, required"])
    page.get_by_label("order", exact=True).fill("7")
    entry.click()
    expect(page.get_by_label("order", exact=True)).to_have_value("7")
    page.get_by_label("order", exact=True).press("Control+Enter")
    expect(tab.region("Result").get_by_role("status")).to_be_in_viewport()


def test_test_calls_cover_the_guard(serve, tab_on):
    tab = tab_on(serve(GUARDED))
    page = tab.open("catalogue?agent=clerk&search=COMPANERO+salúda")
    result, name = tab.region("Result"), page.get_by_label("name", exact=True)
    page.get_by_role("button", name="template_greet").click()
    expect(page.get_by_text("Hidden in template")).to_have_count(0)
    name.fill("Eva")
    tab.press("Call as clerk")
    expect(result.locator("pre").first).to_contain_text("Ana*")
    expect(result.get_by_role("status")).to_contain_text("denied")

    name.fill(f"Ana {'la ' * 600} Ibáñez")
    tab.press("Call as clerk")
    expect(result).to_contain_text("Part 1 of 3")
    result.get_by_label("Find from").fill("ibanez")
    tab.press("Find")
    expect(result.locator("pre").first).to_have_text(re.compile(r"^\[part 3\].*Ibáñez"))
    tab.press("Next part")
    expect(result).to_contain_text("Part 2 of 3")

    page.get_by_label("Search").fill("súmar")
    expect(page.get_by_text("Hidden in template: sumar")).to_be_visible()
    page.get_by_label("Search").fill("wiki")
    page.get_by_role("button", name="wiki_connect").click()
    expect(page.get_by_role("link", name="Connect your own")).to_have_attribute(
        "href", "/account/connect/wiki"
    )
