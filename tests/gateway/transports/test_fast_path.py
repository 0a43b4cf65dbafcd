"""The short cut against the SDK: whatever is sent, and whatever a tool gives, both ways answer alike.

A header that is sent twice means nothing to either, but makes a request take the long way.
"""

import json
import os
import socket
from contextlib import closing, suppress
from copy import deepcopy
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from random import Random

import pytest
from mcp import types

from tests.support.installing import install_plugin
from tests.support.processes import PROJECT, eventually, serving

PLUGIN = """
import gc
import json
from typing import Annotated

from mcp import MCPError
from mcp.server.mcpserver import Context
from pydantic import Field

from tests.support.probe import build_server


def regleta_server():
    server = build_server()

    @server.tool()
    async def way(ctx: Context) -> str:
        return type(ctx.session._request_outbound._dispatch).__name__

    @server.tool()
    async def collect() -> int:
        return gc.collect()

    @server.tool()
    async def caller(ctx: Context) -> str:
        session, request = ctx.session, ctx.request_context
        seen = (request.request_id, request.protocol_version, request.meta, request.request.headers["host"])
        return repr((*seen, session.client_params, session.client_capabilities, session.can_send_request))

    @server.tool()
    async def regional(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    return server


def regleta_middleware():
    async def do_as_told(call, next):
        match call.arguments:
            case {"answer": text}:
                return json.loads(text)
            case {"code": code}:
                raise MCPError(code, "As told.", {"nothing": None})
            case {"crash": _}:
                raise RuntimeError("As told.")
        return await next(call)

    return do_as_told
"""
CONFIG = """
plugins = ["probe"]
admin_key = "admin-key"
agents.tester = { key = "tester-key", allow = ["probe"], deny = ["probe_block"] }
"""
MODERN = "2026-07-28"
VERSIONS = [MODERN, "2025-11-25", "2025-06-18", "2024-11-05", None]
LONG_WAY = [("x-way", "long")] * 2


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    install_plugin(folder, "probe", PLUGIN)
    (folder / "regleta.toml").write_text(CONFIG)
    with serving(folder, env={"PYTHONPATH": os.pathsep.join([str(folder), str(PROJECT)])}) as served:
        yield served


def request(version, name, arguments=None, meta=None):
    headers = {
        "authorization": "Bearer tester-key",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": version,
    }
    if version == MODERN:
        headers |= {"mcp-method": "tools/call", "mcp-name": name}
        envelope = {types.PROTOCOL_VERSION_META_KEY: MODERN, types.CLIENT_CAPABILITIES_META_KEY: {}}
        meta = envelope | (meta or {})
    params = {"name": name, "arguments": arguments or {}} | ({"_meta": meta} if meta else {})
    return headers, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def port_of(served):
    return int(served.base.rpartition(":")[2])


def on_the_wire(headers, message, more_headers):
    body = json.dumps(message).encode()
    lines = [(name, value) for name, value in headers.items() if value is not None]
    lines += [*more_headers, ("host", "localhost"), ("content-length", len(body))]
    head = "".join(f"{name}: {value}\r\n" for name, value in lines)
    return f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + body


def answer(served, headers, message, more_headers=()):
    """The status, the kind of body, and each message in it."""
    with closing(HTTPConnection("127.0.0.1", port_of(served), timeout=30)) as connection:
        connection.send(on_the_wire(headers, message, more_headers))
        response = connection.response_class(connection.sock)
        response.begin()
        kind, body = response.getheader("content-type"), response.read().decode()
    if kind == "text/event-stream":
        texts = [line.removeprefix("data: ") for line in body.split("\r\n") if line.startswith("data: ")]
    else:
        texts = [body] if kind == "application/json" and body else []
    messages = list(map(json.loads, texts))
    for each in messages:
        if "requestState" in each.get("result", ()):  # It is sealed anew each time.
            each["result"]["requestState"] = len(each["result"]["requestState"]) > 100
    # As text, because Python holds 1, 1.0 and True to be equal.
    return response.status, kind, json.dumps(messages, sort_keys=True)


def assert_alike(served, headers, message):
    assert answer(served, headers, message) == answer(served, headers, message, LONG_WAY), message


