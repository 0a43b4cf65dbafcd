"""Servers that misbehave, and the processes that they leave."""

import asyncio
import json
import os
import re
import signal
from pathlib import Path

import psutil
import pytest

from regleta.masking import Secrets
from regleta.mounts import base
from regleta.upstream import stdio, supervisor
from tests.support.clients import ERAS, error_of, text_of, tool_names, until
from tests.support.mounting import UNRULY, alive, unruly, value_of, when_ready
from tests.support.processes import eventually
from tests.support.unruly import ODD_NAMES, Unruly

NONE = "plugins = []\n"
ADMIN = 'plugins = []\nadmin_key = "admin-key"\n'
TOOL_COUNT = len([name for name in dir(Unruly) if name.startswith("tool_")]) + len(ODD_NAMES)


@pytest.mark.parametrize(
    "quirk",
    [
        "none",
        "repeats-a-cursor",
        "empty-cursor",
        "ends-with-empty-cursor",
        "refuses-its-empty-cursor",
        "banner",
        "floods",
        "crashes-on-discover",
        "ignores-discover",
        "echoes",
        "pings-first",
    ],
)
async def test_every_page_is_read_whatever_the_quirk(connect, quirk, caplog):
    async with connect(NONE + unruly("u", quirk)) as client:
        assert len(await tool_names(client)) == TOOL_COUNT
        assert alive(value_of(await client.call_tool("u_pid")))
    assert ("repeated a cursor" in caplog.text) == (quirk == "repeats-a-cursor")
    assert "the tool 'invalid' is left out. inputSchema.type" in caplog.text


async def test_odd_names_are_safe_short_stable_and_routed(connect):
    listings = []
    for _ in range(2):
        async with connect(NONE + unruly("u")) as client:
            listings.append((await tool_names(client))[-len(ODD_NAMES) :])
            assert [value_of(await client.call_tool(name)) for name in listings[-1]] == ODD_NAMES
    assert listings[0] == listings[1]
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,50}", name) for name in listings[0])


def test_servers_that_fail_or_hang_at_start_hold_up_nobody(serve):
    served = serve(
        'plugins = ["template"]\n[mounts.absent]\ncommand = "no-such-program"'
        + unruly("silent", "silent")
        + unruly("late", "needs-a-file")
        + unruly("lost", more='cwd = "nowhere"')
        + unruly("good")
    )
    assert value_of(served.call("good_pid"))
    eventually(lambda: all(served.mounts()[name]["error"] for name in ("absent", "late", "lost")))
    mounts = served.mounts()
    assert (mounts["silent"]["state"], mounts["good"]["kind"]) == ("starting", "stdio")
    assert "Cannot run no-such-program: No such file or directory." in mounts["absent"]["error"]
    assert "nowhere does not exist" in mounts["lost"]["error"]
    assert mounts["late"]["stderr"][-1] == "the file is not there yet"
    listed = {tool["name"].partition("_")[0] for tool in served.post("tools/list").json()["result"]["tools"]}
    assert listed == {"template", "good"}
    Path("needed").touch()
    assert value_of(when_ready(served, "late").call("late_pid"))


async def test_a_crash_fails_its_call_once_and_the_server_comes_back(connect):
    async with connect(NONE + unruly("u") + unruly("other")) as client:
        first, other = [value_of(await client.call_tool(f"{name}_pid")) for name in ("u", "other")]
        crashed = await client.call_tool("u_crash")
        assert crashed.is_error
        assert "It exited with code 3." in text_of(crashed)
        assert "not sent again" in text_of(crashed)
        assert "out of luck" not in text_of(crashed)
        assert "u_pid" in await tool_names(client)
        assert value_of(await client.call_tool("u_pid")) != first
        assert value_of(await client.call_tool("other_pid")) == other
    assert Path("runs").read_text() == "run\n"


async def pid_once_back(client):
    async with asyncio.timeout(30):
        while (answer := await client.call_tool("u_pid")).is_error:
            await asyncio.sleep(0.05)
    return value_of(answer)


async def test_a_server_is_replaced_only_once_a_call_has_gone_unanswered_too(connect, monkeypatch):
    async with connect(NONE + unruly("u", "ignores-ping", more="timeout = 0.5")) as client:
        monkeypatch.setattr(supervisor, "PING_AFTER", 0.05)
        await client.call_tool("u_crash")  # So that the next connection is held with that value.
        pid = await pid_once_back(client)
        monkeypatch.setattr(base, "_SHORTEST_START_TIMEOUT", 0)

        # A cancelled call is never answered, and says nothing of the server's health.
        held = asyncio.create_task(client.call_tool("u_hold"))
        await until(Path("started").exists)
        held.cancel()
        await asyncio.sleep(0.8)
        os.kill(pid, signal.SIGSTOP)
        await asyncio.sleep(0.8)
        os.kill(pid, signal.SIGCONT)
        assert value_of(await client.call_tool("u_pid")) == pid

        os.kill(pid, signal.SIGSTOP)
        assert "timed out" in text_of(await client.call_tool("u_pid"))
        monkeypatch.setattr(base, "_SHORTEST_START_TIMEOUT", 30)
        await until(lambda: not alive(pid))
        assert await pid_once_back(client) != pid


