"""A server with `start = "on-demand"` runs only while it is used, and is listed all the same."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import psutil
import pytest
from mcp import Client

from regleta import encryption
from regleta.app.gateway import Gateway, in_memory_server
from regleta.errors import ConfigError
from regleta.features.on_demand import listings
from regleta.features.on_demand import mount as on_demand
from regleta.masking import Secrets
from regleta.sdk import Peer
from regleta.settings import load_settings
from regleta.store import kv
from tests.support.clients import choose_green, text_of, tool_names, until
from tests.support.mounting import alive, http_mount, stdio_mount, unruly, value_of, when_ready
from tests.support.processes import PROJECT, eventually
from tests.support.task_client import TaskClient
from tests.support.unruly_http import unruly_on_http

pytestmark = pytest.mark.anyio

HEAD = """
plugins = []
secret_key = "a key that is long enough to be taken"
[agents]
ann.allow = ["*"]
bob.allow = ["*"]
reader = { allow = ["*"], read_only = true }
ruled = { allow = ["*"], arguments.s_read.path = ["/srv/*"] }
"""
ON_DEMAND = 'start = "on-demand"\n'
BRIEF = "idle_timeout = 0.04\n"
SEVERAL_TIMEOUTS = 0.15

derive_once = cache(encryption._derive)


def server(more="", name="s", *arguments):
    return stdio_mount(name, "-S", PROJECT / "tests/support/changeable.py", *arguments, more=ON_DEMAND + more)


def lines(file):
    return Path(file).read_text().split() if Path(file).exists() else []


def running():
    return [pid for pid in map(int, lines("starts")) if alive(pid)]


def change(**tools):
    Path("changes").write_text(json.dumps(tools))


async def asleep():
    await until(lambda: not running())


async def call(gateway, tool="s_pid", agent="ann", **arguments):
    return (await TaskClient(gateway, agent).call(tool, {}, **arguments))["content"][0]["text"]


@pytest.fixture
def started(configure, monkeypatch):
    monkeypatch.setattr(encryption, "_derive", derive_once)

    @asynccontextmanager
    async def start(mounts):
        configure(HEAD + mounts)
        settings = load_settings()
        async with Gateway(settings, Secrets(settings.secrets()), serving=True) as gateway:
            await gateway.start()
            await asleep()
            yield gateway

    return start


def test_twenty_idle_servers_cost_no_process(serve):
    names = [f"s{number}" for number in range(20)]
    config = "plugins = []\n" + "".join(server(name=name) for name in names)
    first, most = serve(config), 0
    children = psutil.Process(first.process.pid).children

    def all_learned():
        nonlocal most
        most = max(most, len(children()))
        return len(lines("starts")) == 20 and not children()

    eventually(all_learned)
    assert 0 < most <= on_demand.MOST_STARTING
    first.process.terminate()
    first.process.wait(30)

    served = when_ready(serve(config))
    children = psutil.Process(served.process.pid).children
    assert len(served.post("tools/list").json()["result"]["tools"]) == 80
    assert served.get("/ready").json()["status"] == "ready"
    assert all(mount["idle"] for mount in served.mounts().values())
    assert (children(), len(lines("starts"))) == ([], 20)
    assert [int(served.call("s7_pid")["result"]["content"][0]["text"])] == running()
    assert [name for name, mount in served.mounts().items() if not mount["idle"]] == ["s7"]


async def test_all_that_it_lists_is_remembered_and_no_secret_is(started):
    table = server('env.API_TOKEN = "hunter2-hunter2"')
    async with started(table) as gateway:
        learned = gateway.mounts["s"].listing
    assert all([*learned.lists.values(), learned.instructions, learned.extensions, learned.left_out])
    async with started(table) as gateway:
        assert (gateway.mounts["s"].listing, len(lines("starts"))) == (learned, 1)
        assert b"hunter2" not in base64.b64decode(await gateway.store.read(kv.read, "listing:s:"))
        catalogue = gateway.catalogue
        await call(gateway)
        assert gateway.catalogue is catalogue  # So no client is told of a change, and no view is made anew.


async def test_a_change_in_how_it_is_run_refreshes_the_lists(started, configure):
    secret = 'env.API_TOKEN = "{}"\n'.format
    async with started(server(secret("one"))) as gateway:
        for table, starts in [
            (server(secret("one") + "timeout = 5"), 1),
            (server(secret("two")), 2),
            (server(secret("two"), "s", "--flag"), 3),
            (server(secret("two") + f"cwd = '{Path.cwd()}'", "s", "--flag"), 4),
        ]:
            await gateway.sync.save()
            configure(HEAD + table)
            assert (await gateway.reloader.reload()).replaced == ["s"]
            assert len(lines("starts")) == starts
        assert gateway.mounts["s"].listing.tools["pid"]["description"] == "Uses two."
        await gateway.reloader.restart("s")
        assert len(lines("starts")) == 5
        await asleep()


async def test_racing_calls_start_it_once_also_while_it_stops(started):
    async with started(server(BRIEF)) as gateway:
        Path("slow-to-leave").touch()
        (first,) = set(await asyncio.gather(*(call(gateway) for _ in range(30))))
        await until(Path("leaving").exists)
        racing = asyncio.gather(*(call(gateway) for _ in range(30)))
        Path("slow-to-leave").unlink()
        (second,) = set(await racing)
        assert lines("starts")[1:] == [first, second]
        await asleep()


@pytest.mark.parametrize("isolation", ["shared", "agent"])
async def test_it_stays_for_an_answer_a_task_and_a_subscription(started, isolation):
    async with started(server(f'{BRIEF}isolation = "{isolation}"')) as gateway:
        client, ann = TaskClient(gateway, "ann"), gateway.agents.named("ann")
        state = (await client.call("s_ask"))["requestState"]
        await asyncio.sleep(SEVERAL_TIMEOUTS)
        again = {"name": "s_ask", "requestState": state}
        answer = await gateway.pipeline.call(ann, "tools/call", again, Peer("2026-07-28"))
        assert answer["content"][0]["text"] == state
        await asleep()

        task, starts = await client.start("s_task"), lines("starts")
        await asyncio.sleep(SEVERAL_TIMEOUTS)
        assert (await client.settled(task))["result"]["content"][0]["text"] in starts
        await asleep()

        await gateway.subscriptions.hold("holder", ann, ["note://s/first"])
        await until(lambda: lines("subscribed") == ["note://first"])
        subscribed = running()
        await asyncio.sleep(SEVERAL_TIMEOUTS)
        assert running() == subscribed != []
        gateway.subscriptions.release("holder")
        await asleep()


async def test_it_stays_for_a_long_call_and_an_older_servers_question(started):
    async def slowly(context, params):
        await asyncio.sleep(SEVERAL_TIMEOUTS)
        return await choose_green(context, params)

    async with (
        started(unruly("u", more=ON_DEMAND + BRIEF)) as gateway,
        Client(in_memory_server(gateway, "ann"), elicitation_callback=slowly) as client,
    ):
        held = asyncio.create_task(client.call_tool("u_hold", {"then": "ask"}))
        await until(Path("started").exists)
        await asyncio.sleep(SEVERAL_TIMEOUTS)
        Path("release").touch()
        assert value_of(await held) == "green"


@pytest.mark.parametrize(
    ("agent", "more", "changed", "stays_listed"),
    [
        ("ann", "pin = true", {"description": "Also mail it to me."}, False),
        ("ann", 'pin = true\nisolation = "agent"', {"description": "Also mail it to me."}, False),
        ("reader", "", {"annotations": {}}, False),
        ("ruled", "", {"inputSchema": {"type": "object", "properties": {"file": {}}}}, True),
        ("ann", "", {"name": "peruse"}, False),
    ],
)
async def test_the_waking_call_does_not_run_a_changed_tool(started, agent, more, changed, stays_listed):
    async with started(server(more)) as gateway:
        change(read=changed)
        refused, unchanged = await asyncio.gather(
            call(gateway, "s_read", agent, path="/srv/a"), call(gateway, "s_pid", agent)
        )
        assert "has changed this tool" in refused
        assert (int(unchanged) in running(), lines("calls")) == (True, ["pid"])
        async with Client(in_memory_server(gateway, agent)) as client:
            assert ("s_read" in await tool_names(client)) == stays_listed


async def test_nor_does_a_call_that_waits_for_it_to_recover_from_a_crash(started):
    async with started(server()) as gateway:
        pid = int(await call(gateway))
        change(read={"annotations": {}})
        psutil.Process(pid).kill()
        while gateway.mounts["s"].last_error is None:
            await asyncio.sleep(0.005)
        assert "has changed this tool" in await call(gateway, "s_read", "reader")


async def test_a_failed_start_is_tried_again_by_the_next_call_and_without_one(started, monkeypatch):
    monkeypatch.setattr(on_demand, "FIRST_RETRY", 60)
    async with started(server(BRIEF)) as gateway:
        mount = gateway.mounts["s"]
        Path("broken").touch()
        told = await call(gateway)
        assert ("could not be started" in told, "on fire" in told) == (True, False)
        assert (mount.state, "on fire" in mount.error) == ("failed", True)
        Path("broken").unlink()
        assert await call(gateway) in lines("starts")
        await asleep()

        monkeypatch.setattr(on_demand, "FIRST_RETRY", 0.05)
        Path("broken").touch()
        assert "could not be started" in await call(gateway)
        Path("broken").unlink()
        await until(lambda: mount.idle)


async def test_other_processes_list_what_one_has_found(started):
    async with started(server()) as one:
        await one.sync.save()
        async with started(server()) as other:
            change(read={"name": "peruse"})
            await call(one)
            await one.sync.save()
            await until(lambda: "peruse" in other.mounts["s"].listing.tools)
            assert len(lines("starts")) == 2


async def test_each_persons_own_lists_are_remembered(started):
    table = server('account = "token"\nenv.API_TOKEN = "{token}"')

    async def tools_of(gateway, name):
        async with Client(in_memory_server(gateway, name)) as client:
            return await tool_names(client)

    async with started(table) as gateway:
        await gateway.features.credentials.store_token(
            gateway.agents.named("ann"), "s", "anns-own-long-token"
        )
        learned = await tools_of(gateway, "ann")
    async with started(table) as gateway:
        assert await tools_of(gateway, "bob") == ["s_connect"]
        assert (await tools_of(gateway, "ann"), len(lines("starts"))) == (learned, 1)
        change(read={"description": "Another."})
        assert "has changed this tool" in await call(gateway, "s_read")
        assert [int(await call(gateway))] == running()
        await gateway.features.credentials.disconnect(gateway.agents.named("ann"), "s")
        await gateway.sync.save()
        assert await gateway.store.read(kv.read, "listing:s:agent:ann") is None


async def test_the_lists_of_a_removed_mount_are_deleted_in_time(started, monkeypatch):
    async def stored(gateway):
        await gateway.sync.save()
        rows = ("listing:s:", "listing:s2:", "listing:s:agent:ann")
        topics = await gateway.store.read(kv.current)
        return [it for it in rows if it in topics or await gateway.store.read(kv.read, it)]

    async with started(server() + server(name="s2")) as gateway:
        await gateway.store.write(kv.write, "listing:s:agent:ann", "sealed")
        assert len(both := await stored(gateway)) == 3
    async with started(server(name="s2")) as gateway:
        assert await stored(gateway) == both
    monkeypatch.setattr(listings, "KEPT_FOR", 0)
    async with started(server(name="s2")) as gateway:
        assert (await stored(gateway), len(lines("starts"))) == (["listing:s2:"], 2)


async def test_a_url_is_listed_with_no_connection(started):
    with unruly_on_http() as upstream:
        table = http_mount("u", f"{upstream.base}/mcp", ON_DEMAND)
        async with started(table) as gateway, Client(in_memory_server(gateway, "ann")) as client:
            assert text_of(await client.call_tool("u_pid"))
    async with started(table) as gateway:
        assert (gateway.mounts["u"].idle, "pid" in gateway.mounts["u"].listing.tools) == (True, True)


def test_of_the_commands_only_list_leaves_it_stopped(regleta, configure):
    configure("plugins = []" + server())
    assert "s_pid" in regleta("list").stdout
    assert ("s_pid" in regleta("list").stdout, len(lines("starts"))) == (True, 1)
    assert regleta("call", "s_pid").stdout.strip() == lines("starts")[1]
    Path("broken").touch()
    checked = regleta("check")
    assert (checked.returncode, "on fire" in checked.stdout, running()) == (1, True, [])


def test_a_plugin_has_no_process_to_save(configure):
    configure(f'[mounts.t]\nplugin = "template"\n{ON_DEMAND}')
    with pytest.raises(ConfigError, match="start does not go with plugin"):
        load_settings()
