"""Those who decide some requests without being admins. The people are fictional."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.gateway.features.approvals.test_approvals import decide, pay, request_in, waiting
from tests.support.issuer import AUDIENCE, scripted_issuer
from tests.support.processes import eventually

CONFIG = """
plugins = ["till", "probe"]
admin_key = "admin-key"
approval_wait = 60
groups.quick = { approval_wait = 0, allow = ["*"], approve = ["*"] }
groups.readers = { approves = ["till://till/vault/*"], approval_wait = 60 }
agents.bot = { key = "bot-key", groups = ["readers", "quick"] }
agents.patient = { key = "patient-key", groups = ["quick"], approval_wait = 30 }
agents.lead = { key = "lead-key", approves = ["till_pay"], groups = ["quick", "readers"] }
agents.vague = { key = "vague-key", approves = ["pay", "TILL_PAY", "till_pya"] }
agents.boss = { key = "boss-key", admin = true }
"""


@pytest.fixture(autouse=True)
def plugins(paid, probe):
    pass


def ids(served, key, query=""):
    return [it["id"] for it in served.items(f"approvals?{query}", key)]


def echo(served, **arguments):
    return request_in(str(served.call("probe_echo", arguments, "bot-key")))


def read(served, uri):
    return request_in(served.post("resources/read", {"uri": uri}, "bot-key").text)


def history(served, agent):
    return served.items(f"audit?agent={agent}&outcome=denied", "admin-key")


def test_an_approver_has_the_matching_requests_and_nothing_else(serve, configure, paid):
    served = serve(CONFIG)
    payment, other, gold = (
        request_in(pay(served, 5)),
        echo(served, value="a"),
        read(served, "till://vault/gold"),
    )
    read(served, "till://till/vault/../gold")
    assert (ids(served, "lead-key"), ids(served, "vague-key")) == ([gold, payment], [])
    first = served.get("/admin/api/approvals?limit=1", "lead-key").json()
    last = served.get(f"/admin/api/approvals?limit=1&cursor={first['next']}", "lead-key").json()
    assert ([it["id"] for it in first["items"] + last["items"]], last["next"]) == ([gold, payment], None)
    for verdict in ("approve", "deny"):
        hidden, absent = (served.change(f"approvals/{it}/{verdict}", "lead-key") for it in (other, "0" * 12))
        assert (hidden.status_code, hidden.text.replace(other, "0" * 12)) == (404, absent.text)

    paths = served.get("/admin/api/openapi.json", "admin-key").json()["paths"]
    routes = {(method, path) for path in paths if path.startswith("/admin/") for method in paths[path]}
    let_in = {
        path.removeprefix("/admin/api/")
        for method, path in routes | {("get", "/metrics"), ("get", "/admin/api/openapi.json")}
        if served.http.request(
            method, served.base + re.sub("{.*}", "till", path), headers={"Authorization": "Bearer lead-key"}
        ).status_code
        != 403
    }
    assert let_in == {"session", "approvals", "approvals/{id}/approve", "approvals/{id}/deny"}
    session = served.get("/admin/api/session", "lead-key").json()
    assert (session["admin"], session["approves"]) == (False, ["till://till/vault/*", "till_pay"])
    assert served.get("/admin/api/session", "patient-key").status_code == 403
    warnings = {it["name"]: it["warnings"] for it in served.items("agents", "admin-key")}
    assert (["matches nothing" in it for it in warnings["vague"]], warnings["lead"]) == ([True] * 3, [])

    assert decide(served, payment, "approve", "lead-key") == 200
    assert (ids(served, "lead-key", "state=approved"), ids(served, "lead-key", "state=open")) == (
        [payment],
        [gold, payment],
    )
    assert (pay(served, 5), paid()) == ("paid 5", [5])
    later = request_in(pay(served, 6))
    leads = request_in(pay(served, 7, "lead-key"))
    trial = {"method": "tools/call", "name": "pay", "arguments": {"amount": 8}, "agent": "bot"}
    tested = request_in(served.change("trials", "boss-key", trial).text)
    assert not any(it["key_revoked"] for it in served.items("approvals", "admin-key"))
    changed = CONFIG.replace('approves = ["till_pay"], ', "")
    configure(changed.replace("bot-key", "new-key").replace('key = "boss-key", ', ""))
    served.change("reload", "admin-key")
    assert decide(served, later, "approve", "lead-key") == 404
    revoked = {it["id"]: it["key_revoked"] for it in served.items("approvals", "admin-key")}
    assert (revoked[later], revoked[tested], revoked[leads]) == (True, True, False)


def test_a_replica_that_missed_the_loss_of_approves_refuses(serve, configure, tmp_path):
    stale = tmp_path / "stale.toml"
    stale.write_text(CONFIG)
    served = serve(CONFIG)
    behind = serve(None, "--config", str(stale))
    request = request_in(pay(served, 5))
    assert ids(behind, "lead-key") == [request]
    configure(CONFIG.replace('approves = ["till_pay"], ', ""))
    served.change("reload", "admin-key")
    eventually(lambda: behind.get("/admin/api/approvals", "lead-key").status_code == 503)
    assert decide(behind, request, "approve", "lead-key") == 503


def test_nobody_approves_their_own(serve):
    with scripted_issuer() as issuer:
        served = serve(
            CONFIG
            + f'oidc = {{ issuer = "{issuer.url}", audience = "{AUDIENCE}", claim = "name" }}\n'
            + 'groups.leads.approves = ["till"]'
        )

        def token(subject, name):
            return issuer.token(sub=subject, name=name, groups=["quick", "leads"])

        before_renaming = request_in(pay(served, 1, token("1", "ana")))
        with_a_key = request_in(pay(served, 2, "lead-key"))
        trial = {"method": "tools/call", "name": "pay", "arguments": {"amount": 3}, "agent": "bot"}
        agents_own = request_in(pay(served, 3))
        tested = request_in(served.change("trials", "boss-key", trial).text)
        for request, own in (
            (before_renaming, token("1", "anna")),
            (with_a_key, token("2", "Lead")),
            (tested, "boss-key"),
        ):
            assert [it["id"] for it in served.items("approvals", own) if it["own"]] == [request]
            assert decide(served, request, "approve", own) == 403
            assert decide(served, request, "approve", token("3", "eva")) == 200
    assert decide(served, agents_own, "approve", "boss-key") == 200


def test_a_denial_reaches_the_agent_and_stays_on_record(serve, regleta):
    served = serve(CONFIG)
    remote = ("--url", served.url, "--key", "lead-key")
    with ThreadPoolExecutor() as threads:
        call = threads.submit(pay, served, 5, "patient-key")
        (request,) = waiting(served)
        assert (request["waiting"], request["denied_before"]) == (True, None)
        done = regleta("approvals", "deny", request["id"], "--reason", "Über budget", *remote)
        assert done.stdout == "Denied till_pay for patient.\n"
        assert call.result().endswith("The reason: Über budget")

    key = served.change("keys", "admin-key", {"agent": "bot"}).json()
    late = request_in(pay(served, 6, key["key"], note="rent"))
    served.change(f"keys/{key['id']}", "admin-key", method="DELETE")
    (request,) = json.loads(regleta("approvals", "--json", *remote).stdout)
    assert (request["waiting"], request["key_revoked"]) == (False, True)
    assert served.change(f"approvals/{late}/deny", "lead-key", {"reason": "x" * 501}).status_code == 422
    assert regleta("approvals", "deny", late, "--reason", "Paid already", "--agent", "lead").returncode == 0
    assert "is already denied" in regleta("approvals", "approve", late, *remote).stderr
    for agent, arguments, reason in (
        ("patient", {"amount": 5}, "by lead: Über budget"),
        ("bot", {"amount": 6, "note": "rent"}, "by lead: Paid already"),
    ):
        (row,) = history(served, agent)
        assert (row["name"], row["arguments"], reason in row["reason"]) == ("till_pay", arguments, True)
    assert pay(served, 6, note="rent").endswith("The reason: Paid already")
    pay(served, 6, note="rent")
    (again,) = waiting(served)
    assert (again["denied_before"]["reason"], again["key_revoked"]) == ("Paid already", False)

    decide(served, echo(served, value={"password": "hunter-two"}), "approve")
    served.call("probe_echo", {"value": {"password": "hunter-two"}}, "bot-key")
    kept = [*served.items("audit", "admin-key")[:2], served.items("approvals?state=all", "admin-key")[0]]
    assert [it["arguments"] for it in kept] == [{"value": {"password": "***"}}] * 3


def test_a_call_stops_waiting_when_it_hangs_up_or_its_process_dies(serve, in_store):
    served, other = serve(CONFIG), serve(None)
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    message["params"] = {"name": "pay", "arguments": {"amount": 5}}
    with pytest.raises(httpx2.ReadTimeout):
        other.http.post(other.url, json=message, headers={"Authorization": "Bearer patient-key"}, timeout=0.3)
    eventually(lambda: not waiting(served)[0]["waiting"])
    with ThreadPoolExecutor() as threads:
        threads.submit(pay, other, 5, "patient-key")
        eventually(lambda: waiting(served)[0]["waiting"])
        other.process.kill()
    other.process.wait()
    ((leases,),) = in_store("SELECT waiters FROM regleta_approvals")
    (process,) = json.loads(leases)

    def end_lease_in(seconds):
        in_store("UPDATE regleta_approvals SET waiters = ?", json.dumps({process: time.time() + seconds}))

    end_lease_in(3600)
    assert (decide(served, waiting(served)[0]["id"], "deny"), history(served, "patient")) == (200, [])
    end_lease_in(-1)
    assert len(eventually(lambda: history(served, "patient"))) == 1
