"""Every method against every kind of caller."""

import re
from dataclasses import replace

import httpx2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcp import Client, MCPError, types

from regleta.app.gateway import Gateway, in_memory_server
from regleta.auth import Agents
from regleta.masking import Secrets
from regleta.mounts.listing import Kind
from regleta.settings import AgentConfig, load_settings
from tests.support.clients import ERAS, over_http, over_stdio
from tests.support.issuer import AUDIENCE, scripted_issuer

CONFIG = """
plugins = ["probe"]
admin_key = "admin-key"
agents.allowed = { key = "allowed-key", allow = ["probe"] }
agents.globbed = { key = "globbed-key", allow = ["probe_*", "note://*"] }
agents.denied = { key = "denied-key", allow = ["*"], deny = ["probe"] }
agents.nothing = { key = "nothing-key" }
agents.ops = { key = "ops-key", admin = true }
"""
MAY_USE = {"admin": True, "allowed": True, "globbed": True, "denied": False, "nothing": False, "ops": False}
TOPIC = {"name": "topic", "value": ""}


async def what_works(client):
    async def works(request):
        try:
            return bool(await request)
        except MCPError as error:
            return False if re.fullmatch(r"Unknown [\w ]+ '[^']+'\.", error.message) else error

    template = types.ResourceTemplateReference(uri="note://probe/by-name/{name}")
    return {
        "instructions": bool(client.instructions),
        "tools/list": bool((await client.list_tools()).tools),
        "resources/list": bool((await client.list_resources()).resources),
        "resources/templates/list": bool((await client.list_resource_templates()).resource_templates),
        "prompts/list": bool((await client.list_prompts()).prompts),
        "tools/call": await works(client.call_tool("probe_echo")),
        "tools/call, bare": await works(client.call_tool("echo")),
        "resources/read": await works(client.read_resource("note://probe/first")),
        "resources/read, bare": await works(client.read_resource("note://first")),
        "resources/read, templated": await works(client.read_resource("note://probe/by-name/x")),
        "prompts/get": await works(client.get_prompt("probe_review", {"topic": "x"})),
        "prompts/get, bare": await works(client.get_prompt("review", {"topic": "x"})),
        "completion, prompt": await works(client.complete(types.PromptReference(name="probe_review"), TOPIC)),
        "completion, template": await works(client.complete(template, {"name": "name", "value": ""})),
    }


async def test_over_http(serve, probe):
    served = serve(CONFIG + "agents.anonymous = {}")
    issued = {agent: served.change("keys", "admin-key", {"agent": agent}).json()["key"] for agent in MAY_USE}
    callers = [(None, False), *((key, may) for a, may in MAY_USE.items() for key in (f"{a}-key", issued[a]))]
    for key, may in callers:
        for era in ERAS:
            async with over_http(served, key, mode="auto" if era != "legacy" else era) as client:
                found = await what_works(client)
            assert found == dict.fromkeys(found, may), (key, era)


@pytest.mark.parametrize("sessions", ["false", "true"])
async def test_with_an_issuers_token(serve, probe, sessions):
    with scripted_issuer() as issuer:
        oidc = f'oidc = {{ issuer = "{issuer.url}", audience = "{AUDIENCE}" }}'
        served = serve(f"{CONFIG}{oidc}\nlegacy_sessions = {sessions}")
        for agent in MAY_USE.keys() - {"admin"}:
            token = issuer.token(sub=agent)
            for era in ERAS:
                async with over_http(served, token, mode="auto" if era != "legacy" else era) as client:
                    found = await what_works(client)
                assert found == dict.fromkeys(found, MAY_USE[agent]), (agent, era)
            assert served.get("/admin/api/keys", token).status_code == (200 if agent == "ops" else 403)
        for claims, status in (({"sub": "admin"}, 403), ({"sub": "allowed", "exp": 1}, 401)):
            assert served.post("tools/list", key=issuer.token(**claims)).status_code == status


def test_check_warns_of_a_template_where_a_glob_is_meant(configure, regleta, probe):
    configure(probe + 'agents.bot = { allow = ["note://probe/by-name/{name}"] }')
    assert "matches a template but none of its URIs" in regleta("check").stderr


@pytest.mark.parametrize("agent", ["allowed", "denied"])
async def test_on_stdio_and_the_command_line(configure, regleta, probe, agent):
    configure(CONFIG)
    async with over_stdio("--agent", agent) as client:
        found = await what_works(client)
    assert found == dict.fromkeys(found, MAY_USE[agent])
    for command in (["call", "echo"], ["read", "note://first"]):
        assert (regleta(*command, "--agent", agent).returncode == 0) is MAY_USE[agent]
    assert ("probe_echo" in regleta("list", "--agent", agent).stdout) is MAY_USE[agent]
    assert "is not an admin" in regleta("keys", "create", agent, "--agent", agent).stderr


