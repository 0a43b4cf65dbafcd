"""An older client cancels by notification, with no session: at one process, at workers and at replicas."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import anyio
import httpx2
import pytest

from tests.support.clients import over_http, until
from tests.support.mounting import stdio_mount, when_ready
from tests.support.processes import eventually, serving

# It leaves a file for each call that begins or is cancelled, and answers none.
SERVER = """
import json, pathlib, sys
calls = {}
for message in map(json.loads, sys.stdin):
    method, params = message.get("method"), message.get("params", {})
    if method in ("tools/call", "prompts/get"):
        calls[message["id"]] = params["arguments"]["mark"]
        pathlib.Path(params["arguments"]["mark"] + ".began").touch()
    elif method == "notifications/cancelled":
        pathlib.Path(calls[params["requestId"]] + ".cancelled").touch()
    elif "id" in message:
        result = {
            "protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "prompts": {}}, "serverInfo": {},
            "tools": [{"name": "wait", "inputSchema": {}}], "prompts": [{"name": "wait"}],
        }
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
KEY, OTHER_KEY, ADMIN = (f"{name}-key-0123456789abcdef" for name in ("one", "two", "admin"))
CONFIG = f"""
plugins = []
agents.one = {{ key = "{KEY}", allow = ["*"] }}
agents.two = {{ key = "{OTHER_KEY}", allow = ["*"] }}
agents.boss = {{ key = "{ADMIN}", admin = true }}
""" + stdio_mount("s", "-S", "-c", SERVER, more='protocol = "legacy"\ntimeout = 20')
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    with ExitStack() as running:

        def started(*flags, env=None):
            folder = tmp_path_factory.mktemp("cancelling")
            (folder / "regleta.toml").write_text(CONFIG)
            return when_ready(running.enter_context(serving(folder, *flags, env=env)), key=ADMIN)

        yield started


@pytest.fixture(scope="module")
def served(start, redis_server):
    return start(env={"REGLETA_REDIS_URL": redis_server.url(9)})


def handshake(served):
    return served.post("initialize", HELLO, KEY).headers["mcp-session-id"]


def post(served, session, key=KEY, accept="application/json, text/event-stream", timeout=30, **message):
    """On a new connection, which any worker may get."""
    headers = {"authorization": f"Bearer {key}", "mcp-protocol-version": "2025-11-25", "accept": accept}
    headers |= {"mcp-session-id": session} if session else {}
    with httpx2.Client(trust_env=False, verify=False, timeout=timeout) as http:
        return http.post(served.url, json={"jsonrpc": "2.0", **message}, headers=headers)


def begin(threads, served, session, mark, method="tools/call", **options):
    params = {"name": "s_wait", "arguments": {"mark": str(mark)}}
    answer = threads.submit(post, served, session, id=7, method=method, params=params, **options)
    eventually(mark.with_suffix(".began").exists)
    return answer


def cancel(served, session, request=7, key=KEY):
    answer = post(served, session, key, method="notifications/cancelled", params={"requestId": request})
    assert answer.status_code == 202


@pytest.mark.parametrize("method", ["tools/call", "prompts/get"])
def test_only_the_senders_own_call_is_cancelled(served, tmp_path, method):
    mine, theirs = handshake(served), handshake(served)
    with ThreadPoolExecutor() as threads:
        my_call = begin(threads, served, mine, tmp_path / "mine", method)
        their_call = begin(threads, served, theirs, tmp_path / "theirs", method, accept="application/json")
        cancel(served, None)
        cancel(served, theirs, "7")
        cancel(served, theirs, [7])
        cancel(served, theirs, key=OTHER_KEY)
        cancel(served, mine)
        assert (my_call.result(10).status_code, my_call.result().text) == (200, "")
        eventually((tmp_path / "mine.cancelled").exists, 10)
        assert not their_call.done()
        assert not (tmp_path / "theirs.cancelled").exists()
        cancel(served, theirs)
        assert their_call.result(10).json()["error"]["code"] == -32800

    def outcomes():
        return [row["outcome"] for row in served.items("audit", ADMIN) if row["method"] == method]

    eventually(lambda: outcomes() == ["cancelled"] * 2, 10)


async def test_the_sdks_client_cancels(served, tmp_path):
    async with over_http(served, KEY, mode="legacy") as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "s_wait", {"mark": str(tmp_path / "it")})
            await until((tmp_path / "it.began").exists)
            tasks.cancel_scope.cancel()
        with anyio.fail_after(10):
            await until((tmp_path / "it.cancelled").exists)
        assert (await client.list_tools()).tools


def test_a_cancellation_reaches_another_replica(served, start, redis_server, tmp_path):
    other, session = start(env={"REGLETA_REDIS_URL": redis_server.url(9)}), handshake(served)
    with ThreadPoolExecutor() as threads:
        begin(threads, other, session, tmp_path / "it")
        cancel(served, session)
        eventually((tmp_path / "it.cancelled").exists, 10)


def test_a_cancellation_reaches_another_worker_without_redis(start, tmp_path):
    served = start("--workers", "2")
    with ThreadPoolExecutor() as threads:
        for turn in range(10):
            session = handshake(served)
            begin(threads, served, session, tmp_path / str(turn))
            cancel(served, session)
            eventually((tmp_path / f"{turn}.cancelled").exists, 10)


def test_without_a_session_id_a_key_cancels_its_only_such_call(start, tmp_path):
    served = start()
    with ThreadPoolExecutor(4) as threads:
        session = handshake(served)
        in_session = begin(threads, served, session, tmp_path / "in_session")
        theirs = begin(threads, served, None, tmp_path / "theirs", key=OTHER_KEY, timeout=2)
        mine = begin(threads, served, None, tmp_path / "mine")
        cancel(served, None, key=ADMIN)
        cancel(served, None)
        assert mine.result(5).text == ""
        eventually((tmp_path / "mine.cancelled").exists, 10)
        twin = begin(threads, served, None, tmp_path / "twin", key=OTHER_KEY, timeout=1)
        cancel(served, None, key=OTHER_KEY)
        assert not wait([in_session, theirs, twin], 0.2).done
        cancel(served, session)


def test_among_replicas_a_cancellation_needs_a_session_id(served, tmp_path):
    with ThreadPoolExecutor() as threads:
        params = {"name": "s_wait", "arguments": {"mark": str(tmp_path / "it")}}
        call = threads.submit(post, served, None, timeout=1, id=7, method="tools/call", params=params)
        eventually((tmp_path / "it.began").exists)
        cancel(served, None)
        assert isinstance(call.exception(), httpx2.ReadTimeout)
