import asyncio
import json
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from regleta.admin.queries import parse_moment
from regleta.pipeline.audit import LONGEST_ARGUMENTS
from tests.support.clients import over_http, over_stdio, until
from tests.support.processes import REGLETA, eventually

CONFIG = """
plugins = ["probe", "till"]
admin_key = "admin-key"
approval_wait = 0
audit_arguments = ["probe_echo"]
agents.bot = { key = "bot-key", allow = ["probe", "till"], deny = ["probe_whoami"], approve = ["till_pay"] }
agents.slow = { key = "slow-key", allow = ["probe"], rate = "1/day" }
"""
COUNT = "SELECT count(*) FROM regleta_audit"


@pytest.fixture
def served(serve, probe, paid):
    return serve(CONFIG)


def summary(rows):
    return [(row["agent"], row["method"], row["name"], row["mount"], row["outcome"]) for row in rows]


async def test_every_outcome_has_its_row_and_can_be_filtered(served, regleta, tmp_path):
    served.post("tools/list", key="bot-key")
    served.call("echo", {"value": "kept"}, "bot-key")
    served.call("wait", {"seconds": "not kept"}, "bot-key")
    served.call("whoami", key="bot-key")
    served.call("pay", {"amount": 1}, "bot-key")
    served.call("probe_absent", key="bot-key")
    served.post("resources/read", {"uri": "note://first"}, "slow-key")
    served.post("prompts/get", {"name": "review"}, "slow-key")
    async with over_http(served, "bot-key") as client:
        call = asyncio.create_task(client.call_tool("wait", {"seconds": 60, "marker": "marker"}))
        await until((tmp_path / "marker").exists)
        call.cancel()
        await until(lambda: served.items("audit?outcome=cancelled", "admin-key"))
    served.change("mounts/till/restart", "admin-key")
    served.change("reload", "bot-key")
    served.process.send_signal(signal.SIGHUP)
    eventually(lambda: served.items("audit?name=config", "admin-key"))

    rows = served.items("audit", "admin-key")[::-1]
    assert summary(rows) == [
        ("bot", "tools/call", "probe_echo", "probe", "ok"),
        ("bot", "tools/call", "probe_wait", "probe", "error"),
        ("bot", "tools/call", "probe_whoami", "probe", "denied"),
        ("bot", "tools/call", "till_pay", "till", "pending"),
        ("bot", "tools/call", "probe_absent", "probe", "error"),
        ("slow", "resources/read", "note://probe/first", "probe", "ok"),
        ("slow", "prompts/get", "probe_review", "probe", "limited"),
        ("bot", "tools/call", "probe_wait", "probe", "cancelled"),
        ("admin", "admin/mounts/restart", "till", None, "ok"),
        ("bot", "admin/request", "POST /admin/api/reload", None, "denied"),
        ("admin", "admin/reload", "config", None, "ok"),
    ]
    assert [row["arguments"] for row in rows] == [{"value": "kept"}] + [None] * 10
    for query, wanted in {
        "agent=slow": [5, 6],
        "name=probe_wait": [1, 7],
        "name=*_e*o": [0],
        "name=probe_e%25": [],
        "outcome=denied&agent=bot": [2, 9],
        f"since={rows[9]['time']}": [9, 10],
        "since=1h&mount=till": [3],
    }.items():
        assert served.items(f"audit?{query}", "admin-key")[::-1] == [rows[index] for index in wanted], query
    for wrong in ("outcome=fine", "since=yesterday"):
        assert served.get(f"/admin/api/audit?{wrong}", "admin-key").status_code == 422
    assert served.get("/admin/api/audit?cursor=x", "admin-key").status_code == 400
    assert json.loads(regleta("audit", "--agent", "slow", "--outcome", "ok", "--json").stdout) == [rows[5]]
    exported = served.get("/admin/api/audit/export", "admin-key").text
    assert list(map(json.loads, exported.splitlines())) == rows
    assert regleta("audit", "--jsonl").stdout == exported


def test_pages_hold_each_row_once_while_more_arrive(served):
    for number in range(7):
        served.call("echo", {"value": number}, "bot-key")
    seen, cursor = [], ""
    while cursor is not None:
        page = served.get(f"/admin/api/audit?limit=3&cursor={cursor}", "admin-key").json()
        seen += [row["arguments"]["value"] for row in page["items"]]
        cursor = page["next"]
        served.call("echo", {"value": "later"}, "bot-key")
    assert seen == [6, 5, 4, 3, 2, 1, 0]