def test_a_flood_of_stderr_and_a_long_line_both_pass(serve):
    served = when_ready(serve(NONE + unruly("u", more='env = { API_TOKEN = "t0ps3cret" }')))
    assert value_of(served.call("u_big", {"stderr": 256 * 1024, "size": 5_000_000})) == "é" * 5_000_000
    assert value_of(served.call("u_big")) == ""
    eventually(lambda: served.mounts()["u"]["stderr"][-1:] == [" last words ***"])
    assert "t0ps3cret" not in json.dumps(served.mounts())


def test_each_line_of_a_secret_is_masked():
    assert Secrets(["BEGIN KEY\nsecond-line"]).mask("Its last line: second-line") == "Its last line: ***"


async def test_an_error_beside_an_output_schema_and_half_an_emoji_both_arrive(connect):
    async with connect(NONE + unruly("u")) as client:
        failed = await client.call_tool("u_fail")
        assert (failed.is_error, text_of(failed)) == (True, "It went wrong.")
        assert value_of(await client.call_tool("u_half_emoji")) == "cut \ufffd"


def test_a_child_gets_a_minimal_environment_and_nothing_of_the_caller(serve, tmp_path):
    config = ADMIN + unruly("u", more='env = { OWN = "${GIVEN}", COUNT = 3 }')
    served = serve(config, env={"GIVEN": "given", "CLOUD_SECRET": "hidden"})
    meta = {"example.com/trace": 1, "io.modelcontextprotocol/clientInfo": {"name": "agent", "version": "1"}}
    seen = value_of(served.post("tools/call", {"name": "u_seen", "_meta": meta}, "admin-key").json())
    inherited = {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
    assert {key: value for key, value in seen["env"].items() if key not in inherited} == {
        "OWN": "given",
        "COUNT": "3",
    }
    assert (seen["meta"], seen["client"]["name"]) == ({"example.com/trace": 1}, "regleta")
    assert seen["cwd"] == str(tmp_path)


@pytest.mark.parametrize("end", ["SIGTERM", "SIGKILL", "restart", "crash", "removal"])
def test_no_descendant_outlives_its_server(serve, configure, end):
    through_a_shell = json.dumps(["-c", f"python3 -S '{UNRULY}' ignores-the-end; true"])
    served = serve(ADMIN + f'[mounts.u]\ncommand = "sh"\nargs = {through_a_shell}')
    pids = value_of(served.call("u_spawn", key="admin-key"))
    pids += [child.pid for child in psutil.Process(served.process.pid).children(recursive=True)]
    assert all(map(alive, pids[:3]))
    if end == "SIGTERM":
        served.process.terminate()
        assert served.process.wait(15) == 0
        assert not any(map(alive, pids))
    elif end == "SIGKILL":
        served.process.kill()
    elif end == "restart":
        assert served.change("mounts/u/restart", "admin-key").json()["state"] == "ready"
    elif end == "crash":
        served.call("u_crash", key="admin-key")
    else:
        configure(ADMIN)
        assert served.change("reload", "admin-key").json()["removed"] == ["u"]
    eventually(lambda: not any(map(alive, pids)))


@pytest.mark.parametrize(("limit", "peak"), [("", 5), ("max_concurrency = 2", 2)])
async def test_calls_share_one_process_up_to_the_limit(connect, limit, peak):
    async with connect(NONE + unruly("u", more=limit)) as client:
        calls = asyncio.gather(*(client.call_tool("u_hold", {"started": f"started{n}"}) for n in range(5)))
        await until(lambda: len(list(Path().glob("started*"))) >= peak)
        Path("release").touch()
        results = list(map(value_of, await calls))
    assert (len({result["pid"] for result in results}), max(result["peak"] for result in results)) == (
        1,
        peak,
    )


@pytest.mark.parametrize("version", ERAS)
async def test_a_new_server_stays_denied_until_it_is_granted(connect, version):
    config = NONE + 'agents.bot.allow = ["old"]' + unruly("old") + unruly("new")
    async with connect(config, "bot", mode=version) as client:
        assert {name.partition("_")[0] for name in await tool_names(client)} == {"old"}
        assert (await error_of(client.call_tool("new_crash"))).message.startswith("Unknown tool")
    assert not Path("runs").exists()


async def test_a_server_that_stops_reading_is_sent_only_so_much(connect, monkeypatch):
    monkeypatch.setattr(stdio, "MAX_MESSAGE_BYTES", 2**20)
    async with connect(NONE + unruly("u")) as client:
        server = psutil.Process(value_of(await client.call_tool("u_pid")))
        server.suspend()
        try:
            large = {"value": "x" * 2**20}
            calls = [asyncio.ensure_future(client.call_tool("u_remember", large)) for _ in range(4)]
            first = await asyncio.wait_for(next(asyncio.as_completed(calls)), 20)
        finally:
            monkeypatch.setattr(stdio, "MAX_MESSAGE_BYTES", 2**22)  # Its answers repeat the value.
            server.resume()
        await asyncio.gather(*calls)
        assert "is not available. It is not reading its input." in text_of(first)
        assert value_of(await client.call_tool("u_remember")) == large["value"]
