"""`context.call`: an ordinary call as the present caller, which ends with the call that made it."""

import asyncio
import contextvars
import json
from contextlib import asynccontextmanager
from datetime import date
from types import SimpleNamespace

import anyio
import pytest
from fastapi import APIRouter
from mcp import Client, types
from mcp.server.mcpserver import Context, MCPServer

from regleta import CallError, current_agent
from regleta.app.gateway import Gateway, in_memory_server
from regleta.masking import Secrets
from regleta.mounts.instances import impersonator
from regleta.mounts.loading import Plugins
from regleta.pipeline import inner
from regleta.settings import load_settings
from tests.support.mounting import stdio_mount, unruly
from tests.support.processes import PROJECT

pytestmark = pytest.mark.anyio

BOT = 'agents.bot = { allow = ["*"] }\n'


class Relay:
    """A plugin whose tools call others, and a few to be called. The tests mount it as `a`, `b` and `c`."""

    def __init__(self):
        self.contexts, self.tasks = {}, []
        self.entered, self.release, self.cancelled = asyncio.Queue(), asyncio.Event(), asyncio.Event()

    def regleta_server(self, context):
        self.contexts[context.name] = context
        server = MCPServer("relay", log_level=None)

        @server.tool()
        async def call(name: str, arguments: dict | None = None, meet: bool = False) -> dict[str, object]:
            if meet:
                await wait()
            try:
                return {"got": await context.call(name, arguments)}
            except CallError as error:
                return {error.outcome: str(error)}

        @server.tool()
        async def forever() -> str:
            return await context.call(f"{context.name}_forever")

        @server.tool()
        async def detach(name: str) -> None:
            self.tasks.append(asyncio.create_task(context.call(name)))
            await self.entered.get()

        @server.tool()
        async def later() -> None:
            async def afterwards():
                await self.release.wait()
                return await context.call("b_who")

            self.tasks.append(asyncio.create_task(afterwards()))

        @server.tool()
        async def many(name: str, count: int) -> list[object]:
            answers = await asyncio.gather(
                *(context.call(name) for _ in range(count)), return_exceptions=True
            )
            return [str(it) for it in answers]

        @server.tool()
        def threaded(own_loop: bool) -> str:
            if own_loop:
                return asyncio.run(context.call("b_who"))
            return anyio.from_thread.run(context.call, "b_who")

        @server.tool()
        async def odd(kind: str) -> str:
            text = {"date": date(2026, 1, 2), "nan": float("nan"), "object": object()}[kind]
            return await context.call("b_echo", {"text": text})

        @server.tool(structured_output=False, annotations=types.ToolAnnotations(read_only_hint=True))
        async def who() -> str:
            tester = impersonator()
            return f"{current_agent()} for {tester.agent}" if tester else current_agent().name

        @server.tool(structured_output=False)
        async def echo(text: str, times: int = 1) -> str:
            return text * times

        @server.tool()
        async def wait() -> None:
            self.entered.put_nowait(context.name)
            try:
                await self.release.wait()
            except asyncio.CancelledError:
                self.cancelled.set()
                raise

        @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
        async def size(times: int) -> int:
            return len(await context.call("b_echo", {"text": "x", "times": times}))

        @server.tool()
        async def forbids() -> bool:
            return self.contexts["a"].forbids("call")

        @server.tool()
        async def ask(ctx: Context) -> types.InputRequiredResult:
            return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})

        return server


@pytest.fixture
def relay():
    return Relay()


@pytest.fixture
def gateway_of(configure, relay):
    @asynccontextmanager
    async def running(config=BOT, a="", b="", only=None, **plugins):
        tables = {"a": a, "b": b, "c": ""}
        mounts = "".join(f'\n[mounts.{name}]\nplugin = "relay"\n{more}' for name, more in tables.items())
        configure(f"plugins = {json.dumps(list(plugins))}\n{config}{mounts}")
        settings = load_settings()
        given = Plugins({"relay": relay, **plugins})
        async with Gateway(settings, Secrets(settings.secrets()), plugins=given) as gateway:
            await gateway.start(only)
            async with Client(in_memory_server(gateway, "bot")) as gateway.client:
                with anyio.fail_after(20):
                    yield gateway

    return running


async def via(gateway, name, arguments=None, mount="a", **more):
    result = await gateway.client.call_tool(f"{mount}_call", {"name": name, "arguments": arguments, **more})
    assert not result.is_error, result
    return result.structured_content


async def text_of(gateway, tool, **arguments):
    return (await gateway.client.call_tool(tool, arguments)).content[0].text


async def test_it_gives_the_structured_content_else_the_text_and_is_audited(gateway_of, in_store):
    async with gateway_of() as gateway:
        assert await via(gateway, "b_call", {"name": "c_who"}) == {"got": {"got": "bot"}}
    rows = in_store("select name, agent, outcome, detail from regleta_audit order by name")
    assert rows == [
        ("a_call", "bot", "ok", None),
        ("b_call", "bot", "ok", "Through a_call."),
        ("c_who", "bot", "ok", "Through a_call. Through b_call."),
    ]
    [(credential, client)] = in_store("select distinct credential, client from regleta_audit")
    assert (credential, bool(client)) == ("local", True)


