"""Discovery, the hooks, and failures that stay in their mount."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.clients import error_of, text_of, tool_names
from tests.support.processes import REGLETA, eventually

SERVER = """
from mcp.server.mcpserver import MCPServer
from regleta import hookimpl
server = MCPServer("s", log_level=None)
@server.tool()
def ping() -> str: return "pong"
"""
WITH_LIFESPAN = """
import asyncio, pathlib
from contextlib import asynccontextmanager
from mcp.server.mcpserver import Context, MCPServer
@asynccontextmanager
async def lifespan(_):
{body}
def regleta_server():
    server = MCPServer("s", lifespan=lifespan, log_level=None)
    @server.tool()
    async def state(ctx: Context) -> str: return ctx.request_context.lifespan_context
    return server
"""
WITH_SETTINGS = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel
class Settings(BaseModel):
    folder: Path
    size: int = 1
    token: str = ""
def regleta_settings(): return Settings
def regleta_server(context):
    if context.settings.token:
        raise OSError(f"refused {context.settings.token} at db://user:hunter2@host")
    server = MCPServer("s", log_level=None)
    @server.tool()
    def describe() -> list[str]:
        folders = map(str, (context.settings.folder, context.data_dir))
        return [context.name, *folders, *map(":".join, context.mounts())]
    return server
"""


async def test_by_default_every_plugin_that_needs_no_setting_is_mounted(connect, install):
    install("my_extra", SERVER, attribute="server")
    install("picky", WITH_SETTINGS)
    async with connect('[mounts.hello]\nplugin = "template"') as client:
        mounts = {name.partition("_")[0] for name in await tool_names(client)}
        assert text_of(await client.call_tool("my-extra_ping")) == "pong"
    assert mounts == {"docs", "my-extra", "personnel", "sql", "hello"}


def test_each_kind_of_failure_stays_in_its_mount_and_says_why(serve, install):
    failures = {
        "import": ("import not_installed_anywhere", "No module named 'not_installed_anywhere'"),
        "exit": ("raise SystemExit(3)", "SystemExit: 3"),
        "empty": ("x = 1", "neither an MCPServer nor a module of hooks"),
        "typo": ("def regleta_sever(): ...", "unknown hook 'regleta_sever'. Did you mean 'regleta_server'?"),
        "signature": ("def regleta_server(ctx): ...", "unknown argument 'ctx'. It may take 'context'."),
        "step": ("def regleta_middleware(): return [3]", "regleta_middleware returned int, not an async"),
        "health": ("def regleta_health(): return False", "regleta_health returned bool, not an async"),
        "routes": ("def regleta_routes(): return []", "regleta_routes returned list, not an APIRouter"),
        "factory": ("def regleta_server(): raise ValueError('no luck')", "ValueError: no luck"),
        "quits": ("def regleta_server(): raise SystemExit('bye')", "SystemExit: bye"),
        "wrong": ("def regleta_server(): return 3", "returned int, not an MCPServer"),
        "lifespan": (
            WITH_LIFESPAN.format(body="    raise OSError('no disk')\n    yield"),
            "OSError: no disk",
        ),
        "twice": (SERVER, "another and regleta-twice both provide a plugin named 'twice'"),
        "unset": (WITH_SETTINGS, "Wrong settings: folder is required."),
    }
    for name, (source, _) in failures.items():
        install(name, source)
    install("twice", SERVER, distribution="another")
    served = serve(
        f"""plugins = {[*failures, "template", "tempalte"]}
        mounts.step = {{ plugin = "step", required = false }}
        mounts.misspelt = {{ plugin = "unset", settings = {{ folder = ".", sise = 2 }} }}
        mounts.needless = {{ plugin = "template", settings = {{ a = 1 }} }}
        mounts.secret = {{ plugin = "unset", settings = {{ folder = ".", token = "s3cr3t" }} }}
        mounts.off = {{ plugin = "import", enabled = false }}"""
    )
    reasons = {name: reason for name, (_, reason) in failures.items()} | {
        "tempalte": "No plugin named 'tempalte' is installed. Did you mean 'template'?",
        "misspelt": "Unknown key 'sise'. Did you mean 'size'?",
        "needless": "takes none",
        "secret": "refused *** at db://user:***@host",
    }
    mounts = served.mounts()
    for name, reason in reasons.items():
        assert mounts[name]["state"] == "failed"
        assert reason in mounts[name]["error"]
    assert (mounts["template"]["state"], mounts["off"]["state"]) == ("ready", "disabled")
    assert served.call("health_check")["result"]["content"][0]["text"].startswith("Status: degraded")
    assert served.get("/ready").json()["status"] == "degraded"
    assert "'import' is not ready" in served.call("import_anything")["error"]["message"]
    assert not any(word in served.output for word in ("Traceback", "s3cr3t", "hunter2"))


