"""Two replicas that share nothing but PostgreSQL."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import probe
from tests.support.clients import choose_green, over_http, text_of
from tests.support.processes import eventually, run_regleta

ADMIN = "admin-key"
CONFIG = """
plugins = ["till", "probe"]
admin_key = "admin-key"
approval_wait = 0
audit_arguments = ["*"]
agents.bot = { key = "bot-key", allow = ["*"], approve = ["till_pay"] }
agents.reader = { allow = ["till"] }
agents.hasty = { key = "hasty-key", allow = ["till"], rate = "3/hour" }
mounts.pinned = { plugin = "till", pin = true }
mounts.staff = { plugin = "personnel", settings = { database_url = "${REGLETA_DATABASE_URL}" } }
"""
TILL = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer

def regleta_server():
    server = MCPServer("till", log_level=None)

    @server.tool()
    async def pay(amount: int) -> str:
        with Path("paid").open("a") as ledger:
            print(amount, file=ledger)
        return f"paid {amount}"

    label = Path("label").read_text() if Path("label").exists() else ""
    server.add_tool(lambda note="": "open", name="look", description=label)
    return server
"""


@pytest.fixture(scope="module")
def replicas(start_replicas):
    return start_replicas(CONFIG, {"till": TILL, "probe": probe.PLUGIN}, redis=False)


def text(served, tool, key="bot-key", **arguments):
    return served.call(tool, arguments, key)["result"]["content"][0]["text"]


def status(served, key):
    return served.post("tools/call", {"name": "till_look"}, key).status_code


def issue(served):
    return served.change("keys", ADMIN, {"agent": "reader"}).json()


def approved(replicas, amount):
    one, other = replicas
    request = re.search(r"request (\w+) is pending", text(one, "till_pay", amount=amount))[1]
    assert other.change(f"approvals/{request}/approve", ADMIN).status_code == 200


def times_paid(replicas, amount):
    ledgers = [folder / "paid" for folder in replicas.folders]
    return sum(ledger.read_text().split().count(str(amount)) for ledger in ledgers if ledger.exists())


def serves_pinned(served):
    tools = served.post("tools/list", key="bot-key").json()["result"]["tools"]
    return "pinned_look" in [tool["name"] for tool in tools]


def change_pinned(replicas, label):
    for served, folder in zip(replicas, replicas.folders, strict=True):
        (folder / "label").write_text(label)
        served.change("mounts/pinned/restart", ADMIN)


def test_they_start_together_beside_the_personnel_plugin_and_make_no_file(replicas):
    for served, folder in zip(replicas, replicas.folders, strict=True):
        eventually(lambda served=served: served.mounts(ADMIN)["staff"]["state"] != "starting")
        assert not served.call("staff_list_departments", key=ADMIN)["result"].get("isError")
        assert not (folder / ".regleta/regleta.db").exists()


def test_a_key_works_everywhere_at_once_until_it_is_revoked(replicas):
    one, other = replicas
    issued = issue(one)
    assert (status(other, issued["key"]), status(other, "rgl_unknown")) == (200, 401)
    assert eventually(lambda: one.items("keys", ADMIN)[0]["last_used_at"])
    assert replicas.regleta("keys", "revoke", issued["id"]).returncode == 0
    eventually(lambda: [status(each, issued["key"]) for each in replicas] == [401, 401])


def test_an_approval_is_used_once(replicas):
    approved(replicas, 5)
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda served: text(served, "till_pay", amount=5), [*replicas] * 8))
    assert (answers.count("paid 5"), times_paid(replicas, 5)) == (1, 1)


async def test_a_question_from_one_is_answered_to_the_other(replicas):
    one, other = replicas
    async with over_http(one, "bot-key", elicitation_callback=choose_green) as client:
        asked = await client.session.call_tool("probe_paint", allow_input_required=True)
    answers = dict.fromkeys(asked.input_requests, await choose_green(None, None))
    async with over_http(other, "bot-key", elicitation_callback=choose_green) as client:
        done = await client.call_tool(
            "probe_paint", input_responses=answers, request_state=asked.request_state
        )
    assert text_of(done) == "painted green"