async def test_stdio_and_commands_share_the_audit(configure, regleta, probe, paid):
    configure(CONFIG)
    async with over_stdio("--agent", "bot") as client:
        await client.call_tool("echo")
    regleta("call", "probe_whoami")
    assert summary(json.loads(regleta("audit", "--json").stdout)) == [
        ("admin", "tools/call", "probe_whoami", "probe", "ok"),
        ("bot", "tools/call", "probe_echo", "probe", "ok"),
    ]


def test_a_clean_stop_loses_no_row(served, in_store):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: served.call("echo", key="bot-key"), range(200)))
    served.process.terminate()
    served.process.wait(15)
    assert in_store(COUNT) == [(200,)]


def test_rows_are_written_unasked_and_outlive_a_kill(served, in_store):
    served.call("echo", key="bot-key")
    eventually(lambda: in_store(COUNT) == [(1,)])
    served.process.kill()
    served.process.wait(15)
    assert in_store(COUNT) == [(1,)]


def test_a_store_that_cannot_be_written_shows_in_ready_and_loses_nothing(served, store_file, in_store):
    with closing(sqlite3.connect(store_file, isolation_level=None, timeout=30)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert "result" in served.call("echo", key="bot-key")
        eventually(lambda: served.get("/ready").status_code == 503)
        assert served.get("/ready", "admin-key").json()["store"]["state"] == "failed"
    eventually(lambda: served.get("/ready").status_code == 200)
    assert in_store(COUNT) == [(1,)]


def test_old_rows_are_deleted(configure, regleta, serve, probe, in_store):
    configure(probe + "audit_days = 2")
    for _ in range(2):
        regleta("call", "probe_echo")
    day = 86_400 * 10**6
    in_store("UPDATE regleta_audit SET time = time - ? * (2 * id - 1)", day)
    serve(None)
    eventually(lambda: in_store("SELECT id FROM regleta_audit") == [(1,)])


async def test_the_audit_can_be_switched_off(connect, probe, in_store):
    async with connect(probe + "audit = false") as client:
        await client.call_tool("echo")
    assert in_store(COUNT) == [(0,)]


@pytest.mark.parametrize("text", ["2030-01-31T09:00:00Z", "2030-01-31 09:00", "2030-01-31T11:00:00 02:00"])
def test_moments_are_read_in_utc(text):
    assert parse_moment(text, ahead=True) == datetime(2030, 1, 31, 9, tzinfo=UTC)
    assert (parse_moment("2d", ahead=True) - parse_moment("1w", ahead=False)) // timedelta(hours=1) in (
        215,
        216,
    )


def test_odd_arguments_are_kept_as_json(served, regleta):
    call = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"value":%s}}}'
    piece = '{"token":"hidden","\\u0001é":[-1.5e-7,true,null,"bot-key"]},'
    # Each is cut at another place in the piece.
    long = [f'["{"x" * shift}",{piece * 2000}0]' for shift in range(70)]
    for value in ('[1e999,"\\u0000"]', *long):
        answer = served.http.post(
            served.url, content=call % value, headers={"Authorization": "Bearer bot-key"}
        )
        assert "result" in answer.json()
    exported = served.get("/admin/api/audit/export", "admin-key").text
    first, *cut = (json.loads(line)["arguments"] for line in exported.splitlines())
    assert first == {"value": ["Infinity", "\ufffd"]}
    assert [len(arguments["(cut)"]) for arguments in cut] == [LONGEST_ARGUMENTS] * len(long)
    assert "hidden" not in exported
    assert "bot-key" not in exported
    assert regleta("audit", "--agent", "\udcff", "--name", "\udcff*").returncode == 0
    assert "nests deeper" in regleta("call", "probe_echo", "value=" + "[" * 200 + "]" * 200).stderr


@pytest.mark.parametrize(("number", "tool"), [(signal.SIGINT, "wait"), (signal.SIGTERM, "block")])
def test_a_command_that_is_cut_off_leaves_its_row(configure, probe, in_store, tmp_path, number, tool):
    configure(probe)
    words = [*REGLETA, "call", f"probe_{tool}", "seconds=50", "marker=marker"]
    # A shell's background job, and so its children, would ignore Ctrl-C.
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as command:
        eventually((tmp_path / "marker").exists)
        command.send_signal(number)
        assert command.wait(30) == 128 + number
    assert in_store("SELECT outcome FROM regleta_audit") == [("cancelled",)]


def test_a_call_that_is_given_up_while_its_mount_starts_leaves_its_row(serve):
    served = serve("plugins = []\nmounts.late = { command = 'sleep', args = ['60'] }")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "late_tool"}}
    with pytest.raises(httpx2.ReadTimeout):
        served.http.post(served.url, json=call, timeout=1)
    rows = eventually(lambda: served.items("audit"))
    assert summary(rows) == [("anonymous", "tools/call", "late_tool", "late", "cancelled")]
