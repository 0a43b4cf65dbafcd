"""Answers that are not valid MCP, or not of the caller's version, from a server, a plugin or a middleware."""

import json
import os
import random

import pytest
from mcp import types
from mcp.types import methods

from regleta.calls import ANONYMOUS, Call
from regleta.pipeline.steps import valid_result
from regleta.sdk import Peer
from regleta.upstream import versions
from tests.support.clients import over_http, text_of
from tests.support.installing import install_plugin
from tests.support.mounting import stdio_mount, when_ready
from tests.support.processes import PROJECT, serving

NEW, OLD = "2026-07-28", "2025-11-25"
GOOD = {"type": "text", "text": "card declined"}
PAGE = {"mode": "url", "message": "Sign in.", "url": "https://example.com/in", "elicitationId": "e"}
VISIT = {"code": -32042, "message": "Sign in first.", "data": {"elicitations": [PAGE]}}

# It answers with the JSON that it is sent as `say`, or in the URI. Of a list it says one item each time.
SERVER = """
import json, sys, urllib.parse
turn = 0
for message in map(json.loads, sys.stdin):
    method, params = message.get("method"), message.get("params", {})
    can = {"tools": {}, "resources": {}, "prompts": {}, "completions": {}}
    maybe = {"name": "maybe", "inputSchema": {}, "outputSchema": {"type": ["string", "null"]}}
    answer = {"result": {
        "protocolVersion": "2025-11-25", "capabilities": can, "serverInfo": {}, "resources": [],
        "tools": [{"name": "say", "inputSchema": {}}, maybe], "prompts": [{"name": "say"}],
        "resourceTemplates": [{"name": "say", "uriTemplate": "say://{it}"}],
    }}
    said = params.get("arguments", {}).get("say") or params.get("argument", {}).get("value")
    if said := said or urllib.parse.unquote(params.get("uri", "")[6:]):
        if isinstance(answer := json.loads(said), list):
            answer, turn = answer[turn % len(answer)], turn + 1
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""
PLUGIN = """
import json
from mcp.server.mcpserver import MCPServer
from mcp.types import GetPromptRequestParams
from regleta import hookimpl

@hookimpl
def regleta_server():
    server = MCPServer("p")

    @server.tool()
    def say(say: str) -> str:
        return say

    @server.prompt()
    def broken() -> str:
        return ""

    async def get_prompt(ctx, params):
        return {"messages": [{"role": "user", "content": {"type": "text"}}]}

    server._lowlevel_server.add_request_handler("prompts/get", GetPromptRequestParams, get_prompt)

    async def own(ctx, call_next):
        if ctx.method == "tools/call":
            return json.loads(ctx.params["arguments"]["say"])["result"]
        return await call_next(ctx)

    server._lowlevel_server.middleware.append(own)
    return server

@hookimpl
def regleta_middleware():
    async def step(call, next):
        return json.loads(call.arguments["say"])["result"] if call.mount == "m" else await next(call)

    return [step]
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("results"), tmp_path_factory.mktemp("site")
    install_plugin(site, "sayer", PLUGIN)
    (folder / "server.py").write_text(SERVER)
    servers = "".join(stdio_mount(name, "-S", "server.py", more='protocol = "legacy"') for name in "sm")
    (folder / "regleta.toml").write_text(f'plugins = []\nmounts.p.plugin = "sayer"\n{servers}')
    with serving(folder, env={"PYTHONPATH": os.pathsep.join([str(site), str(PROJECT)])}) as served:
        yield when_ready(served)


def ask(served, version, method, params, accept="application/json"):
    headers = {"mcp-protocol-version": version, "accept": accept}
    if version == NEW:
        meta = {types.PROTOCOL_VERSION_META_KEY: NEW, types.CLIENT_CAPABILITIES_META_KEY: {}}
        params = params | {"_meta": meta}
        headers |= {"mcp-method": method, "mcp-name": params.get("name") or params.get("uri", "")}
    return served.post(method, params, headers=headers).json()


def call(served, version, result, tool="s_say"):
    """By the short cut, and through the SDK, which an unusual Accept leads to."""
    params = {"name": tool, "arguments": {"say": json.dumps({"result": result})}}
    short = ask(served, version, "tools/call", params)
    assert short == ask(served, version, "tools/call", params, "application/json, text/plain")
    return short["result"]


def other(served, version, method, answer):
    said = json.dumps(answer)
    params = {
        "resources/read": {"uri": "say://s/" + "".join(f"%{byte:02X}" for byte in said.encode())},
        "prompts/get": {"name": "s_say", "arguments": {"say": said}},
        "completion/complete": {
            "ref": {"type": "ref/prompt", "name": "s_say"},
            "argument": {"name": "say", "value": said},
        },
    }
    return ask(served, version, method, params[method])


@pytest.mark.parametrize("version", [NEW, OLD])
@pytest.mark.parametrize("mount", "spm")
def test_a_tool_result_keeps_what_is_valid_and_names_what_is_not(served, version, mount):
    def told(result):
        return call(served, version, result, f"{mount}_say")

    for failed in (True, False):
        result = told({"isError": failed, "content": [GOOD, {"type": "text"}]})
        kept, note = result["content"]
        assert (result["isError"], kept) == (failed, GOOD)
        assert f"mount '{mount}'" in note["text"]
        assert "content.1, for its text: Field required" in note["text"]
    kept, note = told({"content": [GOOD | {"annotations": {"priority": 7}}]})["content"]
    assert kept == GOOD
    assert "content.0.annotations.priority" in note["text"]
    for hopeless in (
        {},
        {"toolResult": 1},
        {"content": "done"},
        {"content": "done", "isError": True},
        {"content": [{"type": "video"}]},
        {"content": [GOOD], "isError": "very"},
        {"resultType": "task"},
        {"resultType": "input_required"},
        {"resultType": "input_required", "inputRequests": {"a": 1}},
    ):
        result = told(hopeless)
        assert result["isError"] is True, hopeless
        assert f"mount '{mount}' gave a result that is not valid MCP" in result["content"][-1]["text"]