async def test_the_callers_rules_hold_and_the_outer_calls_do_not_carry_over(gateway_of):
    config = """
        approval_wait = 0
        [agents.bot]
        allow = ["a", "b"]
        approve = ["b_wait"]
        rate = "12/hour"
        arguments = { b_echo = { text = ["fine"] }, a_call = { name = ["b_*", "c_*"] } }
    """
    async with gateway_of(config) as gateway:
        assert await via(gateway, "b_echo", {"text": "fine"}) == {"got": "fine"}
        assert "must be given" in (await via(gateway, "b_echo", {"text": "other"}))["denied"]
        assert "needs an admin's approval" in (await via(gateway, "b_wait"))["pending"]
        assert "Unknown tool 'c_who'" in (await via(gateway, "c_who"))["error"]
        assert await via(gateway, "b_forbids") == {"got": {"result": True}}
        answers = (await gateway.client.call_tool("a_many", {"name": "b_who", "count": 9})).structured_content
        assert 0 < answers["result"].count("bot") < 9


async def test_a_tool_that_only_reads_cannot_write_for_a_read_only_caller(gateway_of):
    async with gateway_of('agents.bot = { allow = ["*"], read_only = true }') as gateway:
        assert "Unknown tool 'b_echo'" in await text_of(gateway, "a_size", times=1)


async def test_the_inner_mounts_redaction_holds_but_not_its_max_result(gateway_of):
    async with gateway_of(b='redact = ["emails"]\nmax_result = "2KB"') as gateway:
        assert await via(gateway, "b_echo", {"text": "ana@example.com"}) == {"got": "[redacted: emails]"}
        assert await text_of(gateway, "a_size", times=50_000) == "50000"
        assert len(await text_of(gateway, "b_echo", text="x", times=50_000)) < 2048


async def test_what_cannot_be_done_is_an_error_that_says_why(gateway_of, monkeypatch):
    monkeypatch.setattr(inner, "MAX_AT_ONCE", 2)
    async with gateway_of() as gateway:
        assert "nested over 8 deep" in await text_of(gateway, "a_forever")
        assert "needs a client" in (await via(gateway, "b_ask"))["error"]
        assert "Wrong arguments" in (await via(gateway, "b_echo"))["error"]
        assert await text_of(gateway, "a_odd", kind="date") == "2026-01-02"
        for kind in ("nan", "object"):
            assert "not JSON" in await text_of(gateway, "a_odd", kind=kind)
        assert await text_of(gateway, "a_threaded", own_loop=False) == "bot"
        assert "event loop" in await text_of(gateway, "a_threaded", own_loop=True)
        answers = (await gateway.client.call_tool("a_many", {"name": "b_who", "count": 3})).structured_content
        assert ["in batches" in it for it in answers["result"]] == [False, False, True]


async def test_full_mounts_that_call_themselves_or_each_other_do_not_deadlock(gateway_of, relay):
    async with gateway_of(a="max_concurrency = 1", b="max_concurrency = 1") as gateway:
        assert await via(gateway, "a_call", {"name": "a_who"}) == {"got": {"got": "bot"}}
        crossing = asyncio.gather(
            via(gateway, "b_who", mount="a", meet=True), via(gateway, "a_who", mount="b", meet=True)
        )
        assert {await relay.entered.get(), await relay.entered.get()} == {"a", "b"}
        relay.release.set()
        assert await crossing == [{"got": "bot"}] * 2
        assert [(it.slots.free, it.slots.holders_await) for it in map(gateway.mounts.get, "ab")] == [
            (1, {})
        ] * 2


@pytest.mark.parametrize("mount", ["a", "b"])
async def test_inner_calls_take_turns_at_a_full_mount(gateway_of, relay, mount):
    async with gateway_of(a="max_concurrency = 1", b="max_concurrency = 1") as gateway:
        calls = asyncio.create_task(gateway.client.call_tool("a_many", {"name": f"{mount}_wait", "count": 4}))
        await relay.entered.get()
        await asyncio.sleep(0.02)
        assert relay.entered.empty()
        relay.release.set()
        await calls
        assert relay.entered.qsize() == 3


@pytest.mark.parametrize("end", ["timeout", "cancel", "return"])
async def test_it_ends_with_the_outer_call(gateway_of, relay, in_store, end):
    async with gateway_of(a="timeout = 0.2" if end == "timeout" else "") as gateway:
        tool = "a_detach" if end == "return" else "a_call"
        outer = asyncio.create_task(gateway.client.call_tool(tool, {"name": "b_wait"}))
        if end == "cancel":
            await relay.entered.get()
            outer.cancel()
        await relay.cancelled.wait()
        await asyncio.wait([outer])
        if end == "return":
            with pytest.raises(CallError, match="the call that made it ended"):
                await relay.tasks[0]
    assert in_store("select outcome from regleta_audit where name = 'b_wait'") == [("cancelled",)]