ABSENT = object()
ODD = [ABSENT, None, True, 0, 1.0, 1.5, 2**70, "", "ñ", [], {}, {"x": None}]
CALLS = [
    *(("probe_echo", {"value": value}) for value in ODD[1:]),
    *((f"probe_{tool}", {}) for tool in ("whoami", "numbers", "links", "refuse", "count", "paint", "caller")),
    *(("echo", {"code": code}) for code in (-32600, -32601, -32602, -32603, -32021, 4242)),
    ("echo", {"crash": True}),
    ("probe_echo", {"vaule": 1}),
    ("probe_wait", {"seconds": "soon"}),
    ("probe_regional", {"region": "north"}),
    ("probe_block", {"seconds": 0}),
    *((name, {}) for name in ("no such tool", "ñ", "=?base64?ZWNobw==?=")),
]
METAS = [
    {},
    {"progressToken": "token", types.LOG_LEVEL_META_KEY: "warning"},
    {types.CLIENT_INFO_META_KEY: {"name": "tester", "version": "1"}, "example.com/extra": [None]},
    {types.CLIENT_CAPABILITIES_META_KEY: {"elicitation": {"form": {}}}, "progressToken": 7},
]
HEADERS = {
    "accept": [None, "*/*", "application/json", "text/event-stream", "text/html"],
    "content-type": [None, "application/json; charset=utf-8", "text/plain"],
    "mcp-protocol-version": [*VERSIONS, "1999-01-01", ""],
    "mcp-method": [None, "tools/list", "TOOLS/CALL"],
    "mcp-name": [None, "probe_links", "=?base64?cHJvYmVfZWNobw==?="],
    "mcp-param-region": ["north", "south"],
    "mcp-session-id": ["stale"],
    "authorization": [None, "Bearer wrong"],
}
IN_META = [
    "progressToken",
    "traceparent",
    *(getattr(types, n) for n in dir(types) if n.endswith("_META_KEY")),
]
IN_PARAMS = ["name", "arguments", "_meta", "requestState", "inputResponses", "task"]
FIELDS = [
    *((field,) for field in ("jsonrpc", "id", "method", "params", "result", "extra")),
    *(("params", field) for field in IN_PARAMS),
    *(("params", "_meta", field) for field in IN_META),
]
REQUEST_FAULTS = [
    *(((0, header), value) for header, values in HEADERS.items() for value in values),
    *(((1, *path), value) for path in FIELDS for value in ODD),
]
RESULT = {"content": [{"type": "text", "text": "ñ\u2028"}], "structuredContent": {"x": 1}, "isError": False}
RESULT_FIELDS = [
    *((field,) for field in (*RESULT, "resultType", "_meta", "extra")),
    *(("content", 0, field) for field in ("type", "text", "annotations", "_meta", "extra")),
    ("_meta", types.SERVER_INFO_META_KEY),
    ("structuredContent", "x"),
]
RESULT_FAULTS = [
    *product(RESULT_FIELDS, [*ODD, "\ud800", float("nan"), float("inf")]),
    *product([("resultType",)], ["complete", "input_required", "example.com/other"]),
    (("content", 0), {"type": "resource_link", "name": "x", "uri": "note://x", "size": None}),
]


def changed(original, *faults):
    """A copy, with each value put at its path. A path that an earlier fault has cut is passed over."""
    copy = json.loads(json.dumps(original))
    for (*steps, last), value in faults:
        with suppress(LookupError, TypeError, AttributeError):
            holder = copy
            for step in steps:
                holder = holder[step] if isinstance(holder, list) else holder.setdefault(step, {})
            if value is ABSENT:
                del holder[last]
            else:
                holder[last] = deepcopy(value)
    return copy


def answered_with(version, result):
    return request(version, "probe_echo", {"answer": json.dumps(result)})


@pytest.mark.parametrize("version", VERSIONS)
def test_a_plain_call_takes_the_fast_path_and_the_other_does_not(gateway, version):
    plain = request(version, "probe_way")
    assert "StatelessRequest" in answer(gateway, *plain)[2]
    assert "DispatchContext" in answer(gateway, *plain, LONG_WAY)[2]


@pytest.mark.parametrize("version", VERSIONS)
def test_calls_are_answered_alike(gateway, version):
    for call, meta in product(CALLS, METAS):
        assert_alike(gateway, *request(version, *call, meta))


@pytest.mark.parametrize("version", VERSIONS[:2])
def test_each_fault_in_a_request_is_answered_alike(gateway, version):
    for fault in REQUEST_FAULTS:
        assert_alike(gateway, *changed(request(version, "probe_caller"), fault))


@pytest.mark.parametrize("version", VERSIONS[:3])
def test_each_fault_in_a_result_is_answered_alike(gateway, version):
    for fault in RESULT_FAULTS:
        assert_alike(gateway, *answered_with(version, changed(RESULT, fault)))


def test_faults_that_come_together_are_answered_alike(gateway):
    draw = Random(11)
    for _ in range(300):
        version, faults = draw.choice([MODERN, *VERSIONS]), draw.sample(REQUEST_FAULTS, draw.randrange(3))
        call = request(version, *draw.choice(CALLS), draw.choice(METAS))
        assert_alike(gateway, *changed(call, *faults))
        assert_alike(gateway, *answered_with(version, changed(RESULT, *draw.sample(RESULT_FAULTS, 3))))


def test_a_plain_call_leaves_nothing_to_the_garbage_collector(gateway):
    answer(gateway, *request(MODERN, "probe_collect"))
    for _ in range(100):
        answer(gateway, *request(MODERN, "probe_echo"))
    [found] = json.loads(answer(gateway, *request(MODERN, "probe_collect"))[2])
    # A request is some thirty objects. The store's upkeep leaves a few meanwhile.
    assert found["result"]["structuredContent"]["result"] < 1000


def audited(served, name):
    return [row["outcome"] for row in served.items(f"audit?name={name}&limit=1000", "admin-key")]


@pytest.mark.parametrize("version", VERSIONS[:2])
@pytest.mark.parametrize("way", [[], LONG_WAY], ids=["short", "long"])
def test_a_hang_up_cancels_the_call_and_is_audited(gateway, version, way):
    marker, before = Path("marker").absolute(), audited(gateway, "probe_wait").count("cancelled")
    call = request(version, "probe_wait", {"seconds": 600, "marker": str(marker)})
    with socket.create_connection(("127.0.0.1", port_of(gateway))) as connection:
        connection.sendall(on_the_wire(*call, way))
        eventually(marker.exists)
    eventually(lambda: marker.read_text() == "cancelled")
    eventually(lambda: audited(gateway, "probe_wait").count("cancelled") == before + 1)


@pytest.mark.parametrize("version", VERSIONS[:2])
def test_a_call_whose_error_the_sdk_words_runs_once(gateway, version):
    name = f"absent-{version}"
    assert "Unknown tool" in answer(gateway, *request(version, name))[2]
    assert eventually(lambda: audited(gateway, name)) == ["denied"]
