import asyncio
import json
import signal
import subprocess
from pathlib import Path

import anyio
import pytest
from starlette.responses import JSONResponse

from regleta.calls import Timers
from regleta.transports import exchange
from regleta.transports.messages import MAX_BYTES, MAX_DEPTH
from tests.support import processes
from tests.support.clients import over_http, text_of
from tests.support.processes import eventually
from tests.support.requirements import program

GREET = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "greet", "arguments": {"name": "Ana"}},
}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "curl", "version": "1"}}


@pytest.fixture(scope="module", params=["false", "true"], ids=["stateless", "legacy_sessions"])
def served(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "regleta.toml").write_text(
        f'plugins = ["template"]\nlegacy_sessions = {request.param}\nallowed_origins = ["https://app.example.com"]'
    )
    with processes.serving(folder) as running:
        yield running
        assert "Traceback" not in running.output


def curl(url, message, *flags):
    command = [program("curl"), "-sS", "--noproxy", "*", "--fail", "-d", json.dumps(message), *flags, url]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("flags", [(), ("-H", "Content-Type: application/json"), ("-H", "Accept:")])
def test_plain_curl_works_with_no_handshake(served, flags):
    listed = json.loads(curl(served.url, {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, *flags))
    assert listed["result"]["tools"][0]["name"] == "template_greet"
    hello = curl(served.url, {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}, *flags)
    assert '"name":"regleta"' in hello
    for path in ("/mcp", "/mcp/", "/"):
        greeted = json.loads(curl(served.base + path, GREET, *flags))
        assert greeted["result"]["content"][0]["text"] == "Hello, Ana! Welcome to the HRM MCP Server."


def nested(levels):
    return (
        b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":'
        + b"[" * (levels - 2)
        + b"]" * (levels - 2)
        + b"}}"
    )


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        pytest.param(
            b'{"jsonrpc": "2.0",', 400, "not valid JSON: EOF while parsing a value at line 1", id="cut"
        ),
        pytest.param(b"", 400, "not valid JSON", id="empty"),
        pytest.param(b'"\xff"', 400, "not valid JSON", id="bytes"),
        pytest.param(b"[]", 400, "batches are not served", id="batch"),
        pytest.param(b'{"id":1,"method":"ping"}', 400, '"jsonrpc": "2.0"', id="version"),
        pytest.param(b'{"jsonrpc":"2.0","id":1}', 400, "it has no method", id="method"),
        pytest.param(b'{"jsonrpc":"2.0","id":1.5,"method":"ping"}', 400, "its id must be", id="id"),
        pytest.param(b'{"jsonrpc":"2.0","method":"ping","params":[]}', 400, "its params must", id="params"),
        pytest.param(nested(MAX_DEPTH + 1), 400, "deeper than 100 levels", id="deep"),
        pytest.param(nested(100_000), 400, "deeper than 100 levels", id="very deep"),
        pytest.param(b" " * (MAX_BYTES + 1), 413, "larger than 16 MB", id="large"),
    ],
)
def test_a_bad_message_gets_its_cause(served, body, status, message):
    response = served.http.post(served.url, content=body)
    assert response.status_code == status
    assert message in response.json()["error"]["message"]


def test_a_chunked_body_is_bounded_too(served):
    assert served.http.post(served.url, content=(b" " * 2**20 for _ in range(17))).status_code == 413


def test_messages_at_the_limits_are_served(served):
    assert served.http.post(served.url, content=nested(MAX_DEPTH)).json()["result"] == {}
    assert "result" in served.http.post(served.url, content=json.dumps(GREET).ljust(MAX_BYTES)).json()


def test_wrong_params_and_arguments_are_named(served):
    assert (
        served.post("tools/call").json()["error"]["message"]
        == "Wrong tools/call request. params.name: Field required."
    )
    result = served.call("calculate", {"operation": "add", "a": "many"})["result"]
    assert result["isError"]
    assert (
        result["content"][0]["text"]
        == "Wrong arguments. a: Input should be a valid number. b: Field required."
    )


@pytest.mark.parametrize("path", ["/mcp", "/ready", "/admin/api/mounts", "/plugins/template/x", "/nothing"])
def test_host_and_origin_are_checked_on_every_route(served, path):
    for host in ("evil.example.com", "localhost.evil.example.com:80", "127.0.0.1@evil.example.com"):
        assert served.get(path, headers={"Host": host}).status_code == 421
    for origin in ("https://evil.example.com", "null", "http://localhost.evil.example.com", "http://["):
        assert served.get(path, headers={"Origin": origin}).status_code == 403


def test_health_is_always_open(served):
    assert served.http.head(f"{served.base}/health").status_code == 200
    assert served.get("/health", "wrong", {"Host": "a.example", "Origin": "null"}).json() == {"status": "ok"}


