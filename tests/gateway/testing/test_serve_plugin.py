import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace

import pytest
from fastapi import APIRouter
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

import regleta_template.plugin
from regleta import RegletaError, current_agent
from tests.support.clients import error_of, text_of, tool_names

# The backends are those that anyio gives where Trio is installed.
BARE_PROJECT = """
import sys, pytest

@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
class TestBackends:
    def test_served(self, serve_plugin, anyio_backend):
        assert anyio_backend == "asyncio"

    def test_other(self, anyio_backend):
        assert not LOADED

LOADED = {"mcp", "pydantic", "regleta.app.gateway"} & sys.modules.keys()
"""


class Settings(BaseModel):
    greeting: str = "Hello"


def notes_server(context=None):
    server = MCPServer("My Notes", log_level=None)

    @server.tool()
    def whoami() -> str:
        return f"{current_agent()} {sorted(current_agent().scopes)}"

    @server.tool()
    def greet(name: str) -> str:
        return f"{context.settings.greeting if context else 'Hi'}, {name}"

    return server


def notes_module(**hooks):
    module = ModuleType("regleta_notes.plugin")
    vars(module).update(
        regleta_settings=lambda: Settings, regleta_server=lambda context: notes_server(context)
    )
    vars(module).update(hooks)
    return module


@pytest.mark.parametrize(
    ("plugin", "options", "tool"),
    [
        ("template", {}, "template_greet"),
        ("template", {"name": "demo"}, "demo_greet"),
        (regleta_template.plugin, {}, "template_greet"),
        (notes_module(), {}, "notes_greet"),
        (notes_module(), {"name": "sql", "client_options": {"mode": "legacy"}}, "sql_greet"),
        (notes_server(), {}, "my-notes_greet"),
    ],
)
async def test_a_plugin_is_served_alone_under_public_names(serve_plugin, plugin, options, tool):
    async with serve_plugin(plugin, **options) as client:
        assert {name.partition("_")[0] for name in await tool_names(client)} == {tool.partition("_")[0]}
        assert "Ana" in text_of(await client.call_tool(tool, {"name": "Ana"}))
        assert (client.protocol_version == "2026-07-28") == ("client_options" not in options)


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ({}, "anonymous []"),
        ({"agent": "analyst", "scopes": ["notes:read"]}, "analyst ['notes:read']"),
        ({"agent": "admin"}, "admin ['*']"),
    ],
)
async def test_tools_and_routes_are_called_as_the_agent(serve_plugin, options, answer):
    router = APIRouter()
    router.get("/caller")(lambda: current_agent().name)
    async with serve_plugin(notes_module(regleta_routes=lambda: router), **options) as client:
        assert text_of(await client.call_tool("notes_whoami")) == answer
        assert (await client.http.get("/plugins/notes/caller")).json() == answer.split()[0]


async def test_the_agents_rules_apply(serve_plugin):
    async with serve_plugin(notes_module(), agent="bot", deny=["*_whoami"], rate="1/day") as client:
        assert await tool_names(client) == ["notes_greet"]
        await error_of(client.call_tool("notes_whoami"))
        answers = [await client.call_tool("notes_greet", {"name": "Ana"}) for _ in range(2)]
        assert answers[-1].is_error
    async with serve_plugin(notes_module(), allow=[]) as client:
        assert await tool_names(client) == []


async def test_the_developers_config_is_not_read(serve_plugin, configure, monkeypatch, tmp_path, data_home):
    configure("not TOML")
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    monkeypatch.setenv("REGLETA_MAX_NAME_LENGTH", "wrong")
    monkeypatch.setenv("NOTES_URL", "set by the test")
    seen = []
    async with serve_plugin(notes_module(regleta_health=lambda context: seen.append(context))):
        assert not {"FROM_DOTENV", "REGLETA_MAX_NAME_LENGTH"} & seen[0].variables.keys()
        assert seen[0].variables["NOTES_URL"] == "set by the test"
        assert seen[0].data_dir == serve_plugin.data_dir / "mounts" / "notes"
    assert {path.name for path in (*tmp_path.iterdir(), *data_home.iterdir())} == {"regleta.toml", ".env"}


@asynccontextmanager
async def refusing(server):
    raise ConnectionError("no database")
    yield


@pytest.mark.parametrize(
    ("plugin", "options", "cause"),
    [
        ("templat", {}, "Did you mean 'template'"),
        (notes_module(regleta_helth=lambda: None), {}, "unknown hook 'regleta_helth'"),
        (notes_module(), {"settings": {"greting": "Hi"}}, "Did you mean 'greeting'"),
        (notes_module(), {"scope": ["a"]}, "Did you mean 'scopes'"),
        (notes_module(), {"name": "My_Notes"}, "lower-case letters"),
        (notes_module(), {"beside": {"notes": "template"}}, "another name"),
        (notes_module(), {"beside": {"other": "absent"}}, "The mount 'other' failed"),
        (MCPServer("db", lifespan=refusing, log_level=None), {}, "ConnectionError: no database"),
    ],
)
async def test_what_cannot_be_served_raises_with_the_reason(serve_plugin, plugin, options, cause):
    with pytest.raises(RegletaError, match=cause):
        async with serve_plugin(plugin, **options):
            pass


async def test_a_failed_assertion_comes_out_unwrapped_once_the_plugin_has_stopped(serve_plugin):
    stopped = []

    @asynccontextmanager
    async def lifespan(server):
        yield
        stopped.append(True)

    with pytest.raises(AssertionError, match="mine"):
        async with serve_plugin(MCPServer("a", lifespan=lifespan), client_options={"mode": "legacy"}):
            raise AssertionError("mine")
    assert stopped


async def test_a_middleware_acts_on_the_mounts_beside_it(serve_plugin):
    async def shout(call, next):
        return await next(replace(call, arguments={"name": call.arguments["name"].upper()}))

    plugin = SimpleNamespace(regleta_middleware=lambda: shout)
    async with serve_plugin(plugin, beside={"notes": notes_module()}) as client:
        assert text_of(await client.call_tool("notes_greet", {"name": "Ana"})) == "Hello, ANA"


async def test_the_health_check_runs_on_demand(serve_plugin):
    backend = SimpleNamespace(up=True)

    async def check():
        return backend.up

    async with serve_plugin(notes_module(regleta_health=lambda: check)) as client:
        assert await client.health_problem() is None
        backend.up = False
        assert await client.health_problem() == "Its health check returned False."


def test_pytest_loads_the_fixture_without_the_gateway_and_keeps_it_off_trio(tmp_path, monkeypatch):
    assert find_spec("regleta.app.gateway")  # Or looking for it by name would pass after a move.
    # Only the entry point named regleta is loaded, as the other plugins here take seconds.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p regleta")
    (tmp_path / "test_bare.py").write_text(BARE_PROJECT)
    done = subprocess.run([sys.executable, "-m", "pytest", "-v"], capture_output=True, text=True, timeout=120)
    assert "3 passed" in done.stdout, done.stdout
    assert "test_served[trio]" not in done.stdout
