"""The audit says who called, from where, and why a call did not succeed."""

import json

import pytest
from mcp import types

from regleta.masking import Secrets
from regleta.pipeline.reasons import without_data
from tests.support.clients import over_http, over_stdio

PLUGIN = """
import asyncio, json
from fastapi import APIRouter
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

def regleta_server():
    server = MCPServer("shop")
    for name in ("buy", "drop", "secret", "wipe"):
        server.add_tool(lambda item="": "done", name=name, description="Does it.")

    @server.tool()
    async def find(who: str, password: str = "") -> str:
        raise ToolError(f"Nobody is called {who} {password}. Ask ana@example.com.\\nRow: 5000")

    @server.tool()
    async def stall() -> str:
        await asyncio.Event().wait()

    @server.tool(structured_output=False)
    async def deep() -> str:
        text = "ana@example.com"
        for _ in range(18):
            text = json.dumps({"inner": text})
        return text

    return server

def regleta_routes():
    return APIRouter()
"""
CONFIG = """
admin_key = "admin-key"
audit_arguments = ["shop"]
mounts.shop = { plugin = "shop", tools.secret.hidden = true }
mounts.other = { plugin = "shop", timeout = 0.05 }
groups.staff = { deny = ["absent_*", "DROP"] }
agents.reader = { key = "reader-key", allow = ["shop"], read_only = true }
agents.slow = { key = "slow-key", allow = ["shop"], rate = "1/day" }
agents.careful = { key = "careful-key", allow = ["*"], redact = ["emails"] }

[agents.bot]
key = "bot-key"
groups = ["staff"]
allow = ["shop", "other_find", "other_stall"]
deny = ["shop_w*"]
arguments.shop_buy.item = ["tea"]
"""
ANA = {"who": "Marta Vidal", "password": "hunter2"}
REASONS = [
    ("bot", "shop_wipe", {}, "denied", "Denied by 'shop_w*' in `deny` of [agents.bot]."),
    ("bot", "shop_drop", {"item": "x"}, "denied", "Denied by 'DROP' in `deny` of [groups.staff]."),
    ("bot", "other_buy", {}, "denied", "No `allow` entry of [agents.bot], [groups.staff] covers it."),
    ("bot", "shop_secret", {"item": "y"}, "denied", "Hidden by [mounts.shop.tools.secret]."),
    ("bot", "shop_absent", {}, "error", "There is no such tool."),
    ("bot", "shop_buy", {"item": "gin"}, "denied", "`item` for 'shop_buy' in `arguments` of [agents.bot]."),
    ("bot", "other_stall", {}, "error", "other_stall timed out"),
    ("bot", "shop_find", ANA, "error", "Nobody is called Marta Vidal ***. Ask ana@example.com."),
    ("bot", "other_find", ANA, "error", "Nobody is called *** *** ***. Ask"),
    ("careful", "other_find", ANA, "error", "Ask [redacted: email"),
    ("reader", "shop_buy", {}, "denied", "[agents.reader] has `read_only`."),
    ("slow", "shop_buy", {}, "ok", ""),
    ("slow", "shop_buy", {"item": "rate limit"}, "limited", "Rate limit reached: slow may make 1 calls"),
]


@pytest.fixture
def served(serve, install):
    install("shop", PLUGIN)
    return serve(CONFIG)


def newest(served):
    return served.items("audit?limit=1", "admin-key")[0]


