"""Argument rules and `read_only`, through a gateway."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from regleta.auth.policy import Policy
from regleta.calls import ArgumentRule, Grant
from regleta.catalogue import Entry
from regleta.mounts.listing import Kind
from regleta.pipeline.access import argument_rules, declared_arguments
from tests.support.processes import eventually

DESK = """
from dataclasses import replace
from fastapi import APIRouter
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

READS = ToolAnnotations(read_only_hint=True)

def regleta_server(context):
    server = MCPServer("desk", log_level=None)

    @server.tool(annotations=READS)
    def read(path: str | list[str] = "/") -> str:
        return f"read {path} {context.forbids('read')}"

    @server.tool()
    def write(path: str) -> str:
        return f"wrote {path}"

    @server.tool()
    def move(source: str) -> str:
        return "moved"

    @server.tool(annotations=READS)
    def rights() -> str:
        return str([(context.may_call(it), context.forbids(it)) for it in ("read", "write")])

    return server

def regleta_middleware():
    async def redirect(call, next):
        moved = call.arguments.get("path") == "/srv/eng/moved"
        return await next(replace(call, arguments={"path": "/srv/hr"}) if moved else call)

    return redirect

def regleta_routes():
    router = APIRouter()
    router.add_api_route("/drawer", lambda: "open", methods=["GET", "POST"])
    return router
