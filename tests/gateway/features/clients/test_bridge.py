"""`regleta serve --stdio --url URL`, between real clients and a real gateway."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from mcp.shared import inbound

from regleta.errors import DENIED, UNAVAILABLE
from regleta.features.clients.bridge.versions import _encoded
from tests.support.clients import ERAS, choose_green, error_of, text_of, until
from tests.support.installing import install_plugin
from tests.support.processes import PROJECT, REGLETA, eventually, serving

KEY = "a-fictional-key-for-ana"
CONFIG = f"""
plugins = ["probe"]
legacy_sessions = true
[agents.ana]
key = "{KEY}"
allow = ["*"]
"""
PLUGIN = """
from typing import Annotated
from pydantic import Field
from tests.support.probe import build_server

def regleta_server():
    server = build_server()

    @server.tool()
    def ship(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    return server
"""
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    install_plugin(folder, "probe", PLUGIN)
    (folder / "regleta.toml").write_text(CONFIG)
    return folder


@pytest.fixture(scope="module")
def start_gateway(site):
    env = {"PYTHONPATH": os.pathsep.join([str(site), str(PROJECT)])}
    with ExitStack() as running:
        yield lambda *flags: running.enter_context(serving(site, *flags, env=env))


@pytest.fixture(scope="module")
def shared(start_gateway):
    return start_gateway()


class Piped:
    def __init__(self, process):
        self.process = process

    def send(self, method, params=None, **fields):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}, **fields}),
            file=self.process.stdin,
            flush=True,
        )

    def read(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, method, params=None):
        self.send(method, params, id="asked")
        return self.read()

    def call(self, name, **arguments):
        return self.ask("tools/call", {"name": name, "arguments": arguments})


@contextmanager
def piped(url, *flags):
    with subprocess.Popen(
        [*REGLETA, "serve", "--stdio", "--url", url, *flags],
        env=os.environ | {"REGLETA_KEY": KEY},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        try:
            yield Piped(process)
            process.stdin.close()
            assert process.stdout.read() == ""
            assert process.wait(30) == 0
        finally:
            process.kill()


def says(marker, text):
    return lambda: marker.exists() and marker.read_text() == text


@pytest.mark.parametrize("version", ERAS)
async def test_the_whole_protocol_crosses_the_bridge(shared, site, version, cli, tmp_path, data_home):
    steps, logged = [], []

    async def on_progress(progress, total, message):
        steps.append(message)

    async def on_log(params):
        logged.append(params.data)

    flags = ("--url", shared.url, "--config", str(site / "regleta.toml"), "--agent", "ana")
    printed = cli("connect", "claude-desktop", *flags).out
    assert KEY not in printed
    entry = json.loads(printed)["mcpServers"]["regleta"]
    server = StdioServerParameters(**entry, env={"PATH": "", "XDG_DATA_HOME": str(data_home)})
    options = {"elicitation_callback": choose_green, "logging_callback": on_log, "log_level": "warning"}
    async with Client(server, mode=version, **options) as client:
        assert (await client.call_tool("probe_whoami")).structured_content["name"] == "ana"
        assert text_of(await client.call_tool("probe_ship", {"region": " Ñuble"})) == " Ñuble"
        assert (await client.read_resource("note://probe/by-name/año")).contents[0].text == "a note on año"
        assert (await client.get_prompt("probe_review", {"topic": "x"})).messages[
            0
        ].content.text == "Review x."
        assert text_of(await client.call_tool("probe_paint")) == "painted green"
        refusal = await error_of(client.call_tool("probe_refuse"))
        assert (refusal.code, refusal.data) == (4242, {"why": ["because", 2**63 - 1]})

        await client.call_tool("probe_count", progress_callback=on_progress)
        await until(lambda: len(steps) == 2 and "step warning" in logged)

        values = ["ñ\u2028\x85\r\n" * 200_000, *range(20)]
        echoes = await asyncio.gather(*(client.call_tool("probe_echo", {"value": value}) for value in values))
        assert [echo.structured_content["value"] for echo in echoes] == values

        marker = tmp_path / "marker"
        waiting = asyncio.create_task(client.call_tool("probe_wait", {"seconds": 60, "marker": str(marker)}))
        await until(says(marker, "started"))
        waiting.cancel()
        await until(says(marker, "cancelled"))
    assert not list(data_home.iterdir())


def test_a_listener_hears_of_changes_and_the_end_of_input_leaves_no_request_unanswered(shared):
    with piped(shared.url) as bridge:
        bridge.send(
            "subscriptions/listen", {"_meta": ENVELOPE, "notifications": {"toolsListChanged": True}}, id=1
        )
        assert bridge.read()["method"] == "notifications/subscriptions/acknowledged"
        shared.call("probe_grow", {"name": "grown"}, KEY)
        assert bridge.read()["method"] == "notifications/tools/list_changed"

        bridge.process.stdin.write("\nnot JSON\n")
        assert bridge.ask("no/such", {"_meta": ENVELOPE})["error"]["code"] == -32700
        assert bridge.read()["error"]["code"] == -32601

        bridge.send("tools/call", {"name": "probe_wait", "arguments": {"seconds": 0.1}}, id=2)
        bridge.process.stdin.close()
        last = {message["id"]: message for message in (bridge.read(), bridge.read())}
        assert "Input ended" in last[1]["error"]["message"]
        assert last[2]["result"]["content"][0]["text"] == "waited"


def test_a_refused_key_is_explained_for_each_request(shared):
    with piped(shared.url, "--key", "a-wrong-key") as bridge:
        for method in ("initialize", "tools/list"):
            error = bridge.ask(method, HELLO)["error"]
            assert error["code"] == DENIED
            assert all(words in error["message"] for words in ("401", "key is not valid", "REGLETA_KEY"))
            assert "a-wrong-key" not in error["message"]


def test_the_bridge_outlives_a_restart_and_repeats_no_call(shared, start_gateway, tmp_path):
    marker, uri = tmp_path / "marker", "note://probe/first"
    with piped(shared.url) as bridge:
        bridge.ask("initialize", HELLO)
        bridge.send("notifications/initialized")
        assert bridge.ask("resources/subscribe", {"uri": uri})["result"] == {}
        arguments = {"seconds": 60, "marker": str(marker)}
        bridge.send("tools/call", {"name": "probe_wait", "arguments": arguments}, id=1)
        eventually(says(marker, "started"))
        shared.process.kill()
        shared.process.wait()
        marker.unlink()
        broken, down = bridge.read()["error"], bridge.call("probe_whoami")["error"]
        shared.process = start_gateway("--port", shared.base.rpartition(":")[2]).process
        assert "may have run" in broken["message"]
        assert (down["code"], "nothing was sent" in down["message"]) == (UNAVAILABLE, True)
        assert bridge.call("probe_whoami")["result"]["structuredContent"]["name"] == "ana"

        def is_still_subscribed():
            shared.call("probe_touch", {"uri": "note://first"}, KEY)
            heard = [bridge.ask("ping")]
            while "id" not in heard[-1]:
                heard.append(bridge.read())
            return any(message.get("params", {}).get("uri") == uri for message in heard)

        eventually(is_still_subscribed)
        bridge.process.stdin.close()
        bridge.process.stdout.read()
    assert not marker.exists()


def test_the_bridge_loads_neither_the_sdk_nor_the_gateway():
    heavy = {"mcp", "sqlalchemy", "regleta.runtime"}
    assert all(map(find_spec, heavy))  # A module that had moved would pass in silence.
    bridge = "regleta.features.clients.bridge.relaying"
    code = f"import sys, regleta.cli, {bridge}; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@given(st.text() | st.text().map("=?base64?{}?=".format))
def test_header_values_read_back_as_the_sdk_reads_them(text):
    assert _encoded(text).isascii()
    assert inbound.decode_header_value(_encoded(text)) == text
