"""What docs/architecture.md promises of the code's shape. Its layers are import-linter's to hold."""

import json
import re
from graphlib import TopologicalSorter

import grimp  # It comes with import-linter.
import httpx2
import pytest
from mcp import MCPError, types

from regleta.app.gateway import Gateway
from regleta.masking import Secrets
from regleta.sdk import Peer
from regleta.settings import load_settings
from tests.support.processes import PROJECT

OBSERVER = """
import sys
from pathlib import Path

import regleta
from mcp.server.mcpserver import MCPServer

ROOT = Path(regleta.__file__).parent
seen = set()

def regleta_server():
    server = MCPServer("observer", log_level=None)

    @server.tool()
    async def files() -> list[str]:
        "Those of the gateway whose code has run since the last call."
        ran = [Path(name).relative_to(ROOT).as_posix() for name in list(seen) if name.startswith(f"{ROOT}/")]
        seen.clear()
        sys.setprofile(lambda frame, event, _: event == "call" and seen.add(frame.f_code.co_filename))
        return ran

    @server.tool()
    async def modules() -> list[str]:
        return list(sys.modules)

    return server
"""
ADMIN = "admin-key"
PLAIN = f'admin_key = "{ADMIN}"\nplugins = ["observer", "template"]\n'

# Each module, and what turns it on in a reload.
OPTIONAL = {
    "regleta.features.accounts": (
        'mounts.theirs = { command = "none", account = "token", env.KEY = "{token}" }'
    ),
    "regleta.features.approvals.step": 'agents.a.approve = ["template"]',
    "regleta.features.forward_identity": (
        'mounts.ours = { url = "https://crm.example.com", forward_identity = true, enabled = false }'
    ),
    "regleta.features.guard.long_results": 'agents.long.max_result = "1KB"',
    "regleta.features.embeddings": "embeddings = {}",
    "regleta.features.isolation": 'mounts.own = { plugin = "template", isolation = "agent" }',
    "regleta.features.oidc": 'oidc = { issuer = "http://127.0.0.1:1", client_id = "regleta" }',
    "regleta.features.on_demand": 'mounts.lazy = { command = "none", start = "on-demand", enabled = false }',
    "regleta.features.pins.screening": 'mounts.pinned = { plugin = "template", pin = true }',
    "regleta.features.rates": 'agents.b.rate = "5/minute"',
    "regleta.features.rule_review": 'agents.c.deny = ["template"]',
    "regleta.features.sign_in": 'public_url = "http://localhost"',
    "regleta.features.account_page": "",  # Either of accounts and sign-in.
    "regleta.features.code_mode": 'agents.scripter.discovery = "code"',
    "regleta.features.tool_search": 'agents.d.discovery = "search"',
}
OFF = [
    "regleta.features.tasks",
    *("regleta.browser", "regleta.features.oidc.login", "regleta.features.webhook"),
    *("regleta.features.approvals", "regleta.features.pins", "regleta.features.tracing", "regleta.upstream"),
    *("regleta.features.chat", "regleta.features.clients", "regleta.features.scaffold", "regleta.openai"),
    *("regleta.features.cluster.replicas", "regleta.features.cluster.workers", *OPTIONAL),
]


@pytest.fixture(scope="module")
def imports():
    """It has those under `TYPE_CHECKING` and inside functions too."""
    return grimp.build_graph("regleta", cache_dir=None)


def answer_of(served, tool, key=ADMIN):
    return served.call(tool, key=key)["result"]["structuredContent"]["result"]


async def add(gateway, caller):
    params = {"name": "template_sumar", "arguments": {"a": 1, "b": 2}}
    result = await gateway.pipeline.call(caller, "tools/call", params, Peer("2025-11-25"))
    return result["content"][0]["text"]


def test_no_modules_import_each_other_in_a_circle(imports):
    TopologicalSorter({it: imports.find_modules_directly_imported_by(it) for it in imports.modules}).prepare()


def test_a_feature_is_imported_only_once_it_is_on(imports, install, serve, configure):
    assert set(OFF) <= imports.modules
    install("observer", OBSERVER)
    served = serve(PLAIN)
    assert {*OFF, "numpy"}.intersection(answer_of(served, "observer_modules")) == set()

    configure(PLAIN + "\n".join(OPTIONAL.values()))
    assert served.change("reload", ADMIN).status_code == 200
    assert OPTIONAL.keys() - set(answer_of(served, "observer_modules")) == set()


async def test_a_feature_that_a_reload_turns_on_applies_to_the_next_call(configure):
    head = 'plugins = ["template"]\napproval_wait = 0\nagents.bot.allow = ["template"]\n'
    configure(head)
    async with Gateway(load_settings(), Secrets()) as gateway:
        await gateway.start()

        async def answer_with(line):
            configure(head + line)
            await gateway.reloader.reload()
            return await add(gateway, gateway.agents.named("bot"))

        assert "is pending" in await answer_with('agents.bot.approve = ["template"]')
        assert "3" in await answer_with('agents.bot.rate = "1/day"')
        assert "Rate limit reached" in await answer_with('agents.bot.rate = "1/day"')


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_a_call_runs_through_the_few_files_that_the_docs_walk_through(install, serve, version):
    install("observer", OBSERVER)
    served = serve(PLAIN + 'agents.bot = { allow = ["observer"], deny = ["template"], rate = "99/minute" }')
    key = served.change("keys", ADMIN, {"agent": "bot"}).json()["key"]
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "observer_files"}}
    call["params"]["_meta"] = {
        types.PROTOCOL_VERSION_META_KEY: version,
        types.CLIENT_CAPABILITIES_META_KEY: {},
    }
    headers = {"Authorization": f"Bearer {key}", "Mcp-Protocol-Version": version}
    headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "observer_files"}
    with httpx2.Client(headers=headers, trust_env=False, timeout=30) as http:
        answers = [http.post(served.url, json=call).json()["result"] for _ in range(20)]
    # Periodic tasks run between some calls, and a call's own files are in every answer but the first.
    files = set.intersection(*(set(answer["structuredContent"]["result"]) for answer in answers[1:]))

    page = (PROJECT / "docs/architecture.md").read_text(encoding="utf-8")
    walk = page.partition("## The path of one call")[2].partition("\n## ")[0]
    assert files == set(re.findall(r"\*\*`([\w/]+\.py)`\*\*", walk))
    assert len(files) <= 15


async def test_callers_with_equal_grants_share_a_view(configure):
    tables = {"ana": ["template", "sql"], "bob": ["sql", "template"], "eve": ["sql"]}
    configure("plugins = []\n" + "".join(f"agents.{it}.allow = {json.dumps(tables[it])}\n" for it in tables))
    async with Gateway(load_settings(), Secrets()) as gateway:
        ana, bob, eve = (gateway.registry.view(gateway.agents.named(name)) for name in tables)
    assert ana is bob
    assert ana is not eve


async def test_grants_from_before_a_reload_are_not_used_after_it(configure):
    """A request is authenticated when its headers arrive, and its body may come a minute later."""
    configure('plugins = ["template"]\nagents.bot.allow = ["template"]')
    async with Gateway(load_settings(), Secrets()) as gateway:
        await gateway.start()
        caller = gateway.agents.named("bot")
        assert "3" in await add(gateway, caller)
        configure('plugins = ["template"]\nagents.bot.allow = []')
        await gateway.reloader.reload()
        with pytest.raises(MCPError, match="Unknown tool"):
            await add(gateway, caller)
