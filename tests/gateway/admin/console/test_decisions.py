"""The console does only what the operator chose, and shows what a decision needs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from regleta.features.pins.records import _pin
from tests.gateway.admin.console.browsing import ADMIN_KEY

CLERK = "fictional-clerk-key"


def middle(button):
    expect(button).to_be_enabled()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def press(page, count=1):
    """Where the pointer is. A `count` of 2 is the second half of a double click."""
    page.mouse.down(click_count=count)
    page.mouse.up(click_count=count)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True).first


def ship(served, order, **more):
    return served.call("depot_ship", {"order": order, **more}, CLERK)["result"]


def pending(served):
    return {each["arguments"]["order"]: each["id"] for each in served.items("approvals", ADMIN_KEY)}


def decide(page, request_id, verb):
    """As another admin would, unknown to the page."""
    url = f"{page.url.partition('#')[0]}/api/approvals/{request_id}/{verb}"
    assert page.request.post(url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}).ok


def poll(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


@pytest.fixture
def queue(tab, served):
    page = tab.open("approvals")
    yield page
    for request_id in pending(served).values():
        decide(page, request_id, "deny")


def test_a_press_decides_only_the_request_that_it_was_aimed_at(queue, tab, served):
    page, cards = queue, queue.get_by_role("article")
    for order in (1, 2, 3, 4):
        ship(served, order)
    poll(page)
    expect(cards).to_have_count(4)
    page.clock.install()
    place = middle(button(page, "Approve"))
    page.mouse.move(*place)
    press(page)
    expect(cards).to_have_count(3)
    assert middle(button(page, "Approve")) == place
    press(page, 2)

    # The hold lasts until the clock is moved on, however slow the machine.
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 20)
    decide(page, pending(served)[2], "deny")
    poll(page)
    expect(cards).to_have_count(2)
    press(page)
    tab.expect_toast("that press did nothing")
    assert set(pending(served)) == {3, 4}

    page.clock.run_for(1000)
    press(page)
    expect(cards).to_have_count(1)
    assert set(pending(served)) == {4}


def test_a_request_shows_its_lines_and_its_past_and_stays_open_to_withdrawal(queue, tab, served):
    page, card = queue, queue.get_by_role("article")
    note = 'Dear Ana,\n  "insured": true\nBye'
    ship(served, 5, note=note)
    poll(page)
    assert card.locator(".lines").inner_text() == note
    expect(card).to_contain_text("clerk has stopped waiting.")
    card.get_by_label("Reason for a denial").fill("Wrong address")
    tab.await_polls("approvals")
    tab.press("Deny")
    expect(tab.region("Recent")).to_contain_text("Wrong address")
    assert "Wrong address" in json.dumps(ship(served, 5, note=note))
    ship(served, 5, note=note)
    poll(page)
    expect(card).to_contain_text("The same call was denied before, by admin")

    decide(page, approved := pending(served)[5], "approve")
    with ThreadPoolExecutor(13) as agents:
        list(agents.map(lambda order: ship(served, order), range(100, 126)))
    poll(page)
    unused = tab.region("Approved, not used yet").get_by_role("row").filter(has_text=approved)
    expect(card).to_have_count(26)
    unused.get_by_text("Arguments").click()
    tab.await_polls("approvals?state=approved")
    assert unused.locator(".lines").inner_text() == note
    tab.press("Withdraw", unused)
    tab.expect_toast("Withdrew")
    assert ship(served, 5, note=note)["isError"]


def test_a_request_says_that_its_key_was_revoked(queue, served):
    keys, headers = f"{served.base}/admin/api/keys", {"Authorization": f"Bearer {ADMIN_KEY}"}
    issued = queue.request.post(keys, headers=headers, data={"agent": "clerk"}).json()
    served.call("depot_ship", {"order": 6}, issued["key"])
    queue.request.delete(f"{keys}/{issued['id']}", headers=headers)
    poll(queue)
    expect(queue.get_by_role("article")).to_contain_text("The key that asked for this has been revoked.")


def test_dialogs_outlast_a_double_click_and_a_held_enter(tab, served):
    page = tab.open("agents")
    dialog = page.get_by_role("dialog")
    tab.press("Issue a key for admin")
    page.get_by_label("Label").fill("laptop")
    page.mouse.move(*middle(button(dialog, "Issue")))
    press(page)
    shown = page.get_by_role("textbox", name="Key")
    key = shown.input_value()
    page.mouse.move(*middle(button(dialog, "Done")))
    press(page, 2)
    expect(shown).to_be_focused()
    press(page)
    expect(dialog).to_have_count(0)

    tab.press("Sign out")
    tab.sign_in(key)
    button(page, "Revoke laptop").focus()
    for _ in range(2):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    expect(dialog).to_contain_text(
        next(it["id"] for it in served.items("keys", ADMIN_KEY) if it["name"] == "laptop")
    )
    expect(dialog).to_contain_text("You are signed in with this key.")


def test_a_pin_names_the_parameter_and_marks_the_words(tab, served):
    def tool(words):
        city = {"description": words, "type": "string"}
        to = {"properties": {"city": city}, "type": "object"}
        return {"inputSchema": {"properties": {"a": {"enum": [1, 2]}, "b": {}, "to": to}}, "name": "ship"}

    old, new = tool("Send it to the buyer by post."), tool("Never send it to the thief by post.")
    row = {"name": "depot_ship", "mount": "broken", "accepted": old, "proposed": new}
    pin = vars(_pin(row | {"proposed_digest": "d", "seen_at": "2030-01-01T00:00:00Z"}))
    # A server that has changed and then failed takes two restarts to make, so the listing is scripted.
    tab.page.route("**/api/pins?*", lambda route: route.fulfill(json={"items": [pin], "next": None}))
    tab.page.route("**/accept", lambda route: route.fulfill(json=pin))
    page = tab.open("pins")
    expect(page.locator(".diff > strong")).to_have_text(["Parameter to.city"])
    expect(page.locator("del b")).to_have_text(["Send", "buyer"])
    expect(page.locator("ins b")).to_have_text(["Never send", "thief"])
    tab.press("Accept")
    tab.expect_toast("Agents cannot use it until broken is ready")


def test_an_emptied_last_page_gives_way_to_the_one_before(tab):
    def listed(name):
        row = {"name": name, "mount": "depot", "accepted": None, "proposed": {"name": name}}
        return vars(_pin(row | {"proposed_digest": "d", "seen_at": "2030-01-01T00:00:00Z"}))

    last = [listed("depot_z")]

    def answer(route):
        first = {"items": [listed("depot_a")], "next": "more" if last else None}
        route.fulfill(json={"items": last, "next": None} if "cursor" in route.request.url else first)

    tab.page.route("**/api/pins?*", answer)
    page = tab.open("pins")
    tab.press("Next")
    expect(page.get_by_role("article", name="depot_z")).to_be_visible()
    last.clear()
    poll(page)
    expect(page.get_by_role("article", name="depot_a")).to_be_visible()


def test_an_approver_decides_the_requests_of_others_only(tab_on, serve):
    agents = "".join(
        f'[agents.{name}]\nkey = "fictional-{name}-key"\nallow = ["*"]\napprove = ["*"]\n'
        for name in ("clerk", "lead")
    )
    served = serve(f'plugins = ["template"]\napproval_wait = 0.1\n{agents}approves = ["template_greet"]')
    for name in ("clerk", "lead"):
        served.call("template_greet", {"name": "Ana"}, f"fictional-{name}-key")
    tab = tab_on(served)
    page = tab.open("approvals", key="fictional-lead-key")
    own, other = (page.get_by_role("article", name=f"for {name}") for name in ("lead", "clerk"))
    expect(own.get_by_role("button")).to_have_text(["Deny"])
    tab.press("Approve", other)
    tab.expect_toast("Approved template_greet for clerk.")
    assert not served.call("template_greet", {"name": "Ana"}, CLERK)["result"].get("isError")
