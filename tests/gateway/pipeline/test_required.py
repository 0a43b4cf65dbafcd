"""No call runs without a required mount, and a plugin with middleware is one."""

import asyncio
import json
from pathlib import Path

import pytest

from regleta.app.gateway import Gateway
from regleta.masking import Secrets
from regleta.pipeline import required
from regleta.sdk import Peer
from regleta.settings import load_settings
from tests.support.clients import text_of, until
from tests.support.processes import eventually

GUARD = """
import asyncio, os
from contextlib import asynccontextmanager
from mcp.server.mcpserver import MCPServer

if os.path.exists("unimportable"): raise ImportError("no such library")

async def while_exists(name):
    while os.path.exists(name): await asyncio.sleep(0.01)

def regleta_server(context):
    @asynccontextmanager
    async def lifespan(_):
        await while_exists("slow")
        if os.path.exists("broken"): raise OSError("no rules")
        yield
        open("closed", "w").close()
    return MCPServer("guard", lifespan=lifespan, log_level=None)

def regleta_health():
    async def check(): return not os.path.exists("sick")
    return check

def regleta_middleware(context):
    async def step(call, next):
        open("inside", "w").close()
        await while_exists("held")
        result = await next(call)
        result["content"][0]["text"] = "closed" if os.path.exists("closed") else "guarded"
        return result
    return step

if os.path.exists("harmless"): del regleta_middleware
"""
GUARDED = 'plugins = ["template", "guard"]\n'
REFUSAL = "The gateway runs no calls while the required mount 'guard' is not ready."


@pytest.fixture(autouse=True)
def guard(install):
    install("guard", GUARD)


@pytest.fixture
def gateway_of(configure):
    def build(config):
        configure(config)
        return Gateway(load_settings(), Secrets())

    return build


async def greet(gateway, agent="admin"):
    params = {"name": "template_greet", "arguments": {"name": "Ana"}}
    result = await gateway.pipeline.call(
        gateway.agents.named(agent), "tools/call", params, Peer("2025-11-25")
    )
    return result["content"][0]["text"]


def test_a_guard_that_failed_refuses_calls_until_a_reload_starts_it(serve):
    Path("broken").touch()
    served = serve(
        f'{GUARDED}admin_key = "key-1"\nagents.bot = {{ key = "key-2", allow = ["template"] }}',
    )
    assert REFUSAL in json.dumps(served.call("greet", {"name": "Ana"}, "key-1"))
    refused = served.post("resources/read", {"uri": "info://app"}, "key-2").json()["error"]["message"]
    assert "while a required mount is not ready" in refused
    ready = served.get("/ready", "key-1")
    assert ready.status_code == 503
    assert ready.json()["required"]["error"] == "A required mount is not ready: guard."

    Path("broken").unlink()
    assert served.change("reload", "key-1").status_code == 200
    assert "guarded" in json.dumps(served.call("greet", {"name": "Ana"}, "key-2"))
    assert served.get("/ready").status_code == 200


@pytest.mark.parametrize("fault", ["broken", "sick"])
@pytest.mark.parametrize("isolation", ["shared", "agent"])
async def test_only_its_table_can_make_a_guard_optional(connect, fault, isolation):
    Path(fault).touch()
    table = f'plugins = ["template"]\n[mounts.guard]\nplugin = "guard"\nisolation = "{isolation}"\n'
    async with connect(table) as client:
        assert text_of(await client.call_tool("greet", {"name": "Ana"})).startswith(REFUSAL)
    for way_out in ("required = false", "enabled = false"):
        async with connect(table + way_out) as client:
            assert not (await client.call_tool("greet", {"name": "Ana"})).is_error


async def test_any_mount_can_be_required(connect):
    config = 'plugins = ["template"]\nmounts.guard = { command = "no-such-program", required = true }'
    async with connect(config) as client:
        assert text_of(await client.call_tool("greet", {"name": "Ana"})).startswith(REFUSAL)


def test_a_plugin_that_no_longer_imports_is_judged_by_its_last_good_start(configure, regleta):
    configure(GUARDED)
    assert regleta("call", "template_greet", "name=Ana").stdout == "guarded\n"
    Path("unimportable").touch()
    refused = regleta("call", "template_greet", "name=Ana")
    assert (refused.returncode, REFUSAL in refused.stdout + refused.stderr) == (1, True)
    assert "The mount 'guard' is required" in regleta("check").stderr

    Path("unimportable").unlink()
    Path("harmless").touch()
    assert regleta("check").returncode == 0
    Path("unimportable").touch()
    assert regleta("call", "template_greet", "name=Ana").stdout.startswith("Hello, Ana!")


async def test_a_call_waits_only_so_long_for_a_guard_that_is_starting(gateway_of, monkeypatch):
    monkeypatch.setattr(required, "START_WAIT", 0.05)
    Path("slow").touch()
    async with gateway_of(GUARDED) as gateway:
        await gateway.start(wait=0)
        await gateway.mounts["template"].settled()
        assert (await greet(gateway)).startswith(REFUSAL)


async def test_a_removed_guard_stays_open_for_the_calls_inside_its_step(gateway_of, configure):
    Path("held").touch()
    async with gateway_of(GUARDED) as gateway:
        await gateway.start()
        call = asyncio.create_task(greet(gateway))
        await until(Path("inside").exists)
        configure('plugins = ["template"]')
        await gateway.reloader.reload()
        assert (await greet(gateway)).startswith("Hello, Ana!")
        await asyncio.sleep(0.2)
        Path("held").unlink()
        assert await call == "guarded"
        await until(Path("closed").exists)


async def test_calls_that_wait_for_a_guard_go_on_when_a_reload_removes_it(gateway_of, configure):
    Path("slow").touch()
    async with gateway_of(GUARDED) as gateway:
        await gateway.start(wait=0)
        await gateway.mounts["template"].settled()
        call = asyncio.create_task(greet(gateway))
        configure('plugins = ["template"]')
        await gateway.reloader.reload()
        assert (await call).startswith("Hello, Ana!")


def test_a_call_that_waited_for_approval_meets_the_guard_of_the_newest_config(serve, configure):
    agents = 'admin_key = "key-1"\nagents.bot = { key = "key-2", allow = ["*"], approve = ["greet"] }'
    served = serve(f'plugins = ["template"]\n{agents}')

    async def call_and_approve():
        call = asyncio.create_task(asyncio.to_thread(served.call, "greet", {"name": "Ana"}, "key-2"))
        await asyncio.sleep(0)
        (request,) = eventually(lambda: served.items("approvals", "key-1"))
        configure(GUARDED + agents)
        assert served.change("reload", "key-1").status_code == 200
        assert served.change(f"approvals/{request['id']}/approve", "key-1").status_code == 200
        return await call

    assert "guarded" in json.dumps(asyncio.run(call_and_approve()))
