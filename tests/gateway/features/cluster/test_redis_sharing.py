"""Several gateways in this process, on a real Redis: notifications and parked calls in detail."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import anyio
import pytest
from mcp import Client, MCPError, types
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

from regleta.app.gateway import Gateway, in_memory_server
from regleta.features.cluster import pubsub, rpc
from regleta.masking import Secrets
from regleta.settings import load_settings
from tests.support import probe
from tests.support.clients import choose_green, text_of, until
from tests.support.mounting import free_port, http_mount, probe_on_port, stdio_mount

AGENTS = """
plugins = []
agents.one = { allow = ["*"] }
agents.two = { allow = ["*"] }
agents.blind = { allow = [] }
"""
PLUGIN = 'mounts.p = { plugin = "probe" }\n'
URI = "note://p/first"

# An older server that reports only what is subscribed to, and that goes on talking after a question.
OLDER = """
import json, pathlib, sys, time

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def ask(number):
    schema = {"type": "object", "properties": {}}
    send(id=number, method="elicitation/create", params={"message": "Sure?", "requestedSchema": schema})

subscribed = set()
for message in map(json.loads, sys.stdin):
    method, params, result = message.get("method"), message.get("params", {}), {}
    if method == "initialize":
        can = {"tools": {}, "resources": {"subscribe": True}}
        result = {"protocolVersion": "2025-06-18", "capabilities": can, "serverInfo": {}}
    elif method == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {}} for name in ("touch", "ask")]}
    elif method in ("resources/list", "resources/templates/list"):
        result = {"resources": [{"name": "first", "uri": "note://first"}], "resourceTemplates": []}
    elif method == "resources/subscribe":
        subscribed.add(params["uri"])
    elif method == "resources/unsubscribe":
        subscribed.discard(params["uri"])
    elif method == "notifications/cancelled":
        pathlib.Path("cancelled").touch()
    elif params.get("name") == "touch":
        for uri in subscribed:
            send(method="notifications/resources/updated", params={"uri": uri})
        result = {"content": [{"type": "text", "text": str(len(subscribed))}]}
    elif params.get("name") == "ask":
        call = message
        ask("first")
        continue
    elif method is None:
        order = message.get("result", {}).get("content", {}).get("then")
        token = call["params"].get("_meta", {}).get("progressToken")
        send(method="notifications/progress", params={"progressToken": token, "progress": 1})
        if order == "ask":
            ask("again")
        elif order == "fail":
            send(id=call["id"], error={"code": 4242, "message": "No.", "data": [2**63 - 1]})
        elif order == "hang":
            pathlib.Path("hanging").touch()
        elif order == "dawdle":
            pathlib.Path("dawdling").touch()
            time.sleep(0.5)
            send(id=call["id"], result={"content": [{"type": "text", "text": "late"}]})
        else:
            send(id=call["id"], result={"content": [{"type": "text", "text": str(order) * 100}]})
        continue
    if "id" in message:
        send(id=message["id"], result=result)