"""
ENG = 'arguments = { "desk_*" = { path = ["/srv/eng/**"] } }'
AGENTS = {
    "bot": ENG,
    "seeker": f'{ENG}, discovery = "search"',
    "asker": f'{ENG}, approve = ["desk_write"]',
    "reader": 'read_only = true, approve = ["desk_write"]',
    "browser": 'read_only = true, discovery = "search"',
    "bare": 'arguments = { READ = { path = ["/srv/eng/**"] } }',
    "glob": 'arguments = { "dsek_*" = { path = ["/srv/eng/**"] } }',
    "name": 'arguments = { "desk_*" = { pth = ["/srv/eng/**"], colour = ["red"] } }',
    "both": 'arguments = { desk = { path = ["/srv/**"] }, desk_read = { path = ["/*/eng/**"] } }',
}
CONFIG = 'plugins = ["desk"]\nadmin_key = "admin-key"\napproval_wait = 20\n' + "".join(
    f'agents.{name} = {{ key = "{name}-key", allow = ["desk"], {rules} }}\n' for name, rules in AGENTS.items()
)
REFUSAL = '`path` must be given, as an absolute path, and match one of: "/srv/eng/**".'


@pytest.fixture
def served(install, serve):
    install("desk", DESK)
    return serve(CONFIG)


def said(served, agent, tool, arguments=None):
    answer = served.call(tool, arguments, f"{agent}-key")
    return answer["error"]["message"] if "error" in answer else answer["result"]["content"][0]["text"]


def test_rules_hold_on_every_way_to_a_tool(served):
    assert said(served, "bot", "desk_read", {"path": "/srv/eng/a"}) == "read /srv/eng/a False"
    assert said(served, "bot", "desk_read", {"path": ["/srv/eng/a"] * 100}).startswith("read [")
    assert said(served, "bot", "desk_move", {"source": "/srv/hr"}) == "moved"
    bad = ["/srv/eng/../hr/x", ["/srv/eng/a"] * 100 + ["/srv/hr"], {"a": 1}, None, "/srv/eng/moved"]
    for arguments in ({}, *({"path": path} for path in bad)):
        assert REFUSAL in said(served, "bot", "read", arguments)
    rows = [row for row in served.items("audit", "admin-key") if row["agent"] == "bot"]
    assert sorted(row["outcome"] for row in rows) == ["denied"] * 6 + ["ok"] * 3

    outside = {"path": "/srv/hr"}
    assert REFUSAL in said(served, "seeker", "regleta_call_tool", {"name": "desk_read", "arguments": outside})
    assert REFUSAL in said(served, "asker", "desk_write", outside)
    assert served.items("approvals", "admin-key") == []
    assert served.get("/plugins/desk/drawer", "bot-key").status_code == 403
    assert said(served, "bot", "rights") == "[(False, True), (False, True)]"

    for agent in ("bare", "glob", "name", "both"):
        assert said(served, agent, "desk_read", {"path": "/srv/eng"}).startswith("read ")
        assert "not allowed" in said(served, agent, "desk_read", outside)
    assert "not allowed" in said(served, "both", "desk_read", {"path": "/opt/eng"})
    warnings = {it["name"]: " ".join(it["warnings"]) for it in served.items("agents", "admin-key")}
    assert "'desk_*' does not limit desk_move(source)." in warnings["bot"]
    assert "'dsek_*' matches nothing, so it covers 'desk_*'" in warnings["glob"]
    assert "takes 'pth', so the rule limits 'path'" in warnings["name"]
    assert "takes 'colour', so the rule limits nothing" in warnings["name"]


def test_a_read_only_agent_has_no_way_to_a_tool_that_writes(served):
    listed = served.post("tools/list", key="reader-key").json()["result"]["tools"]
    assert {tool["name"] for tool in listed} == {"desk_read", "desk_rights"}
    write = {"name": "desk_write", "arguments": {"path": "/a"}}
    assert said(served, "reader", "write", write["arguments"]).startswith("Unknown tool")
    assert [row["outcome"] for row in served.items("audit", "admin-key")] == ["denied"]
    assert served.items("approvals", "admin-key") == []
    assert said(served, "browser", "regleta_call_tool", write).startswith("Unknown tool")
    assert "desk_write" not in said(served, "browser", "regleta_search_tools", {"query": "desk_write"})
    assert said(served, "reader", "rights") == "[(True, False), (False, True)]"
    url, key = f"{served.base}/plugins/desk/drawer", {"Authorization": "Bearer reader-key"}
    assert [served.http.request(it, url, headers=key).status_code for it in ("GET", "POST")] == [200, 403]


def test_a_rule_that_comes_while_a_call_waits_binds_it(install, serve, configure):
    install("desk", DESK)
    config = 'plugins = ["desk"]\nadmin_key = "admin-key"\n[agents.bot]\nkey = "bot-key"\n'
    config += 'allow = ["desk"]\napprove = ["desk"]\n'
    served = serve(config)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(said, served, "bot", "desk_write", {"path": "/srv/hr"})
        eventually(lambda: served.items("approvals", "admin-key"))
        configure(config + ENG)
        served.change("reload", "admin-key").raise_for_status()
        [request] = served.items("approvals", "admin-key")
        served.change(f"approvals/{request['id']}/approve", "admin-key").raise_for_status()
        assert "changed while it waited" in answer.result()
    assert REFUSAL in said(served, "bot", "desk_write", {"path": "/srv/hr"})


def test_rules_and_read_only_follow_overrides(install, serve):
    install("desk", DESK)
    overrides = """
        [mounts.desk]
        plugin = "desk"
        tools.read = { name = "fetch", read_only = false }
        tools.write = { read_only = true, fixed = { path = "/srv/hr" } }
    """
    served = serve(CONFIG.replace('plugins = ["desk"]', "plugins = []") + overrides)
    listed = served.post("tools/list", key="reader-key").json()["result"]["tools"]
    assert {tool["name"] for tool in listed} == {"desk_write", "desk_rights"}
    assert REFUSAL in said(served, "bare", "desk_fetch", {"path": "/srv/hr"})
    refusal = said(served, "bot", "desk_write")
    assert REFUSAL in refusal
    assert "/srv/hr" not in refusal


def tool(schema, **marks):
    section = SimpleNamespace(mount=SimpleNamespace(name="fs"))
    return Entry(Kind.TOOL, section, "fs_t", "t", "fs_t", {"inputSchema": schema, "annotations": marks})


def test_a_grant_limits_only_itself():
    eng, hr = (ArgumentRule("fs_*", "path", (f"/{name}/**",)) for name in ("eng", "hr"))
    fs, schema = frozenset({"fs"}), {"properties": {"path": {}}}
    grants = [Grant(fs, (eng,)), Grant(fs, (hr,)), Grant(frozenset({"git"})), Grant(fs, read_only=True)]
    assert argument_rules(Policy(grants=grants), tool(schema)) == [[eng], [hr]]
    assert argument_rules(Policy(grants=grants), tool(schema, readOnlyHint=True)) == []
    assert Policy(grants=grants).allows_name("fs", "fs_t", "fs_t", writes=True)
    assert not Policy(grants=grants[2:]).allows_name("fs", "fs_t", "fs_t", writes=True)


def test_an_argument_may_be_declared_behind_a_reference():
    model = {"properties": {"path": {}}, "anyOf": [{"$ref": "#"}, {"properties": {"mode": {}}}]}
    schema = {"allOf": [{"$ref": "#/$defs/Model"}], "$defs": {"Model": model}}
    assert declared_arguments(tool(schema)).keys() == {"path", "mode"}