async def test_it_is_refused_outside_a_call(gateway_of, relay):
    async with gateway_of() as gateway:
        await gateway.client.call_tool("a_later")
        relay.release.set()
        for outside in (relay.tasks[0], relay.contexts["a"].call("b_who")):
            with pytest.raises(CallError, match="no caller here"):
                await outside


async def test_an_admins_test_call_stays_one(gateway_of, in_store):
    async with gateway_of() as gateway:
        admin, bot = gateway.administration(), gateway.agents.named("bot")
        trial = await gateway.operations.try_as(admin, bot, "tools/call", "a_call", {"name": "b_who"})
    assert trial.result["structuredContent"] == {"got": "bot for admin"}
    assert in_store("select detail from regleta_audit where name = 'b_who'") == [
        ("A trial by admin. Through a_call.",)
    ]


async def test_a_middleware_is_left_out_of_its_own_calls_alone(gateway_of):
    seen = []

    def regleta_middleware(context):
        async def step(call, next):
            seen.append((context.name, call.name))
            if call.name != "c_who":
                assert await context.call("b_who" if context.name == "first" else "c_who") == "bot"
            return await next(call)

        return step

    first, second = (SimpleNamespace(regleta_middleware=regleta_middleware) for _ in range(2))
    async with gateway_of(first=first, second=second) as gateway:
        assert await text_of(gateway, "a_who") == "bot"
    assert seen == [("first", "a_who"), ("second", "b_who"), ("second", "a_who"), ("first", "c_who")]


async def test_a_middlewares_shared_worker_does_not_mix_up_callers(gateway_of, relay):
    jobs, asked = asyncio.Queue(), []

    async def work():
        while job := await jobs.get():
            job[0].set_result(asyncio.create_task(job[1](job[2])))

    async def queued(call, next):
        if call.name == "c_who":
            return await next(call)
        if not relay.tasks:
            relay.tasks.append(asyncio.create_task(work()))
        jobs.put_nowait((started := asyncio.Future(), next, call))
        return await (await started)

    def asking(context):
        async def step(call, next):
            asked.append(await context.call("c_who"))
            return await next(call)

        return step

    first, second = (
        SimpleNamespace(regleta_middleware=lambda: queued),
        SimpleNamespace(regleta_middleware=asking),
    )
    async with gateway_of(BOT + BOT.replace("bot", "eve"), first=first, second=second) as gateway:
        waiting = asyncio.create_task(gateway.client.call_tool("a_wait"))
        await relay.entered.get()
        async with Client(in_memory_server(gateway, "eve")) as eve:
            await eve.call_tool("a_who")
        relay.release.set()
        jobs.put_nowait(None)
        await waiting
    assert asked == ["bot", "eve"]


async def test_accounts_and_limits_hold_through_a_middlewares_own_task(gateway_of):
    async def step(call, next):
        return await asyncio.create_task(next(call), context=contextvars.Context())

    own = 'account = "token"\nprotocol = "legacy"\nenv.TOKEN = "{token}"'
    crm = stdio_mount("crm", "-S", PROJECT / "tests/support/personal.py", more=own)
    async with gateway_of(BOT + crm, apart=SimpleNamespace(regleta_middleware=lambda: step)) as gateway:
        admin, bot = gateway.administration(), gateway.agents.named("bot")
        await gateway.features.credentials.store_token(bot, "crm", "staff-botname-0123456789")
        assert json.loads((await via(gateway, "crm_whoami"))["got"])["name"] == "botname"
        trial = await gateway.operations.try_as(admin, bot, "tools/call", "a_call", {"name": "crm_whoami"})
        assert "got" not in trial.result["structuredContent"]
        assert "nested over 8 deep" in await text_of(gateway, "a_forever")


async def test_a_command_starts_just_the_mounts_that_are_called(gateway_of):
    async with gateway_of(BOT + unruly("far"), only=["a"]) as gateway:
        assert await via(gateway, "b_who") == {"got": "bot"}
        assert [gateway.mounts[it].state for it in ("c", "far")] == ["starting", "starting"]
        assert "Several mounts" in (await via(gateway, "who"))["error"]
        assert (await via(gateway, "far_pid"))["got"]["v"] > 0


async def test_a_route_calls_as_its_caller_in_the_testing_fixture(serve_plugin, relay):
    def regleta_routes(context):
        router = APIRouter()

        @router.get("/{tool}")
        async def get(tool: str) -> str:
            return await context.call(tool)

        return router

    plugin = SimpleNamespace(regleta_routes=regleta_routes)
    async with serve_plugin(plugin, name="web", agent="bot", beside={"b": relay}, deny=["b_wait"]) as client:
        assert (await client.http.get("/plugins/web/b_who")).json() == "bot"
        refused = await client.http.get("/plugins/web/b_wait")
        assert (refused.status_code, "Unknown tool" in refused.text) == (422, True)