def test_a_pin_that_one_accepts_is_served_by_both(replicas):
    one, other = replicas
    change_pinned(replicas, "Changed.")
    assert not any(map(serves_pinned, replicas))
    (pin,) = other.items("pins", ADMIN)
    assert "Changed." in pin["diff"]
    assert one.change("pins/pinned_look/accept", ADMIN, {"digest": pin["digest"]}).status_code == 200
    eventually(lambda: all(map(serves_pinned, replicas)))


def test_a_rate_counts_the_calls_of_both(replicas):
    one, other = replicas
    assert [text(one, "till_look", "hasty-key") for _ in range(3)] == ["open"] * 3
    one.items("audit", ADMIN)  # A listing saves first, and an unknown key makes a replica catch up.
    status(other, "rgl_unknown")
    assert "Rate limit" in str(other.call("till_look", key="hasty-key"))


def test_the_audit_has_the_rows_of_both_whatever_their_text(replicas):
    for served in replicas:
        served.call("odd\x00name", key="bot-key")
        served.call("till_look", {"note": "odd\x00note"}, "bot-key")
        served.items("audit", ADMIN)
    assert [row["name"] for row in served.items("audit?name=ODD*", ADMIN)] == ["odd\ufffdname"] * 2
    exported = map(json.loads, served.get("/admin/api/audit/export", ADMIN).text.splitlines())
    assert [row["arguments"] for row in exported].count({"note": "odd\ufffdnote"}) == 2


def test_a_fresh_folder_with_no_key_does_not_open_the_database_to_everyone(postgres, tmp_path):
    url = postgres.create()
    env = {"REGLETA_DATABASE_URL": url, "REGLETA_PLUGINS": "[]"}
    keyed = env | {"REGLETA_ADMIN_KEY": ADMIN, "REGLETA_DATA_DIR": "first"}
    assert (
        run_regleta("serve", "--stdio", "--agent", "admin", cwd=tmp_path, env=keyed, input="").returncode == 0
    )
    refused = run_regleta("serve", "--port", "0", cwd=tmp_path, env=env, timeout=30)
    assert "a gateway on this database has had keys" in refused.stderr


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_an_outage_admits_nobody_new_and_loses_no_row(replicas, postgres, outage):
    one, other = replicas
    known, amount = issue(one)["key"], len(outage) * 100
    assert status(other, known) == 200
    approved(replicas, amount)
    change_pinned(replicas, outage)
    with ThreadPoolExecutor() as threads, getattr(postgres, outage)():
        for served in replicas:
            assert [text(served, "till_look", known, note=outage) for _ in range(20)] == ["open"] * 20
        assert [status(served, "rgl_unknown") for served in replicas] == [503, 503]
        assert [status(served, key) for served in replicas for key in (None, "wrong")] == [401] * 4
        payment = threads.submit(text, one, "till_pay", amount=amount)
        for served in replicas:
            eventually(lambda served=served: served.get("/ready").status_code == 503)
            assert served.get("/ready").json() == {"status": "failed"}
            assert "store" in served.get("/ready", ADMIN).json()["store"]["error"]
            assert not serves_pinned(served)
        assert payment.result(60).endswith("the gateway's store cannot be used. Repeat it later.")
        assert times_paid(replicas, amount) == 0
    replicas.wait_until_ready()
    count = f"SELECT count(*) FROM regleta_audit WHERE arguments LIKE '%{outage}%'"
    for served in replicas:
        served.items("audit", ADMIN)
    assert postgres.run(replicas.database_url, count) == [(40,)]
    assert (status(one, "rgl_unknown"), text(other, "till_pay", amount=amount)) == (401, f"paid {amount}")