"""


def older(more=""):
    Path("older.py").write_text(OLDER)
    return stdio_mount("p", "-S", "older.py", more=f'protocol = "legacy"\n{more}')


@pytest.fixture
def gateways(configure, install, redis_server):
    """`async with gateways(config, 0, 0)` starts one for each database number."""
    install("probe", probe.PLUGIN)

    @asynccontextmanager
    async def running(config, *databases):
        async with AsyncExitStack() as stack:
            started = []
            for database in databases:
                configure(f'redis_url = "{redis_server.url(database)}"\n{AGENTS}{config}')
                gateway = Gateway(load_settings(), Secrets(), serving=True)
                started.append(await stack.enter_async_context(gateway))
                await gateway.start()
            await until(
                lambda: (
                    not any(
                        check.problem
                        for gateway in started
                        for it in gateway.extensions
                        for check in it.health()
                    )
                )
            )
            yield started

    return running


def has_problem(gateway):
    return any(check.problem for it in gateway.extensions for check in it.health())


def client(gateway, agent="one"):
    return Client(in_memory_server(gateway, agent), cache=None, elicitation_callback=choose_green)


def listen(gateway, agent="one"):
    heard = []
    gateway.notifications.subscribe(gateway.agents.named(agent), heard.append)
    return heard


async def call(gateway, tool, agent="one", **arguments):
    async with client(gateway, agent) as connected:
        return text_of(await connected.call_tool(tool, arguments))


async def settle():
    """Long enough for an echo to have come."""
    await asyncio.sleep(0.5)


async def test_changes_are_heard_once_and_only_by_those_who_may_know(gateways):
    async with gateways(PLUGIN, 0, 0, 0, 1) as (a, b, c, stranger):
        everyone, nobody = [listen(it) for it in (a, b, c)], [listen(a, "blind"), listen(stranger)]
        await call(b, "p_touch", uri="note://first")
        await call(b, "p_grow", name="extra")
        await until(lambda: all(ToolsListChanged() in heard for heard in everyone))
        await settle()
    for heard in everyone:
        assert (heard.count(ResourceUpdated(URI)), heard.count(ToolsListChanged())) == (1, 1)
    assert nobody == [[], []]


async def test_a_change_that_every_process_reports_is_not_heard_from_each(gateways):
    async with gateways(PLUGIN, *[0] * 5) as all_five:
        heard = listen(all_five[0])
        for gateway in all_five:
            gateway.registry.resource_updated(gateway.mounts["p"], "note://first")
        await settle()
    assert heard.count(ResourceUpdated(URI)) == 2


async def test_an_http_server_that_tells_every_process_is_not_repeated(gateways):
    port = free_port()
    with probe_on_port("streamable-http", port):
        async with gateways(http_mount("p", f"http://127.0.0.1:{port}/mcp"), 0, 0) as (a, b):
            heard = [listen(a), listen(b)]
            for gateway in (a, b):
                await gateway.subscriptions.hold("test", gateway.agents.named("one"), [URI])
            await call(b, "p_touch", uri="note://first")
            await until(lambda: all(heard))
            await settle()
    assert [each.count(ResourceUpdated(URI)) for each in heard] == [1, 1]


async def watched_at(gateway, count, agent="one"):
    with anyio.fail_after(30):
        while await call(gateway, "p_touch", agent) != str(count):
            await asyncio.sleep(0.02)


async def test_a_subscription_reaches_the_server_of_a_process_that_starts_later(gateways):
    async with gateways(older(), 0) as (a,), AsyncExitStack() as subscription:
        at_a = await subscription.enter_async_context(client(a))
        events = await subscription.enter_async_context(at_a.listen(resource_subscriptions=[URI]))
        async with gateways(older(), 0) as (b,):
            await watched_at(b, 1)
            with anyio.fail_after(30):
                assert await anext(events) == ResourceUpdated(URI)
            await subscription.aclose()
            await watched_at(b, 0)


async def test_an_isolated_servers_update_stays_with_its_agent(gateways):
    async with gateways(older('isolation = "agent"'), 0, 0) as (a, b):
        one, two = listen(a, "one"), listen(a, "two")
        await a.subscriptions.hold("test", a.agents.named("one"), [URI])
        await watched_at(b, 1)
        await until(lambda: ResourceUpdated(URI) in one)
        assert await call(b, "p_touch", "two") == "0"
    assert two == []


async def test_after_an_outage_subscribers_are_told_of_all_that_they_may_have_missed(gateways, redis_server):
    async with gateways(PLUGIN, 0) as (a,):
        heard = listen(a)
        await a.subscriptions.hold("test", a.agents.named("one"), [URI])
        with redis_server.stopped():
            await until(lambda: has_problem(a))
        await until(lambda: {ResourceUpdated(URI), ToolsListChanged()} <= set(heard))


async def ask(gateway, asked=None, then=None, **options):
    if asked:
        answer = types.ElicitResult(action="accept", content={"then": then})
        options |= {"request_state": asked.request_state, "input_responses": {"question": answer}}
    async with client(gateway) as connected:
        try:
            return await connected.session.call_tool("p_ask", allow_input_required=True, **options)
        except MCPError as error:
            return error


async def test_a_carried_call_keeps_its_progress_questions_and_errors(gateways, redis_server):
    progress = []

    async def on_progress(*told):
        progress.append(told[0])

    async with gateways(older(), 0, 0, 0) as (a, b, c):
        first = await ask(a, progress_callback=on_progress)
        second = await ask(b, first, "ask", progress_callback=on_progress)
        assert progress == [1]
        assert text_of(await ask(c, second, "ñ")) == "ñ" * 100
        assert "has ended" in (await ask(b, second, "twice")).message
        error = await ask(b, await ask(a), "fail")
        assert (error.code, error.message, error.data) == (4242, "No.", [2**63 - 1])
        assert a.mounts["p"].calls == 0
        assert not any(redis_server.run("GET", key) for key in redis_server.run("KEYS", "regleta:0:to:*"))
        assert all(key.split(":")[2] in ("to", "rate") for key in redis_server.run("KEYS", "*"))


@pytest.mark.parametrize("ending", ["cancelled", "timed out", "unheard"])
async def test_a_carried_call_that_ends_early_is_cancelled_at_its_server(gateways, monkeypatch, ending):
    if ending == "unheard":
        monkeypatch.setattr(rpc, "_BEAT", 600)
        monkeypatch.setattr(rpc, "_SILENCE", 0.5)
    async with gateways(older("timeout = 1" if ending == "timed out" else ""), 0, 0) as (a, b):
        answering = asyncio.create_task(ask(b, await ask(a), "hang"))
        await until(Path("hanging").exists)
        if ending == "cancelled":
            answering.cancel()
        else:
            expected = "timed out" if ending == "timed out" else "can no longer be heard"
            assert expected in text_of(await answering)
        await until(lambda: Path("cancelled").exists() and a.mounts["p"].calls == 0)


async def test_a_process_that_is_stopping_finishes_a_carried_call(gateways):
    async with gateways(older(), 0) as (b,):
        async with gateways(older(), 0) as (a,):
            answering = asyncio.create_task(ask(b, await ask(a), "dawdle"))
            await until(Path("dawdling").exists)
            a.begin_closing(for_calls=8, in_all=9)
        assert text_of(await answering) == "late"


async def test_an_answer_that_redis_may_yet_deliver_is_not_asked_for_again(
    gateways, redis_server, monkeypatch
):
    async with gateways(older(), 0, 0) as (a, b):
        asked = await ask(a)
        with redis_server.frozen(), monkeypatch.context() as patch:
            patch.setattr(pubsub, "TIMEOUT", 0.3)
            assert "may have had its effect" in text_of(await ask(b, asked, "x"))


async def test_what_is_too_large_to_carry_says_so(gateways, monkeypatch):
    monkeypatch.setattr(pubsub, "LARGEST_MESSAGE", 2000)
    async with gateways(older(), 0, 0) as (a, b):
        asked = await ask(a)
        assert "The answer is too large" in text_of(await ask(b, asked, "x" * 2000))
        assert "can pass between processes" in text_of(await ask(b, asked, "x" * 100))


async def test_an_answer_that_comes_while_redis_is_unavailable_can_be_sent_again(gateways, redis_server):
    async with gateways(older(), 0, 0) as (a, b):
        asked = await ask(a)
        with redis_server.stopped():
            await until(lambda: has_problem(a) and has_problem(b))
            assert "Send the answer again" in text_of(await ask(b, asked, "x"))
        await until(lambda: not (has_problem(a) or has_problem(b)))
        assert text_of(await ask(b, asked, "x")) == "x" * 100
