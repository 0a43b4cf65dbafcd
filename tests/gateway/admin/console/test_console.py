"""Each flow in Chromium. They are in one file so that they share a worker, a browser and a gateway."""

import json
import re

from playwright.sync_api import expect

from tests.gateway.admin.console.browsing import ADMIN_KEY
from tests.gateway.admin.console.depot import MARKUP
from tests.support.processes import eventually

BIG = 2**63 - 1
CLERK, GREETER = "fictional-clerk-key", "fictional-greeter-key"


def choose(tab, name):
    tab.page.get_by_label("Search").fill(name)
    expect(tab.page).to_have_url(re.compile("search="))
    tab.region("Matches").get_by_role("button", name=name).click()
    return tab.region("Details")


def test_only_an_admins_key_signs_in_and_it_stays_in_the_tab(tab):
    tab.expected_faults = ["status of 401", "status of 403"]
    page = tab.open(key=None)
    for key, reason in [("wrong", "The key is not valid."), (CLERK, "not an admin"), ("k€y", "not a key")]:
        tab.sign_in(key)
        expect(page.get_by_role("alert")).to_contain_text(reason)
    tab.check_appearance()
    tab.sign_in(f" {ADMIN_KEY} ")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert (page.context.cookies(), page.evaluate("localStorage.length")) == ([], 0)
    tab.press("Sign out")
    expect(page.get_by_label("Admin key")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


def test_the_overview_says_what_is_broken_and_who_is_calling(tab, served):
    for arguments in ({"name": "Ana"}, {"name": "Ana"}, {}):
        served.call("template_greet", arguments, GREETER)
    page = tab.open()
    expect(page.get_by_role("alert")).to_contain_text("1 mount failed: broken.")
    expect(tab.link("Overview")).to_contain_text("1 failed")
    expect(page.locator(".mount").first).to_have_attribute("data-key", "broken")
    caller = tab.region("Who is calling").get_by_role("row", name="greeter")
    expect(caller.get_by_role("cell")).to_have_text(["greeter", "", "3", "1"])

    charts = tab.region("Activity")
    expect(charts.get_by_role("link", name="template")).to_be_visible()
    page.get_by_role("radio", name="By agent").check()
    page.get_by_label("Period").select_option("24h")
    expect(charts.get_by_role("link", name="greeter")).to_have_attribute("href", re.compile("since=24h"))
    for chart in charts.get_by_role("figure").all():
        expect(chart.locator("title", has_text="greeter: ").first).to_be_attached()

    broken, depot = (page.locator(f".mount[data-key={name}]") for name in ("broken", "depot"))
    broken.locator("summary").click()
    depot.locator("summary").click()
    expect(broken.locator("[data-key=error]")).to_be_visible()
    expect(depot.locator("[data-key=stderr]")).to_contain_text(f"Opening the depot. {MARKUP}")
    expect(depot.locator("summary")).to_contain_text("1 left out")
    expect(depot.locator("[data-key=left-out]")).to_contain_text(
        f"tool weigh: inputSchema.properties.load.properties.{MARKUP}.type: 'kg' is not one of the types"
    )
    expect(depot).to_contain_text('"TOKEN": "***"')
    tab.check_appearance()
    tab.press("Restart broken")
    tab.expect_toast("broken failed again.")


def test_a_reload_says_what_it_changed_or_why_it_could_not(tab, folder):
    tab.expected_faults = ["status of 422"]
    config = folder / "regleta.toml"
    before = config.read_text()
    page = tab.open()
    config.write_text(before + '\n[mounts.extra]\nplugn = "template"\n')
    tab.press("Reload config")
    tab.expect_toast("plugn")
    config.write_text(before + '\n[mounts.extra]\nplugin = "template"\n')
    tab.press("Reload config")
    tab.expect_toast("Added extra.")
    expect(page.locator(".mount[data-key=extra] summary")).to_contain_text("ready")
    config.write_text(before)
    tab.press("Reload config")
    expect(page.locator(".mount[data-key=extra]")).to_have_count(0)


def test_polling_keeps_focus_and_open_panels_and_rests_in_a_hidden_tab(tab):
    tab.page.clock.install()
    page = tab.open()
    page.locator(".mount[data-key=sql] summary").press("Enter")
    page.keyboard.press("Tab")
    tab.await_polls("mounts")
    expect(page.get_by_role("button", name="Restart sql")).to_be_focused()

    # A headless browser's tabs are never hidden, so the page is only told that it is.
    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true, configurable: true });
        const send = fetch;
        window.requests = 0;
        window.fetch = (...request) => (window.requests++, send(...request));
    }""")
    page.clock.run_for(30_000)
    assert page.evaluate("requests") == 0
    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    assert page.evaluate("requests") > 0


def test_the_catalogue_pages_searches_and_shows_an_agents_view(tab, served):
    page = tab.open("catalogue?mount=depot&search=counts")
    matches = tab.region("Matches")
    expect(matches).to_contain_text("1–50 of 60")
    tab.press("Next")
    expect(matches.get_by_role("listitem")).to_have_count(10)
    tab.press("Previous")
    expect(matches.get_by_role("listitem")).to_have_count(50)
    page.get_by_label("Search").fill("photo")
    expect(matches.get_by_role("listitem")).to_have_text(["depot_photo"])
    page.get_by_label("View as").select_option("clerk")
    expect(matches).to_contain_text("No tools match")
    page.reload()
    expect(page.get_by_label("View as")).to_have_value("clerk")

    choose(tab, "depot_jam")
    tab.press("Call as clerk")
    expect(tab.region("Result").get_by_role("status")).to_contain_text("error")
    expect(tab.region("Result").locator("pre").first).to_contain_text(f"The belt is stuck. {MARKUP}")
    row = served.items("audit?name=depot_jam", ADMIN_KEY)[0]
    assert (row["agent"], row["outcome"]) == ("clerk", "error")
    page.get_by_label("View as").select_option("greeter")
    expect(page.get_by_role("button", name="Call as clerk")).to_have_count(0)


def test_a_form_made_from_the_schema_sends_exactly_what_was_typed(tab, served):
    def sent():
        with page.expect_response("**/trials"):
            tab.press("Call as admin")
        return served.items("audit?name=depot_ship&agent=admin", ADMIN_KEY)[0]["arguments"]

    def field(name):
        return panel.get_by_label(name, exact=True)

    page = tab.open("catalogue")
    panel = choose(tab, "depot_ship")
    expect(panel.locator(".prose")).to_have_text(f"Ships an order. {MARKUP}")
    field("labels").fill("[fragile")
    tab.press("Call as admin")
    expect(field("order")).to_be_focused()
    expect(field("order")).to_have_accessible_description(f"The order. {MARKUP} This one is required.")
    expect(field("labels")).to_have_accessible_description(re.compile("This is not JSON"))

    field("order").fill(str(BIG))
    field("labels").fill("")
    assert sent() == {"order": BIG, "speed": "post", "note": "Handle with care", "insured": False}
    expect(tab.region("Result").locator("dd").first).to_have_text(str(BIG))

    field("speed").select_option(label="courier")
    field("insured").select_option(label="Leave out")
    field("Send null for note").check()
    field("labels").fill(json.dumps([MARKUP]))
    field("to").fill('{"city": "Cádiz"}')
    typed = {"order": BIG, "speed": "courier", "note": None, "labels": [MARKUP], "to": {"city": "Cádiz"}}
    assert sent() == typed
    tab.check_appearance()

    tab.press("Edit as JSON")
    assert json.loads(field("Arguments").input_value()) == typed
    field("Arguments").fill('{"order": 1, "note": ""}')
    assert sent() == {"order": 1, "note": ""}

    tab.press("Discard this JSON")
    field("Send null for note").uncheck()
    field("note").fill("")
    assert sent() == typed | {"note": ""}


def test_leaving_cancels_a_test_call_whose_approval_then_serves_the_next(tab_on, serve):
    agent = '[agents.clerk]\nallow = ["*"]\napprove = ["*"]'
    agent += '\n[agents.colleague]\nadmin = true\nkey = "fictional-colleague-key"'
    tab = tab_on(serve(f'plugins = ["template"]\nadmin_key = "{ADMIN_KEY}"\n{agent}'))

    def send():
        choose(tab, "template_greet").get_by_label("name", exact=True).fill("Ana")
        tab.press("Call as clerk")

    def outcomes():
        return [row["outcome"] for row in tab.served.items("audit?name=template_greet", ADMIN_KEY)]

    page = tab.open("catalogue?agent=clerk")
    send()
    [waiting] = eventually(lambda: tab.served.items("approvals", ADMIN_KEY))
    tab.link("Approvals").click()
    assert eventually(outcomes) == ["cancelled"]
    tab.served.http.post(
        f"{tab.served.base}/admin/api/approvals/{waiting['id']}/approve",
        json={},
        headers={"Authorization": "Bearer fictional-colleague-key"},
    ).raise_for_status()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    tab.open("catalogue?agent=clerk", key=None)
    send()
    expect(tab.region("Result").locator("pre")).to_have_text(
        [re.compile("^Hello, Ana"), re.compile("content")]
    )


def test_results_are_shown_as_tables_images_and_text(tab):
    page = tab.open("catalogue")
    result = tab.region("Result")
    choose(tab, "depot_photo")
    tab.press("Call as admin")
    expect(result.get_by_role("img")).to_have_js_property("naturalWidth", 40)

    choose(tab, "sql_query").get_by_label("sql", exact=True).fill("SELECT 'a' AS x, 1.5 AS y")
    page.keyboard.press("Control+Enter")
    expect(result.locator("th, td")).to_have_text(["x", "y", "a", "1.5"])

    choose(tab, "depot_stock")
    tab.press("Call as admin")
    expect(result.locator("th, td")).to_have_text(["sku", MARKUP, str(BIG), MARKUP, "2", "null"])
    tab.check_appearance()
    with page.expect_download() as saved:
        tab.press("Download")
    assert json.loads(saved.value.path().read_text())["structuredContent"]["items"][0]["sku"] == BIG

    page.get_by_label("Resources").check()
    choose(tab, "shelf").get_by_label("name", exact=True).fill("A 1?")
    tab.press("Read as admin")
    expect(result.locator("pre").first).to_have_text("Shelf A 1? is full.")

    page.get_by_label("Prompts").check()
    choose(tab, "depot_reorder").get_by_label("product").fill(MARKUP)
    tab.press("Get as admin")
    expect(result.locator("pre").first).to_have_text(f"Reorder {MARKUP}.")


def test_a_result_is_shown_whole_and_once(tab):
    page = tab.open(key=None)
    draw = """async (result) => {
        const { outcome } = await import("/admin/console/test-calls/results.js");
        const shown = outcome({ result, duration_ms: 1 });
        const blocks = [...shown.querySelectorAll("pre, td, dd, li")].slice(0, -1);
        return blocks.map((each) => each.textContent.replace(/\\s/g, ""));
    }"""
    digits, ragged = '{"price":19.90,"sum":1234567890123.456789}', '{"columns":["a"],"rows":[[1,2]]}'
    for text, data, shown in [
        ("Found.", {"city": "Vigo"}, ["Found.", "Vigo"]),
        ("Found.", {"result": "Found."}, ["Found."]),
        (digits, json.loads(digits), ["19.90", "1234567890123.456789"]),
        (ragged, None, ['["a"]', "[1,2]"]),
    ]:
        assert (
            page.evaluate(draw, {"content": [{"type": "text", "text": text}], "structuredContent": data})
            == shown
        )
    assert page.evaluate(draw, {"content": None}) == []


def test_odd_schemas_and_uri_templates_are_read(tab):
    page = tab.open(key=None)
    schema = {
        "properties": {
            "loop": {"$ref": "#/$defs/loop"},
            "lost": {"$ref": "https://example.com/schema"},
            "anything": True,
            "either": {"type": ["string", "integer"]},
            "maybe": {"type": ["integer", "null"]},
            "wrapped": {"allOf": [{"$ref": "#/$defs/a~1b"}]},
            "titled": {"oneOf": [{"const": 1}, {"const": 2}]},
        },
        "$defs": {"loop": {"$ref": "#/$defs/loop"}, "a/b": {"type": "string", "enum": ["x", None]}},
    }
    read = "async (schema) => (await import('/admin/console/test-calls/schema.js')).parametersOf(schema)"
    assert [(each["type"], each["nullable"], each["choices"]) for each in page.evaluate(read, schema)] == [
        *[("JSON", False, None)] * 4,
        ("integer", True, None),
        ("string", True, ["x"]),
        ("JSON", False, [1, 2]),
    ]
    parts = [{"properties": {name: {}}, "required": [name]} for name in "ab"]
    merged = page.evaluate(read, {"allOf": [*parts, {"$ref": "#"}], "properties": {"c": {}}})
    assert [(each["name"], each["required"]) for each in merged] == [("a", True), ("b", True), ("c", False)]
    expand = "async (given) => (await import('/admin/console/test-calls/uri-template.js')).expand(...given)"
    for template, uri in {
        "x://{path}": "x://a%2Fb%20c",
        "x://{+path}": "x://a/b%20c",
        "x://h{/path*}": "x://h/a/b%20c",
        "x://h{?absent,n}{&path:1}": "x://h?n=1&path=a",
    }.items():
        assert page.evaluate(expand, [template, {"path": "a/b c", "n": "1"}]) == uri


def test_a_key_is_shown_once_and_works_until_it_is_revoked(tab, served):
    page = tab.open("agents")
    expect(tab.region("clerk").locator("dd")).to_have_text(
        ["depot", "depot_photo", "depot_ship", "600/minute", "In a list"]
    )
    tab.press("Issue a key for greeter")
    page.get_by_label("Label").fill(MARKUP)
    page.keyboard.press("Enter")
    key = page.get_by_role("textbox", name="Key").input_value()
    assert served.post("ping", key=key).status_code == 200
    tab.check_appearance()
    tab.press("Done")
    expect(page.locator("dialog")).to_have_count(0)
    assert key not in page.content()
    tab.check_appearance()

    tab.press(f"Revoke {MARKUP}")
    page.keyboard.press("Escape")
    assert served.post("ping", key=key).status_code == 200
    tab.press(f"Revoke {MARKUP}")
    tab.press("Revoke", page.get_by_role("dialog"))
    expect(tab.region("Issued keys").get_by_role("row", name=MARKUP)).to_contain_text("revoked")
    assert served.post("ping", key=key).status_code == 401


def test_approvals_arrive_live_with_nothing_hidden(tab, served):
    page = tab.open("approvals")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    first, second = (
        {"order": BIG, "note": f"{'long ' * 500}pay\u202e\U000e0041 me"},
        {"order": 2, "note": MARKUP},
    )
    served.call("depot_ship", first, CLERK)
    requests = page.get_by_role("article")
    expect(requests).to_contain_text(f'"order": {BIG}')
    expect(requests).to_contain_text("long " * 500 + r"pay\u202e\u{e0041} me")
    approve = requests.first.get_by_role("button", name="Approve")
    approve.focus()

    served.call("depot_ship", second, CLERK)
    expect(requests.nth(1)).to_contain_text(json.dumps(MARKUP))
    expect(tab.link("Approvals")).to_contain_text("2 waiting")
    expect(approve).to_be_focused()
    tab.check_appearance()

    page.keyboard.press("Enter")
    expect(requests).to_have_count(1)
    # A second press must not approve the request that has moved up.
    expect(approve).not_to_be_focused()
    tab.press("Deny")
    expect(tab.link("Approvals")).to_have_text("Approvals")
    assert served.call("depot_ship", first, CLERK)["result"]["structuredContent"]["order"] == BIG
    assert served.call("depot_ship", second, CLERK)["result"]["isError"]


def test_a_pin_shows_its_difference_and_is_accepted_by_its_digest(tab, served, folder):
    page = tab.open("pins")
    expect(page.get_by_text("No tool is withheld")).to_be_visible()
    tools = folder / "tools.json"
    tools.write_text(json.dumps(json.loads(tools.read_text()) | {"bin_000": f"Counts.\ufe0f {MARKUP}"}))
    tab.link("Overview").click()
    page.locator(".mount[data-key=depot] summary").click()
    tab.press("Restart depot")
    tab.expect_toast("Restarted depot.")
    expect(tab.link("Pins")).to_contain_text("1 withheld")

    tab.link("Pins").click()
    expect(page.locator("del")).to_have_text('- "description": "Counts bin 0.",')
    expect(page.locator("ins")).to_contain_text(r"Counts.\ufe0f <img")
    tab.check_appearance()
    digest = served.items("pins", ADMIN_KEY)[0]["digest"]
    with page.expect_request("**/accept") as accepting:
        tab.press("Accept")
    assert accepting.value.post_data_json == {"digest": digest}
    expect(page.get_by_text("No tool is withheld")).to_be_visible()
    assert not served.call("depot_bin_000", key=CLERK)["result"].get("isError")


def test_the_audit_filters_pages_and_exports(tab, served):
    for number in range(52):
        served.call("depot_bin_059", {"number": number, "note": MARKUP}, CLERK)
    served.call("depot_bin_059", key=GREETER)
    page = tab.open("audit")
    rows = page.locator("tbody tr")
    page.get_by_label("Name").fill("*_059")
    page.get_by_label("denied").check()
    expect(rows).to_have_text([re.compile("greeter.*depot_bin_059")])
    page.get_by_label("Agent").select_option("clerk")
    expect(page.get_by_text("No row matches")).to_be_visible()
    page.get_by_label("denied").uncheck()
    expect(rows).to_have_count(50)
    tab.press("Next")
    expect(rows).to_have_count(2)
    rows.last.get_by_text("Arguments").click()
    assert json.loads(rows.last.locator("pre").inner_text()) == {"number": 0, "note": MARKUP}
    tab.check_appearance()
    with page.expect_download() as saved:
        tab.press("Export")
    exported = map(json.loads, saved.value.path().read_text().splitlines())
    assert [row["arguments"]["number"] for row in exported] == list(range(52))


def test_what_is_not_ready_and_a_silent_gateway_are_explained(tab):
    tab.expected_faults = ["status of 503", "ERR_INTERNET_DISCONNECTED"]
    # Scripted, as the gateway is shared. tests/gateway/agents breaks a real store.
    failing = {"status": "failed", "store": {"state": "failed", "error": "The disk is full."}, "mounts": []}
    page = tab.open()
    page.route("**/ready", lambda route: route.fulfill(status=503, json=failing))
    expect(page.get_by_role("alert")).to_contain_text("The store cannot be used. The disk is full.")
    failing |= {
        "redis": {"state": "failed", "error": "It is silent."},
        "config": {"state": "failed", "error": "A variable is unset."},
    }
    expect(page.get_by_role("alert")).to_contain_text(
        ["The disk is full.", "Redis cannot be used. It is silent.", "an old config. A variable is unset."]
    )
    mounts = tab.region("Mounts")
    expect(mounts).to_contain_text("depot")
    page.context.set_offline(True)
    expect(mounts.get_by_role("alert")).to_contain_text(
        "This may be out of date. The gateway does not answer."
    )
    expect(mounts).to_contain_text("depot")
    page.context.set_offline(False)
    expect(mounts.get_by_role("alert")).to_have_count(0)


def test_an_open_gateway_is_read_only_until_it_has_a_key(tab_on, serve, regleta):
    tab = tab_on(serve('plugins = ["template"]'))
    page = tab.open(key=None)
    expect(page.get_by_text("regleta keys create admin")).to_be_visible()
    expect(page.get_by_text("Nobody has called in this period")).to_be_visible()
    expect(page.get_by_role("button", name="Reload config")).to_be_disabled()
    tab.check_appearance()
    tab.link("Catalogue").click()
    expect(choose(tab, "template_greet").get_by_role("button", name="Call as")).to_be_disabled()
    assert tab.faults == []

    tab.expected_faults = ["status of 401"]
    # A poll that is under way as the gateway learns of the key is refused in other words.
    # A routed request waits until the test next calls Playwright.
    page.route("**/admin/api/**", lambda route: route.continue_())
    key = regleta("keys", "create", "admin").stdout.strip()
    eventually(lambda: tab.served.get("/admin/api/mounts").status_code == 401)
    expect(page.get_by_role("alert")).to_contain_text("This gateway needs a key.")
    tab.sign_in(key)
    tab.link("Agents").click()
    tab.press("Revoke admin")
    tab.press("Revoke", page.get_by_role("dialog"))
    expect(page.get_by_role("alert")).to_contain_text("You were signed out. The key is not valid.")