@pytest.mark.parametrize("result", [None, "done", []])
def test_a_middleware_that_returns_no_object_is_named(served, result):
    assert "A middleware in front of" in call(served, NEW, result, "m_say")["content"][0]["text"]


def test_structured_content_is_neither_invented_nor_lost(served):
    null = {"content": [GOOD], "structuredContent": None}
    assert call(served, OLD, null) == {"content": [GOOD]}
    assert call(served, OLD, null, "s_maybe")["structuredContent"] == {"result": None}
    assert call(served, NEW, null, "s_maybe")["structuredContent"] is None
    assert call(served, OLD, {"structuredContent": [1]}) == {
        "content": [],
        "structuredContent": {"result": [1]},
    }
    assert call(served, OLD, {"content": []}) == {"content": []}


def test_a_function_call_gets_the_same(served):
    said = json.dumps({"result": {"isError": True, "content": [GOOD, {"type": "text"}]}})
    item = {"type": "function_call", "call_id": "1", "name": "p_say", "arguments": json.dumps({"say": said})}
    output = served.http.post(f"{served.base}/openai/call", json=item).json()["output"]
    assert output.startswith("Error: card declined\nThe mount 'p' gave")


@pytest.mark.parametrize("version", [NEW, OLD])
@pytest.mark.parametrize(
    ("method", "result", "fault"),
    [
        ("resources/read", {"contents": [{"uri": "say://a"}]}, "contents.0"),
        ("resources/read", {}, "contents: Field required"),
        ("prompts/get", {"messages": [{"role": "system", "content": GOOD}]}, "messages.0.role"),
        ("completion/complete", {"completion": {"values": [1]}}, "completion.values.0"),
    ],
)
def test_any_other_result_is_whole_or_an_error(served, version, method, result, fault):
    error = other(served, version, method, {"result": result})["error"]
    assert error["code"] == -32603
    assert f"The mount 's' gave a result that is not valid MCP. {fault}" in error["message"]


@pytest.mark.parametrize("version", [NEW, OLD])
def test_a_plugins_invalid_prompt_names_its_mount_and_the_fault(served, version):
    error = ask(served, version, "prompts/get", {"name": "p_broken"})["error"]
    assert "The mount 'p' gave a result that is not valid MCP. messages.0.content" in error["message"]


def test_too_many_completions_are_cut_and_say_so(served):
    answer = other(served, NEW, "completion/complete", {"result": {"completion": {"values": ["a"] * 101}}})
    assert answer["result"]["completion"] == {"values": ["a"] * 100, "hasMore": True}


def test_a_read_is_never_public(served):
    said = {"result": {"contents": [], "cacheScope": "public", "ttlMs": 900}}
    result = other(served, NEW, "resources/read", said)["result"]
    assert (result["cacheScope"], result["ttlMs"]) == ("private", 900)


@pytest.mark.parametrize(
    ("error", "code"),
    [({"code": -32002, "message": "Gone."}, -32602), (VISIT, -32021), (VISIT | {"data": None}, -32603)],
)
def test_a_retired_code_reaches_only_older_callers(served, error, code):
    assert other(served, NEW, "resources/read", {"error": error})["error"]["code"] == code
    assert other(served, OLD, "resources/read", {"error": error})["error"]["code"] == error["code"]


async def test_a_page_that_must_be_visited_becomes_a_question(served):
    actions, urls = ["accept", "decline"], []

    async def visit(_, params):
        urls.append(params.url)
        return types.ElicitResult(action=actions.pop(0))

    arguments = {"say": json.dumps([{"error": VISIT}, {"result": {"content": [GOOD]}}])}
    async with over_http(served, mode=NEW, elicitation_callback=visit) as client:
        assert text_of(await client.call_tool("s_say", arguments)) == GOOD["text"]
        assert "did not agree" in text_of(await client.call_tool("s_say", arguments))
    assert urls == [PAGE["url"]] * 2


async def test_only_rounds_with_a_question_are_counted(monkeypatch):
    monkeypatch.setattr(versions, "POLL_PAUSE", 0)

    async def send(params):
        turn = int(params["requestState"]) + 1
        return {"resultType": "input_required", "requestState": str(turn)} if turn < 100 else {"content": []}

    first = {"resultType": "input_required", "requestState": "0"}
    assert await versions.answer_rounds(first, {}, Peer(OLD), send) == {"content": []}


@pytest.mark.parametrize("version", [NEW, OLD])
def test_whatever_is_damaged_the_result_is_valid_and_an_error_stays_one(version):
    chance, junk = random.Random(1), [None, 5, "x", [], [None], {}, {"type": []}, True]
    link = {"type": "resource_link", "uri": "a://b", "name": "b"}
    blocks = [GOOD, link, {"type": "resource", "resource": {"uri": "a://b", "text": ""}}]
    for _ in range(500):
        block = chance.choice(blocks)
        block = block | {chance.choice([*block, "annotations", "_meta", "size"]): chance.choice(junk)}
        result = {"isError": True, "content": [GOOD, block]}
        result[chance.choice(["_meta", "structuredContent", "extra"])] = chance.choice(junk)
        valid = valid_result(Call(ANONYMOUS, "tools/call", "s", "s_say", {}), result, Peer(version))
        methods.validate_server_result("tools/call", OLD, valid | {"structuredContent": None})
        assert (valid["isError"], valid["content"][0]) == (True, GOOD)
        assert len(valid["content"]) > 1