def test_a_plugin_that_hangs_while_starting_holds_up_nobody(serve, install):
    install("asleep", WITH_LIFESPAN.format(body="    await asyncio.sleep(600)\n    yield"))
    install("stuck", "import time\ndef regleta_server(): time.sleep(600)")
    served = serve('plugins = ["stuck", "asleep", "template"]')
    eventually(lambda: served.mounts()["template"]["state"] == "ready")
    assert [mount["state"] for mount in served.mounts().values()] == ["starting", "starting", "ready"]
    assert served.call("health_check")["result"]["content"][0]["text"].startswith("Status: healthy")
    served.process.terminate()
    assert served.process.wait(15) == 0


UNCLOSED = """
import typer
from mcp.server.mcpserver import MCPServer

log = open("log", "w")
log.write("kept")

def regleta_server():
    return MCPServer("untidy", log_level=None)

def regleta_commands(context_for):
    commands = typer.Typer()
    commands.command("look")(lambda: print(context_for().name))
    return commands
"""


@pytest.mark.parametrize("command", ["serve --stdio", "check", "untidy look"])
def test_a_file_that_a_plugin_leaves_open_is_written_at_the_exit(install, configure, command):
    install("untidy", UNCLOSED)
    configure('plugins = ["untidy"]')
    subprocess.run([*REGLETA, *command.split()], input=b"", check=True, timeout=60)
    assert Path("log").read_text() == "kept"


async def test_a_lifespan_runs_once_around_all_calls(connect, install):
    body = "    log = open('log', 'a', buffering=1)\n    log.write('start\\n')\n    yield 'shared'\n"
    install("kept", WITH_LIFESPAN.format(body=body + "    await asyncio.sleep(0)\n    log.write('stop\\n')"))
    async with connect('plugins = ["kept"]') as client:
        assert [text_of(await client.call_tool("state")) for _ in range(2)] == ["shared", "shared"]
    assert Path("log").read_text() == "start\nstop\n"


def test_a_background_task_that_crashes_fails_only_its_mount(serve, install):
    body = """
    import anyio
    async def crash():
        while not pathlib.Path("now").exists(): await asyncio.sleep(0.02)
        raise OSError("lost the line")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(crash)
        yield"""
    install("fragile", WITH_LIFESPAN.format(body=body))
    served = serve('plugins = ["fragile", "template"]')
    Path("now").touch()
    assert eventually(lambda: served.mounts()["fragile"]["error"]) == "OSError: lost the line"
    assert "result" in served.call("greet", {"name": "Ana"})


async def test_a_tool_that_exits_does_not_take_the_gateway_with_it(connect, install):
    install("rude", SERVER + "@server.tool()\nasync def leave(): raise SystemExit", attribute="server")
    async with connect('plugins = ["rude"]') as client:
        assert (await client.call_tool("leave")).is_error
        assert text_of(await client.call_tool("ping")) == "pong"


async def test_the_context_has_the_mounts_name_settings_folder_and_neighbours(connect, install, tmp_path):
    install("picky", WITH_SETTINGS)
    config = 'plugins = ["template"]\n[mounts.mine]\nplugin = "picky"\nsettings = { folder = "pages" }'
    async with connect(config) as client:
        assert (await client.call_tool("describe")).structured_content["result"] == [
            "mine",
            str(tmp_path / "pages"),
            str(tmp_path / ".regleta/mounts/mine"),
            "template:ready",
            "mine:ready",
        ]