def test_strangers_and_agents_on_every_route(serve, probe):
    served = serve(CONFIG)
    revoked = served.change("keys", "admin-key", {"agent": "admin"}).json()
    served.change(f"keys/{revoked['id']}", "admin-key", method="DELETE")
    strangers = (None, "wrong", revoked["key"])
    methods = ["initialize", "server/discover", "ping", "tools/call", "resources/read", "prompts/get"]
    methods += ["completion/complete", "subscriptions/listen", "resources/subscribe"]
    addresses = (f"127.0.0.{number}" for number in range(2, 255))

    def from_a_new_address():
        """One that has sent many wrong keys would have to wait for each refusal."""
        transport = httpx2.HTTPTransport(local_address=next(addresses), verify=False)
        return replace(served, http=httpx2.Client(transport=transport, headers={"Connection": "close"}))

    for method in (*methods, *(kind.list_method for kind in Kind)):
        served = from_a_new_address()
        for key in strangers:
            refused = served.post(method, key=key)
            assert (refused.status_code, refused.headers["WWW-Authenticate"][:6]) == (401, "Bearer")
    paths = served.get("/admin/api/openapi.json", "ops-key").json()["paths"]
    routes = [
        (path[11:], verb.upper()) for path in paths if path.startswith("/admin/api/") for verb in paths[path]
    ]
    assert len(routes) > 15
    for path, verb in routes:
        served = from_a_new_address()
        statuses = [
            served.change(path, key, method=verb).status_code
            for key in (*strangers, "allowed-key", "ops-key")
        ]
        assert statuses[:4] == [401, 401, 401, 403], (verb, path)
        assert statuses[4] in ((200,) if verb == "GET" else (200, 404, 422)), (verb, path)


def test_an_open_gateway_lists_to_anyone_and_changes_for_nobody(serve, probe):
    served = serve(probe)
    for path, verbs in served.get("/admin/api/openapi.json").json()["paths"].items():
        for verb in verbs:
            status = served.http.request(verb, served.base + path).status_code
            assert status == (200 if verb == "get" else 401), (verb, path)


def test_a_header_cannot_name_another_tool_than_the_body(serve, probe):
    served = serve(CONFIG + 'agents.narrow = { key = "narrow-key", allow = ["probe_whoami"] }')
    meta = {types.PROTOCOL_VERSION_META_KEY: "2026-07-28", types.CLIENT_CAPABILITIES_META_KEY: {}}
    headers = {"Mcp-Method": "tools/call", "Mcp-Name": "probe_whoami"}
    for params, version in (({"_meta": meta}, "2026-07-28"), ({}, "2025-11-25")):
        sent = headers | {"MCP-Protocol-Version": version}
        assert (
            "error" in served.post("tools/call", {"name": "probe_echo", **params}, "narrow-key", sent).json()
        )


MOUNTS = ["*", "template", "twin", "sql"]
GLOBS = ["t*", "*_greet", "twin_s*", "*_c?lculate", "greet", "*a*", "info://*", "*://twin/*"]
PATTERNS = st.lists(st.sampled_from([*MOUNTS, *GLOBS]), max_size=3)


@pytest.fixture
async def gateway(configure):
    configure('plugins = ["template", "sql"]\nmounts.twin.plugin = "template"')
    async with Gateway(load_settings(), Secrets()) as running:
        await running.start()
        yield running


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(allow=PATTERNS, deny=PATTERNS)
async def test_an_agent_can_use_exactly_what_it_is_listed(gateway, allow, deny):
    changed = gateway.settings.model_copy(update={"agents": {"bot": AgentConfig(allow=allow, deny=deny)}})
    gateway.registry.swap(changed, Agents(changed, gateway.data_folder, gateway.api_keys), gateway.mounts)

    async def reaches(request):
        try:
            await request
        except MCPError as error:
            return not error.message.startswith("Unknown")
        return True

    async with Client(in_memory_server(gateway, "bot"), cache=None) as client:
        for kind, listed, use in (
            (Kind.TOOL, [tool.name for tool in (await client.list_tools()).tools], client.call_tool),
            (
                Kind.PROMPT,
                [prompt.name for prompt in (await client.list_prompts()).prompts],
                client.get_prompt,
            ),
            (
                Kind.RESOURCE,
                [it.uri for it in (await client.list_resources()).resources],
                client.read_resource,
            ),
        ):
            assert [name for name in gateway.catalogue.entries[kind] if await reaches(use(name))] == listed
