import asyncio
import json

import pytest

from regleta.upstream import supervisor
from tests.support.clients import error_of, text_of
from tests.support.mounting import free_port, http_mount, probe_on_port, value_of, when_ready
from tests.support.processes import eventually
from tests.support.unruly_http import unruly_on_http


@pytest.fixture
def server():
    with unruly_on_http() as running:
        yield running


def config_for(server, more=""):
    return "plugins = []" + http_mount("u", f"{server.base}/mcp", more)


def test_a_server_sees_its_own_credentials_and_nothing_of_the_caller(serve, server):
    served = serve('admin_key = "admin-key"\n' + config_for(server, 'headers = { X-Api-Key = "own-secret" }'))
    private = {"Cookie": "caller=1", "X-Forwarded-For": "caller", "User-Agent": "caller"}
    seen = value_of(served.post("tools/call", {"name": "u_seen"}, "admin-key", private).json())
    headers = {name.lower(): value for name, value in seen["headers"].items()}
    assert headers["x-api-key"] == "own-secret"
    assert not any(word in json.dumps(headers) for word in ("admin", "caller", "authorization"))


@pytest.mark.parametrize("status", [404, 400])
async def test_a_forgotten_session_is_opened_again_and_the_call_runs_once(connect, server, status):
    server.forgotten_status = status
    async with connect(config_for(server)) as client:
        server.sessions.clear()
        assert value_of(await client.call_tool("u_pid"))
        assert (server.calls, len(server.sessions)) == (["pid"], 1)
    assert server.sessions == set()


async def test_a_call_whose_answer_is_lost_is_not_sent_again(connect, server):
    async with connect(config_for(server)) as client:
        server.next_call = "drop"
        assert "it was not sent again" in text_of(await client.call_tool("u_remember"))
        assert value_of(await client.call_tool("u_pid"))
    assert server.calls == ["remember", "pid"]


async def test_a_stream_that_ends_early_is_taken_up_again(connect, server):
    async with connect(config_for(server)) as client:
        server.next_call = "postpone"
        assert value_of(await client.call_tool("u_pid"))
    assert server.calls == ["pid"]


async def test_a_server_that_hangs_up_on_a_ping_keeps_its_session(connect, server, monkeypatch):
    monkeypatch.setattr(supervisor, "PING_AFTER", 0.05)
    server.mcp.quirks = ["ignores-ping"]
    async with connect(config_for(server)) as client:
        sessions = set(server.sessions)
        await asyncio.sleep(0.3)
        assert value_of(await client.call_tool("u_pid"))
        assert server.sessions == sessions


def oauth(server, secret):
    server.tokens = set()
    return f'oauth = {{ issuer = "{server.base}", client_id = "gateway", client_secret = "{secret}" }}'


async def test_oauth_gets_a_token_and_a_new_one_when_it_is_revoked(connect, server):
    async with connect(config_for(server, oauth(server, "client-secret"))) as client:
        assert value_of(await client.call_tool("u_pid"))
        assert len(server.tokens) == 1
        server.tokens.clear()
        assert value_of(await client.call_tool("u_pid"))
    assert server.calls == ["pid", "pid"]


def test_failures_name_their_cause_and_no_secret(configure, regleta, server):
    with unruly_on_http() as elsewhere, unruly_on_http() as moved:
        configure(
            config_for(server, oauth(server, "wrong-secret"))
            + http_mount("keyless", f"{server.base}/mcp?api_key=query-secret")
            + http_mount("down", f"http://user:url-secret@127.0.0.1:{free_port()}/path-secret")
            + http_mount("sse", f"{moved.base}/sse")
            + http_mount("near", f"{moved.base}/moved?/mcp")
            + http_mount("far", f"{moved.base}/moved?{elsewhere.base}/mcp")
        )
        done = regleta("check", "--json", env={"LOG_LEVEL": "debug"})
        assert elsewhere.sessions == set()
    errors = {mount["name"]: mount["error"] for mount in json.loads(done.stdout)}
    assert errors["near"] is None
    causes = {
        "u": "OAuth failed",
        "keyless": "401",
        "down": "Cannot connect",
        "sse": "404",
        "far": "another origin",
    }
    assert {name: errors[name] for name, cause in causes.items() if cause not in errors[name]} == {}
    assert "-secret" not in done.stdout + done.stderr


def test_a_server_that_starts_late_or_restarts_comes_back_by_itself(serve):
    http, sse = free_port(), free_port()
    served = serve(
        "plugins = []"
        + http_mount("modern", f"http://127.0.0.1:{http}/mcp")
        + http_mount("legacy", f"http://127.0.0.1:{http}/mcp", 'protocol = "legacy"')
        + http_mount("sse", f"http://127.0.0.1:{sse}/sse")
    )
    names = ("modern", "legacy", "sse")
    for name in names:
        assert "Cannot connect" in eventually(lambda name=name: served.mounts()[name]["error"])
    for _ in range(2):
        with probe_on_port("streamable-http", http), probe_on_port("sse", sse):
            when_ready(served)
            for name in names:
                echoed = served.call(f"{name}_echo", {"value": 1})
                assert echoed["result"]["structuredContent"] == {"value": 1}
        eventually(lambda: all(served.mounts()[name]["state"] == "failed" for name in names))
        for name in names:
            assert "is not available" in served.call(f"{name}_echo")["result"]["content"][0]["text"]
    assert "Traceback" not in served.output


@pytest.mark.parametrize("status", [400, 403, 429, 500])
async def test_a_calls_own_error_passes_whatever_its_status_and_the_session_stays(connect, server, status):
    async with connect(config_for(server)) as client:
        sessions, server.next_call = set(server.sessions), status
        assert (await error_of(client.call_tool("u_remember"))).code == 7
        assert value_of(await client.call_tool("u_pid"))
        assert (server.calls, server.sessions) == (["remember", "pid"], sessions)