MIDDLEWARE = """
import time
from dataclasses import replace
from regleta import RegletaError
def regleta_middleware(context):
    time.sleep({delay})
    async def step(call, next):
        with open("seen", "a") as seen:
            print(context.name, call.agent.name, call.method, call.mount, call.name, file=seen)
        if call.arguments.get("name") == "Nobody":
            raise RegletaError("Not that name.")
        if "name" in call.arguments:
            call = replace(call, arguments={{"name": call.arguments["name"] + "+" + context.name}})
        return await next(call)
    return [step]
"""


async def test_middleware_runs_after_policy_in_mount_order_around_every_mount(connect, install):
    install("tag", MIDDLEWARE.format(delay=0))
    config = """plugins = ["template"]
        mounts = { first.plugin = "tag", second.plugin = "tag" }
        agents.bot = { allow = ["template"], deny = ["template_sumar"] }"""
    async with connect(config, "bot") as client:
        await error_of(client.call_tool("sumar", {"a": 1, "b": 2}))
        assert text_of(await client.call_tool("greet", {"name": "Ana"})).startswith(
            "Hello, Ana+first+second!"
        )
        await client.read_resource("info://app")
        refused = await client.call_tool("greet", {"name": "Nobody"})
    assert (refused.is_error, text_of(refused)) == (True, "Not that name.")
    assert Path("seen").read_text().splitlines()[:3] == [
        "first bot tools/call template template_greet",
        "second bot tools/call template template_greet",
        "first bot resources/read template info://template/app",
    ]


def test_no_call_slips_past_middleware_that_is_still_starting(serve, install):
    install("tag", MIDDLEWARE.format(delay=4))
    served = serve('plugins = ["template", "tag"]')
    assert "Hello, Ana+tag!" in json.dumps(served.call("greet", {"name": "Ana"}))


def test_a_health_check_shows_in_the_state_and_can_recover(serve, install):
    check = """
import os
import regleta.mounts.plugin
regleta.mounts.plugin.HEALTH_INTERVAL = 0.1
def regleta_server(): return server
def regleta_health():
    async def check():
        if not os.path.exists("fixed"): raise OSError("no backend")
    return check"""
    install("sickly", SERVER + check)
    served = serve('plugins = ["sickly"]')
    assert served.mounts()["sickly"]["error"] == "Its health check failed: OSError: no backend"
    assert served.get("/ready").status_code == 503
    Path("fixed").touch()
    eventually(lambda: served.mounts()["sickly"]["state"] == "ready")
    assert served.get("/ready").status_code == 200


def test_routes_are_served_to_the_agents_that_are_allowed_the_mount(serve, install):
    install(
        "web",
        """
        from fastapi import APIRouter
        from regleta import RegletaError, current_agent
        def regleta_routes(context):
            router = APIRouter()
            @router.get("/items/{number}")
            def item(number: int): return [context.name, current_agent().name, number]
            @router.post("/items")
            async def add(item: dict): raise RegletaError(f"No room for {item['name']}.")
            return router
        """,
    )
    served = serve(
        'plugins = ["web"]\nagents.yes = { key = "key-1", allow = ["web"] }\nagents.no = { key = "key-2" }'
    )
    assert served.get("/plugins/web/items/7", "key-1").json() == ["web", "yes", 7]
    assert served.get("/plugins/web/items/x", "key-1").status_code == 422
    full = served.http.post(
        f"{served.base}/plugins/web/items", json={"name": "tea"}, headers={"Authorization": "Bearer key-1"}
    )
    assert full.json() == {"error": {"code": 422, "message": "No room for tea."}}
    assert served.get("/plugins/web/items/7").status_code == 401
    hidden, absent = (served.get(f"/plugins/{name}/items/7", "key-2") for name in ("web", "none"))
    assert (hidden.status_code, hidden.text) == (404, absent.text)


@pytest.mark.parametrize("tool", ["wait", "block"])
async def test_a_call_past_its_mounts_timeout_is_a_tool_error(connect, probe, tool):
    async with connect('plugins = []\n[mounts.p]\nplugin = "probe"\ntimeout = 0.05') as client:
        result = await client.call_tool(tool, {"seconds": 2})
    assert result.is_error
    assert text_of(result).startswith(f"p_{tool} timed out: it did not answer within 0.05 s.")