def test_local_and_allowed_origins_are_served(served):
    for host in ("localhost:1", "[::1]:3001", "[::1]", "LOCALHOST"):
        assert served.post("ping", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200
    origin = {"Origin": "https://app.example.com"}
    preflight = served.http.options(served.url, headers=origin | {"Access-Control-Request-Method": "POST"})
    for response in (preflight, served.post("ping", headers=origin)):
        assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (
            200,
            origin["Origin"],
        )


def test_allowed_hosts_adds_the_name_of_a_proxy(serve):
    served = serve('plugins = []\nadmin_key = "admin-key"\nallowed_hosts = ["MCP.example.com"]')
    hosts = ["mcp.example.com", "mcp.example.com:8443", "localhost", "other.example.com"]
    assert [served.get("/ready", headers={"Host": host}).status_code for host in hosts] == [
        200,
        200,
        200,
        421,
    ]


def test_the_admin_api_lists_and_pages(served):
    plugins = {plugin["name"]: plugin for plugin in served.get("/admin/api/plugins").json()["items"]}
    assert set(plugins) >= {"template", "personnel", "docs", "sql"}
    assert (plugins["template"]["distribution"], plugins["template"]["mounts"]) == ("regleta", ["template"])
    assert plugins["template"]["version"] in served.output
    first = served.get("/admin/api/tools?limit=3").json()
    rest = served.get(f"/admin/api/tools?cursor={first['next']}").json()
    assert [tool["name"] for tool in rest["items"]] == ["template_sumar"]
    assert (len(first["items"]), rest["next"], rest["items"][0]["mount"]) == (3, None, "template")
    assert served.get("/admin/api/resources").json()["items"][0]["uri"] == "info://template/app"
    assert served.get("/admin/api/prompts").json()["items"][0]["name"] == "template_explicar-concepto"
    assert "/admin/api/mounts" in served.get("/admin/api/openapi.json").json()["paths"]
    for query, status in [("limit=0", 422), ("cursor=é", 400)]:
        assert served.get(f"/admin/api/tools?{query}").json()["error"]["code"] == status


async def test_sigterm_finishes_calls_in_flight_and_ends_open_streams(serve, probe):
    served = serve(probe + "legacy_sessions = true")
    answers = {}

    async def call(client, tool, seconds, marker):
        answers[marker] = text_of(await client.call_tool(tool, {"seconds": seconds, "marker": marker}))

    async with (
        # To validate a result, the client would list the tools of a gateway that has gone.
        over_http(served, validate_tool_results=False) as modern,
        over_http(served, validate_tool_results=False, mode="legacy") as session,
        modern.listen(tools_list_changed=True) as events,
        anyio.create_task_group() as calls,
    ):
        calls.start_soon(call, modern, "wait", 3, "modern")
        calls.start_soon(call, session, "wait", 3, "session")
        calls.start_soon(call, modern, "block", 600, "endless")
        markers = [Path(name) for name in ("modern", "session", "endless")]
        await asyncio.to_thread(eventually, lambda: all(marker.exists() for marker in markers))
        served.process.send_signal(signal.SIGTERM)
        assert [event async for event in events] == []
    assert (answers["modern"], answers["session"]) == ("waited", "waited")
    assert "did not answer before the gateway stopped" in answers["endless"]
    assert await asyncio.to_thread(served.process.wait, 15) == 0
    assert "Traceback" not in served.output


def test_a_taken_port_is_named(served, regleta):
    refused = regleta("serve", "--port", served.base.rpartition(":")[2])
    assert refused.returncode == 1
    assert refused.stderr.count("\n") == 1
    assert "is already in use" in refused.stderr


def test_production_logs_are_json_lines(serve):
    served = serve(
        'env = "production"\nadmin_key = "a-long-admin-key"\nplugins = ["template", "absent"]',
        "--log-level",
        "debug",
    )
    served.call("forged\nline a-long-admin-key", key="a-long-admin-key")
    entries = [json.loads(line) for line in served.output.splitlines()]
    assert {"error", "info", "debug"} == {entry["level"] for entry in entries}
    assert entries[-1]["message"] == "admin: tools/call forged\nline ***"


def test_development_logs_keep_a_callers_text_on_its_line(serve):
    served = serve("plugins = []", "--log-level", "debug")
    served.call("forged\nline\x1b[2J")
    assert served.output.splitlines()[-1].endswith(r"debug   anonymous: tools/call forged\nline\x1b[2J")


async def test_a_silent_call_is_kept_alive_and_ends_as_an_event(monkeypatch):
    monkeypatch.setattr(exchange, "KEEP_ALIVE", 0.01)
    sent, pinged = [], anyio.Event()

    async def send(message):
        sent.append(message)
        if message.get("more_body"):
            pinged.set()

    async def slow_app(scope, receive, send):
        await pinged.wait()
        await JSONResponse({"id": 1})(scope, receive, send)

    idle = anyio.Event().wait
    answering = exchange.Exchange(idle, send, anyio.CancelScope(), may_stream=True)
    await answering.serve(slow_app, {"type": "http"}, idle, Timers())
    assert (b"content-type", b"text/event-stream") in sent[0]["headers"]
    assert sent[1]["body"] == b": ping\r\n\r\n"
    assert sent[-1] == {"type": "http.response.body", "body": b'event: message\r\ndata: {"id":1}\r\n\r\n'}