def test_a_row_names_the_rule_or_the_error(served, regleta):
    answers = {}
    for agent, tool, arguments, outcome, reason in REASONS:
        answers[tool] = served.call(tool, arguments, f"{agent}-key")
        row = newest(served)
        assert (row["name"], row["outcome"], row["reason"] is None) == (tool, outcome, not reason)
        assert reason in (row["reason"] or "")
        assert "5000" not in (row["reason"] or "")
        masked = {name: "***" if name == "password" else value for name, value in arguments.items()}
        assert row["arguments"] == (masked if tool.startswith("shop") else None)
    for tool in ("shop_wipe", "shop_secret", "shop_absent"):
        assert "Unknown tool" in str(answers[tool])
        assert "agents." not in str(answers[tool])
    assert served.get("/plugins/other/x", "bot-key").status_code == 404
    assert newest(served)["reason"].startswith("No `allow` entry of [agents.bot]")

    refused = served.items("audit?outcome=denied,limited", "admin-key")
    assert ({row["outcome"] for row in refused}, len(refused)) == ({"denied", "limited"}, 8)
    assert served.items("audit?outcome=denied&outcome=limited", "admin-key") == refused
    wrong = served.get("/admin/api/audit?outcome=ok,nope", "admin-key")
    assert (wrong.is_client_error, "'nope' is not an outcome" in wrong.text) == (True, True)
    assert served.items("audit/agents", "admin-key") == ["bot", "careful", "reader", "slow"]
    assert served.items("audit?reason=rate*&address=127.0.0.1&credential=config", "admin-key") == refused[1:2]
    assert served.items("audit?client=another", "admin-key") == []
    after = refused[3]["id"]
    export = served.get(f"/admin/api/audit/export?outcome=denied,limited&after_id={after}", "admin-key").text
    assert list(map(json.loads, export.splitlines())) == refused[2::-1]
    assert regleta("audit", "--outcome", "denied,limited", "--after-id", str(after)).stdout == export


async def test_a_row_names_the_credential_the_address_and_the_client(served, regleta):
    def origin():
        row = newest(served)
        return row["credential"], row["address"], row["client"]

    issued = served.change("keys", "admin-key", {"agent": "careful"}).json()
    assert origin()[:2] == ("config", "127.0.0.1")
    by_key = f"key:{issued['id']}", "127.0.0.1"
    for mode in ("auto", "legacy"):
        described = types.Implementation(name=f"Caña {mode}", version="1.2")
        async with over_http(served, issued["key"], mode=mode, client_info=described) as client:
            await client.call_tool("shop_buy")
            assert origin() == (*by_key, f"Caña {mode} 1.2")
    item = {"type": "function_call", "call_id": "1", "name": "shop_buy", "arguments": "{}"}
    headers = {"Authorization": f"Bearer {issued['key']}", "User-Agent": "loop/3"}
    served.http.post(f"{served.base}/openai/call", json=item, headers=headers)
    assert origin() == (*by_key, "loop/3")
    served.post("tools/call", {"name": "shop_buy"}, issued["key"], {"User-Agent": "x bot-key " + "y" * 900})
    assert origin() == (*by_key, "x *** " + "y" * 194)
    assert regleta("keys", "revoke", issued["id"]).returncode == 0
    assert origin() == ("local", None, None)
    async with over_stdio("--agent", "careful", mode="legacy", client_info=described) as client:
        await client.call_tool("shop_buy")
    assert origin() == ("local", None, "Caña legacy 1.2")


def test_a_row_in_a_session_names_the_key_of_its_own_request(serve, install):
    install("shop", PLUGIN)
    served = serve(f"legacy_sessions = true{CONFIG}")
    issued = served.change("keys", "admin-key", {"agent": "careful"}).json()

    def send(key, session, **message):
        headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
        return served.http.post(served.url, json={"jsonrpc": "2.0", **message}, headers=headers | session)

    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "old", "version": "1"},
    }
    opened = send("careful-key", {}, id=1, method="initialize", params=hello)
    session = {"Mcp-Session-Id": opened.headers["mcp-session-id"]}
    send("careful-key", session, method="notifications/initialized")
    assert "done" in send(issued["key"], session, id=2, method="tools/call", params={"name": "shop_buy"}).text
    row = newest(served)
    assert (row["credential"], row["address"], row["client"]) == (f"key:{issued['id']}", "127.0.0.1", "old 1")


def test_an_answer_that_redaction_withheld_is_an_error(served):
    assert "withheld" in str(served.call("shop_deep", key="careful-key"))
    row = newest(served)
    assert (row["outcome"], row["reason"][:23]) == ("error", "The answer was withheld")


@pytest.mark.parametrize(
    ("message", "arguments", "kept"),
    [
        ("No row has MARTA_VIDAL", {"sql": "name =\n'marta vidal'"}, "No row has ***_***"),
        ("Bad 4111111111111111", {"cards": [{"number": 4111111111111111}]}, "Bad ***"),
        ("No card given", {"card": None}, "No card given"),
        ("Bad Marta", {"text": "x" * 70_000, "who": "Marta"}, "Its message is not kept"),
    ],
)
def test_an_error_does_not_bring_the_arguments_into_the_audit(message, arguments, kept):
    assert without_data(message, arguments, Secrets()).startswith(kept)