async def test_a_cancellation_that_leaks_from_a_lifespan_fails_the_mount(connect, install):
    install("leaky", WITH_LIFESPAN.format(body="    raise asyncio.CancelledError\n    yield"))
    async with connect('plugins = ["leaky"]') as client:
        assert "its state is failed" in (await error_of(client.call_tool("leaky_state"))).message


def test_half_a_surrogate_pair_costs_one_character(serve, install):
    tool = "@server.tool(description='caf\\udce9')\ndef latin() -> str: return 'a\\udcf1b'"
    install("latin", SERVER + tool, attribute="server")
    served = serve('plugins = ["latin"]')
    assert served.post("tools/list").json()["result"]["tools"][1]["description"] == "caf\ufffd"
    assert served.call("latin")["result"]["structuredContent"] == {"result": "a\ufffdb"}


async def test_an_argument_that_a_tool_does_not_declare_is_refused_by_name(connect, probe):
    async with connect(probe) as client:
        assert text_of(await client.call_tool("echo", {"vlaue": 1})).endswith("Did you mean 'value'?")
        refused = await client.call_tool("echo", {"value": 1, "dry_run": True, "on": None})
    assert refused.is_error
    assert text_of(refused).endswith("There is no 'dry_run', 'on'. The tool takes value.")


@pytest.mark.parametrize(
    ("schema", "is_refused"),
    [
        ({"properties": {}}, True),
        ({"properties": {}, "additionalProperties": False}, True),
        ({"properties": {}, "additionalProperties": True}, False),
        ({"properties": {}, "additionalProperties": {}}, False),
        ({"properties": {}, "patternProperties": {"^x-": {}}}, False),
        ({"properties": {}, "patternProperties": {"^y-": {}}}, True),
        ({"properties": {}, "anyOf": [{"properties": {"x-more": {}}}]}, False),
        ({}, False),
    ],
)
async def test_a_schema_may_invite_more_arguments(connect, install, schema, is_refused):
    declared = f"server._tool_manager.get_tool('ping').parameters = {schema | {'type': 'object'}}"
    install("open", SERVER + declared, attribute="server")
    async with connect('plugins = ["open"]') as client:
        assert (await client.call_tool("ping", {"x-more": 1})).is_error is is_refused


async def test_a_middlewares_failure_shows_no_secret_and_does_not_blame_the_caller(connect, install):
    install(
        "guard",
        """
        from pydantic import BaseModel
        from regleta import RegletaError
        class Settings(BaseModel):
            token: str
        def regleta_settings(): return Settings
        def regleta_middleware(context):
            async def step(call, next):
                if call.method == "resources/read":
                    Settings(token=1)
                raise RegletaError(f"refused {context.settings.token}")
            return step
        """,
    )
    config = 'plugins = ["template"]\nmounts.guard = { plugin = "guard", settings.token = "s3cr3t" }'
    async with connect(config) as client:
        assert text_of(await client.call_tool("health_check")) == "refused ***"
        assert (await error_of(client.read_resource("info://app"))).message == "Internal server error"


async def test_a_servers_own_middleware_still_wraps_its_tools(connect, install):
    middleware = """
async def mark(ctx, call_next):
    return await call_next(ctx) | {"_meta": {"example.com/seen": ctx.params.get("name")}}
server.middleware.append(mark)"""
    install("marked", SERVER + middleware, attribute="server")
    async with connect('plugins = ["marked"]') as client:
        assert (await client.call_tool("marked_ping")).meta["example.com/seen"] == "ping"


async def test_the_context_has_the_environment_over_dotenv(connect, install, monkeypatch):
    hook = """
def regleta_server(context):
    server.add_tool(lambda: context.variables["ONE"] + context.variables["TWO"], name="both")
    return server"""
    install("curious", SERVER + hook)
    Path(".env").write_text("ONE=file\nTWO=file")
    monkeypatch.setenv("TWO", "-environment")
    async with connect('plugins = ["curious"]') as client:
        assert text_of(await client.call_tool("both")) == "file-environment"
