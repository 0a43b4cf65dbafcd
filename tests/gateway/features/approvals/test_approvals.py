import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from regleta.errors import PENDING
from tests.support.clients import choose_green, over_http, text_of, until
from tests.support.processes import eventually

CONFIG = """
plugins = ["till", "probe"]
admin_key = "admin-key"
agents.bot = { key = "bot-key", allow = ["*"], approve = ["till_pay", "*/vault/gold", "*_paint"] }
agents.twin = { key = "twin-key", allow = ["till"], approve = ["till"] }
agents.boss = { key = "boss-key", allow = ["till"], approve = ["till"], admin = true }
"""
NO_WAIT = "approval_wait = 0" + CONFIG


@pytest.fixture(autouse=True)
def plugins(paid, probe):
    pass


def pay(served, amount, key="bot-key", **more):
    return served.call("pay", {"amount": amount, **more}, key)["result"]["content"][0]["text"]


def request_in(text):
    return re.search(r"approval request (\w+) is pending", text)[1]


def decide(served, request, verdict, key="admin-key"):
    return served.change(f"approvals/{request}/{verdict}", key).status_code


def waiting(served):
    return eventually(lambda: served.items("approvals", "admin-key"))


def test_a_waiting_call_runs_once_the_command_approves_it(serve, regleta, paid):
    served = serve(CONFIG)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(pay, served, 5, note="rent\u202e")
        (request,) = waiting(served)
        assert (request["agent"], request["name"], paid()) == ("bot", "till_pay", [])
        assert '{"amount": 5, "note": "rent\\u202e"}' in regleta("approvals").stdout
        assert regleta("approvals", "approve", request["id"]).stdout == "Approved till_pay for bot.\n"
        assert (call.result(), paid()) == ("paid 5", [5])
    (done,) = json.loads(regleta("approvals", "--all", "--json").stdout)
    assert (done["state"], done["decided_by"], done["arguments"]["amount"]) == ("used", "admin", 5)
    rows = served.items("audit", "admin-key")
    assert [(row["agent"], row["method"], row["outcome"]) for row in rows] == [
        ("admin", "admin/approvals/approve", "ok"),
        ("bot", "tools/call", "ok"),
    ]


def test_an_approval_is_for_that_agent_and_those_arguments_and_outlives_a_restart(serve, paid):
    served = serve(NO_WAIT)
    request = request_in(pay(served, 5, note="a"))
    assert (
        request_in(
            served.call("till_pay", {"note": "a", "amount": 5}, "bot-key")["result"]["content"][0]["text"]
        )
        == request
    )
    assert decide(served, request, "approve") == 200
    served.process.kill()
    served = serve(None)
    others = {
        request_in(text)
        for text in (pay(served, 6, note="a"), pay(served, 5), pay(served, 5, "twin-key", note="a"))
    }
    assert len(others - {request}) == 3
    assert pay(served, 5, note="a") == "paid 5"
    assert request_in(pay(served, 5, note="a")) != request
    assert (paid(), decide(served, request, "approve"), decide(served, "absent", "deny")) == ([5], 409, 404)


def test_repeats_at_once_in_two_processes_run_once(serve, paid):
    gateways = serve(NO_WAIT), serve(None)
    assert decide(gateways[0], request_in(pay(gateways[1], 5)), "approve") == 200
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda number: pay(gateways[number % 2], 5), range(16)))
    assert (answers.count("paid 5"), paid()) == (1, [5])


def test_denial_expiry_and_ones_own_call(serve, paid):
    served = serve("approval_expiry = 3\n" + NO_WAIT)
    denied = request_in(pay(served, 1))
    assert decide(served, denied, "deny") == 200
    assert "An admin denied" in pay(served, 1)

    own = request_in(pay(served, 2, "boss-key"))
    assert [decide(served, own, "approve", key) for key in ("boss-key", "bot-key")] == [403, 403]
    assert served.change("keys", "boss-key", {"agent": "admin"}).status_code == 403
    assert decide(served, own, "approve") == 200
    eventually(lambda: served.items("approvals?state=all", "admin-key")[0]["state"] == "expired")
    assert request_in(pay(served, 2, "boss-key")) != own
    assert paid() == []


def test_a_read_needs_approval_under_every_spelling(serve):
    served = serve(NO_WAIT)
    for uri in (
        "till://till/vault/gold",
        "till://vault/gold",
        "till://till/vault/%67old",
        "till://till/vault/gold#top",
        "till://till/vault/gold?x=1",
        "till://till/vault/go\tld ",
    ):
        assert served.post("resources/read", {"uri": uri}, "bot-key").json()["error"]["code"] == PENDING
    assert "result" in served.post("resources/read", {"uri": "till://vault/tin"}, "bot-key").json()


def test_a_call_does_not_run_if_it_is_taken_away_while_it_waits(serve, configure, paid):
    served = serve(CONFIG)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(pay, served, 5)
        (request,) = waiting(served)
        configure(CONFIG.replace('allow = ["*"]', 'allow = ["probe"]'))
        served.change("reload", "admin-key")
        decide(served, request["id"], "approve")
        assert ("no longer available" in call.result(), paid()) == (True, [])


def test_a_stop_tells_a_waiting_call_its_request(serve):
    served = serve(CONFIG)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(pay, served, 5)
        (request,) = waiting(served)
        served.process.terminate()
        assert request_in(call.result()) == request["id"]


async def test_an_approved_call_may_ask_its_caller_a_question(serve):
    served = serve(CONFIG)
    async with over_http(served, "bot-key", elicitation_callback=choose_green) as client:
        call = asyncio.create_task(client.call_tool("paint"))
        (request,) = await until(lambda: served.items("approvals", "admin-key"))
        decide(served, request["id"], "approve")
        assert text_of(await call) == "painted green"
    assert [it["state"] for it in served.items("approvals?state=all", "admin-key")] == ["used"]


def test_an_agent_cannot_hide_arguments_from_the_admin_by_giving_them_a_secrets_form(serve):
    served = serve(NO_WAIT)
    pay(served, 5, note="x://a:;reboot;@ bot-key")
    assert waiting(served)[0]["arguments"]["note"] == "x://a:;reboot;@ ***"
