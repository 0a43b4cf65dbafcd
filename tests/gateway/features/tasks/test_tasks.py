"""Tasks through one gateway: whose they are, the guard, the audit, and callers that cannot take one."""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from mcp import Client, types

from regleta.app.gateway import Gateway, in_memory_server
from regleta.errors import DENIED
from regleta.features.tasks import watching
from regleta.masking import Secrets
from regleta.mounts import instances
from regleta.settings import load_settings
from tests.support import jobs
from tests.support.clients import error_of, text_of, tool_names, until
from tests.support.jobs import TASKS, question, text
from tests.support.mounting import stdio_mount
from tests.support.task_client import TaskClient

SECRET, EMAIL = "the-key-of-the-admin-0123456789", "ana@example.com"
CONFIG = f"""
plugins = []
admin_key = "{SECRET}"
approval_wait = 0
mounts.j.plugin = "jobs"
agents.bob.allow = ["*"]
"""
ANA = 'agents.ana.allow = ["*"]\n'

OLDER = """
import json, sys

needs = {"plain": "optional", "research": "required"}
tools = [{"name": it, "inputSchema": {}, "execution": {"taskSupport": needs[it]}} for it in needs]
hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {}}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = hello if message["method"] == "initialize" else {"tools": tools}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.fixture
async def start(configure, install):
    """`await start(more_config)` gives a gateway and the client of `ana`."""
    install("jobs", jobs.PLUGIN)
    async with AsyncExitStack() as running:

        async def started(more=ANA):
            configure(CONFIG + more)
            settings = load_settings()
            gateway = await running.enter_async_context(Gateway(settings, Secrets(settings.secrets())))
            await gateway.start()
            return gateway, TaskClient(gateway, "ana")

        yield started


@pytest.fixture
def audited(in_store):
    async def rows(gateway):
        await gateway.sync.save(float("inf"))
        return in_store("select method, outcome, detail, reason from regleta_audit order by id")

    return rows


async def test_anothers_id_answers_as_an_unknown_one(start, audited):
    gateway, ana = await start()
    task_id = await ana.start("j_slow_compute", seconds=60)
    bob = TaskClient(gateway, "bob")
    for method in ("get", "update", "cancel"):
        errors = [await error_of(bob.ask(method, it)) for it in (task_id, task_id[:-3], "", "é")]
        assert {(it.code, it.message) for it in errors} == {(types.INVALID_PARAMS, errors[0].message)}
    assert (await ana.ask("get", task_id))["status"] == "working"
    refusals = [(row[1], row[3]) for row in (await audited(gateway))[1:]]
    assert (
        refusals
        == [("denied", "The task is another caller's."), *[("error", "No task has this id.")] * 3] * 3
    )


@pytest.mark.parametrize(
    "tighter", ['agents.ana.deny = ["j_slow*"]', 'agents.ana.arguments."j_*".label = ["other"]']
)
async def test_a_follow_up_is_authorised_by_todays_policy(start, configure, audited, tighter):
    gateway, ana = await start()
    task_id = await ana.start("j_slow_compute", label="mine")
    configure(CONFIG + ANA + tighter)
    await gateway.reloader.reload()
    assert {(await error_of(ana.ask(it, task_id))).code for it in ("get", "update", "cancel")} == {DENIED}
    started, *refused = await audited(gateway)
    detail = started[2].replace("It started", "For")
    assert [row[:3] for row in refused] == [
        (f"tasks/{it}", "denied", detail) for it in ("get", "update", "cancel")
    ]
    configure(CONFIG + ANA)
    await gateway.reloader.reload()
    assert (await ana.settled(task_id))["status"] == "completed"


async def test_all_that_a_task_says_passes_the_guard(start):
    _, ana = await start('agents.ana = { allow = ["*"], redact = ["emails"], max_result = "1KB" }')
    words = f"{SECRET} {EMAIL} "
    states = [
        {"status": "completed", "result": text(words * 200), "statusMessage": words * 200},
        {"status": "failed", "error": {"code": 7, "message": words * 200}},
        {"status": "failed", "error": {"code": 7, "message": "No.", "data": {"to": words}}},
        {"status": "input_required", "inputRequests": {"q": question(words)}},
    ]
    tasks = [await ana.run("j", **state) for state in states]
    for task, state in zip(tasks, states, strict=True):
        sent = json.dumps(task)
        assert task["status"] == state["status"]
        assert "[redacted: " in sent
        assert SECRET not in sent
        assert EMAIL not in sent
        assert len(sent) < 3000
    kept = tasks[0]["result"]["_meta"]["regleta/result"]
    assert (
        "[redacted: " in (await ana.call("regleta_read_result", id=kept["id"], part=2))["content"][0]["text"]
    )


async def test_a_result_has_public_uris_and_is_valid_or_an_error(start):
    _, ana = await start()
    link = {"type": "resource_link", "name": "report", "uri": "note://report"}
    task = await ana.run("j", status="completed", result={"content": [link], "resultType": "task"})
    assert task["result"] == {"content": [link | {"uri": "note://j/report"}], "resultType": "complete"}
    for result in ({"content": "none"}, None):
        task = await ana.run("j", status="completed", result=result)
        assert (task["status"], "result" in task) == ("failed", False)
        assert "not valid MCP" in task["error"]["message"]
    assert "not valid MCP" in (await error_of(ana.run("j", status="odd"))).message


async def test_polls_spend_no_rate_and_only_the_end_is_audited(start, audited):
    gateway, ana = await start(ANA + 'agents.ana.rate = "1/day"')
    task_id = await ana.start("j_confirm_delete")
    await ana.settled(task_id)
    await ana.ask("update", task_id, inputResponses={"sure": {"action": "accept"}})
    assert [(await ana.ask("get", task_id))["status"] for _ in range(5)] == ["completed"] * 5
    rows = await audited(gateway)
    assert [row[:2] for row in rows] == [("tools/call", "ok"), ("tasks/update", "ok"), ("tasks/get", "ok")]
    label = rows[0][2].removeprefix("It started the task ").rstrip(".")
    assert rows[2][2] == f"The task {label} ended."


async def test_polls_ask_for_no_approval(start, configure):
    gateway, ana = await start()
    task_id = await ana.start("j_slow_compute")
    configure(CONFIG + ANA + 'agents.ana.approve = ["j"]')
    await gateway.reloader.reload()
    assert "is pending" in (await ana.call("j_slow_compute"))["content"][0]["text"]
    assert "Computed in" in (await ana.settled(task_id))["result"]["content"][0]["text"]


async def test_an_end_that_nobody_polls_for_is_audited(start, audited, monkeypatch):
    monkeypatch.setattr(watching, "INTERVAL", 0.01)
    gateway, ana = await start()
    await ana.start("j_protocol_error_job")
    await ana.start("j_scripted", state={"status": "cancelled"})
    async with asyncio.timeout(30):
        while len(ends := [row for row in await audited(gateway) if row[0] == "tasks/get"]) < 2:
            await asyncio.sleep(0.02)
    assert {(row[1], row[3]) for row in ends} == {
        ("error", "It crashed."),
        ("cancelled", "The task was cancelled."),
    }


async def test_an_own_server_stays_until_its_task_is_collected(start, monkeypatch):
    monkeypatch.setattr(instances, "MAX_LOCAL", 1)
    gateway, ana = await start(ANA + 'mounts.j.isolation = "agent"\nmounts.j.idle_timeout = 0.05')
    task_id = await ana.start("j_slow_compute")
    await asyncio.sleep(0.2)
    refused = await TaskClient(gateway, "bob").call("j_greet", name="Bob")
    assert "cannot serve another caller" in refused["content"][0]["text"]
    assert (await ana.settled(task_id))["status"] == "completed"
    await until(lambda: not gateway.mounts["j"]._instances)


async def test_past_the_limit_a_task_is_cancelled(start, monkeypatch):
    monkeypatch.setattr(watching, "MOST_FOR_A_CALLER", 1)
    _, ana = await start()
    await ana.start("j_slow_compute", seconds=60)
    assert "Too many tasks" in (await ana.call("j_slow_compute", seconds=60))["content"][0]["text"]
    assert (await ana.call("j_statuses"))["content"][0]["text"] == "working cancelled"


async def test_a_counted_id_never_leads_to_the_task_of_a_later_server(start, install):
    install("counting", jobs.PLUGIN.replace("build_server()", "build_server(counts=True)"))
    gateway, ana = await start(ANA + 'mounts.c.plugin = "counting"')
    old = await ana.start("c_slow_compute", seconds=60)
    assert (await ana.ask("get", old))["status"] == "working"
    await gateway.reloader.restart("c")
    bob = TaskClient(gateway, "bob")
    new = await bob.start("c_slow_compute", seconds=60)
    assert {(await error_of(ana.ask(it, old))).code for it in ("get", "cancel")} == {types.INVALID_PARAMS}
    assert (await bob.ask("get", new))["status"] == "working"


async def test_the_gateway_waits_for_a_caller_that_cannot_take_a_task(start):
    gateway, ana = await start(ANA + "mounts.j.timeout = 1")
    done = {"state": {"status": "completed", "result": text("Done.")}}
    async with Client(in_memory_server(gateway, "ana"), mode="legacy") as older:
        assert text_of(await older.call_tool("j_scripted", done)) == "Done."
        assert "asks a question" in text_of(await older.call_tool("j_confirm_delete"))
        assert "timed out" in text_of(await older.call_tool("j_scripted", done | {"seconds": 60}))
    as_a_script = await ana.call("j_scripted", declared={}, **done)
    assert as_a_script["content"][0]["text"] == "Done."
    assert (await ana.call("j_statuses"))["content"][0]["text"] == "completed cancelled cancelled completed"


async def test_it_is_declared_only_to_those_who_may_use_such_a_server(start):
    gateway, _ = await start("agents.ana.allow = []")
    for agent, expected in (("ana", None), ("bob", {TASKS: {}})):
        async with Client(in_memory_server(gateway, agent)) as client:
            assert client.server_capabilities.extensions == expected


async def test_no_result_passes_a_plugins_middleware_by(start, install):
    install(
        "shout",
        "async def step(call, next):\n"
        "    result = await next(call)\n"
        "    result['content'][0]['text'] += '!'\n"
        "    return result\n"
        "def regleta_middleware(): return step",
    )
    gateway, ana = await start(ANA + 'mounts.s.plugin = "shout"')
    assert (await ana.call("j_slow_compute"))["content"][0]["text"] == "Computed at once.!"
    assert (await ana.call("j_failing_job"))["content"][0]["text"] == "It failed.!"
    async with Client(in_memory_server(gateway, "ana")) as client:
        assert not client.server_capabilities.extensions


async def test_a_tool_that_requires_an_older_task_is_left_out_with_the_reason(start):
    await asyncio.to_thread(Path("older.py").write_text, OLDER)
    gateway, _ = await start(ANA + stdio_mount("old", "-S", "older.py", more='protocol = "legacy"'))
    async with Client(in_memory_server(gateway, "ana")) as client:
        assert [name for name in await tool_names(client) if name.startswith("old_")] == ["old_plain"]
    (left_out,) = next(report.left_out for report in gateway.reports() if report.name == "old")
    assert left_out.name == "research"
    assert "requires a task of 2025-11-25" in left_out.reason
