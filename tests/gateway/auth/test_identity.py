from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import types

from regleta import current_agent
from regleta.auth.policy import Policy
from tests.support.clients import ERAS, error_of, over_http, over_stdio, tool_names

AGENTS = """
plugins = ["probe", "template"]
admin_key = "admin-key"
agents.reader = { key = "reader-key", allow = ["probe", "*_greet"], deny = ["probe_echo"], scopes = ["a"] }
agents.ops = { key = "ops-key", admin = true }
"""


def test_outside_the_gateway_the_agent_is_anonymous():
    assert (current_agent().name, current_agent().scopes) == ("anonymous", frozenset())


@pytest.mark.parametrize("sessions", ["false", "true"])
async def test_each_key_is_its_agent_in_every_protocol_version(serve, probe, sessions):
    served = serve(f"legacy_sessions = {sessions}\n{AGENTS}")
    for era in ERAS:
        async with (
            over_http(served, "reader-key", mode=era) as reader,
            over_http(served, "admin-key", mode=era) as admin,
        ):
            assert (await reader.call_tool("whoami")).structured_content == {
                "name": "reader",
                "scopes": ["a"],
                "payroll": False,
            }
            assert (await admin.call_tool("whoami")).structured_content["payroll"] is True
            hidden = set(await tool_names(admin)) - set(await tool_names(reader))
            assert hidden == {"probe_echo", "template_calculate", "template_health_check", "template_sumar"}
            assert (await error_of(reader.call_tool("probe_echo"))).code == types.INVALID_PARAMS


def test_callers_are_turned_away_by_key_and_role(serve, probe):
    served = serve(AGENTS)
    for key in (None, "wrong"):
        refused = served.post("tools/list", key=key)
        assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, 'Bearer realm="regleta"')
    for path in ("plugins", "mounts", "tools", "resources", "prompts", "openapi.json"):
        keys = (None, "reader-key", "ops-key", "admin-key")
        assert [served.get(f"/admin/api/{path}", key).status_code for key in keys] == [401, 403, 200, 200]
    assert served.get("/health").json() == {"status": "ok"}
    assert served.get("/ready").json() == served.get("/ready", "reader-key").json() == {"status": "ready"}
    assert len(served.get("/ready", "ops-key").json()["mounts"]) == 2
    assert "-key" not in served.output


async def test_what_is_hidden_answers_exactly_like_what_is_absent(connect, probe):
    async def answers(plugins):
        async with connect(
            f'plugins = {plugins}\nagents.bot.allow = ["template"]', "bot", mode="auto"
        ) as client:
            requests = [
                client.call_tool("probe_echo"),
                client.call_tool("echo"),
                client.call_tool("probe_ecko"),
                client.read_resource("note://probe/first"),
                client.read_resource("note://by-name/x"),
                client.get_prompt("probe_review"),
                client.complete(types.PromptReference(name="probe_review"), {"name": "topic", "value": ""}),
            ]
            lists = [
                client.list_tools,
                client.list_resources,
                client.list_resource_templates,
                client.list_prompts,
            ]
            errors = [(await error_of(request)).error for request in requests]
            return errors, [await listing() for listing in lists], client.instructions

    assert await answers(["template", "probe"]) == await answers(["template"])


async def test_a_bare_name_counts_only_the_mounts_that_the_caller_sees(connect):
    config = (
        'plugins = []\nmounts = { a.plugin = "template", b.plugin = "template" }\nagents.bot.allow = ["b"]'
    )
    async with connect(config, "bot") as client:
        assert not (await client.call_tool("greet", {"name": "Ana"})).is_error


async def test_a_glob_matches_a_name_as_it_was_before_shortening(connect):
    config = """plugins = ["template"]
        max_name_length = 16
        agents.bot = { allow = ["template"], deny = ["*health_check"] }"""
    async with connect(config, "bot") as client:
        assert len(await tool_names(client)) == 3
        await error_of(client.call_tool("health_check"))


@pytest.mark.parametrize(
    ("uri", "allowed"),
    [
        ("d://m/public/a b", True),
        ("d://m/public/a%20b", True),
        ("d://m/public/secret", False),
        ("d://m/public/%73ecret", False),
        ("d://m/public/./secret", False),
        ("d://m/public//secret", False),
        ("d://m/public/../private", False),
        ("d://m/public/%2e%2e%2fprivate", False),
        ("d://m/public/..\\private", False),
    ],
)
def test_another_spelling_of_a_uri_gets_the_same_answer(uri, allowed):
    assert Policy(["d://m/public/*"], ["d://m/public/secret*"]).allows_uri("m", uri) is allowed


globs = st.lists(st.sampled_from(["m", "n", "*", "m_*", "m_a", "*_b", "m_?", "[mn]_a"]), max_size=3)


@given(globs, globs, st.sampled_from(["m_a", "m_b", "m_cc"]))
def test_deny_wins_and_what_is_not_allowed_is_denied(allow, deny, name):
    def covers(patterns):
        return any(Policy([pattern]).allows_name("m", name, name) for pattern in patterns)

    assert Policy(allow, deny).allows_name("m", name, name) == (covers(allow) and not covers(deny))


def test_anonymous_gets_only_its_table_and_never_admin(serve, probe):
    served = serve(AGENTS + 'agents.anonymous.allow = ["template_greet"]')
    assert [tool["name"] for tool in served.post("tools/list").json()["result"]["tools"]] == [
        "template_greet"
    ]
    assert served.get("/admin/api/mounts").status_code == 401
    assert served.post("tools/list", key="wrong").status_code == 401


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ('host = "0.0.0.0"', "it listens on 0.0.0.0"),
        ('env = "production"', "env is production"),
        ('allowed_hosts = ["mcp.example.com"]', "allowed_hosts is set"),
    ],
)
def test_a_gateway_that_nobody_could_use_refuses_to_start(configure, regleta, config, why):
    configure(f"plugins = []\nport = 0\n{config}")
    refused = regleta("serve")
    assert refused.returncode == 1
    assert why in refused.stderr
    assert "Set REGLETA_ADMIN_KEY" in refused.stderr


def test_losing_the_keys_does_not_open_the_gateway(serve, regleta):
    serve("plugins = []\nport = 0", env={"REGLETA_ADMIN_KEY": "admin-key"})
    assert "it has had keys before" in regleta("serve").stderr
    Path(".regleta/keys-were-set").unlink()
    assert serve(None).post("tools/list").status_code == 200


async def test_on_stdio_the_caller_is_the_named_agent(configure, probe, regleta):
    configure(AGENTS)
    async with over_stdio("--agent", "reader") as client:
        assert (await client.call_tool("whoami")).structured_content["name"] == "reader"
    assert "Pass --agent NAME" in regleta("serve", "--stdio", input="").stderr
    assert "Did you mean 'reader'?" in regleta("serve", "--stdio", "--agent", "raeder", input="").stderr


def test_a_session_serves_only_the_agent_that_opened_it(serve, probe):
    served = serve(f"legacy_sessions = true\n{AGENTS}")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    session = {"Mcp-Session-Id": served.post("initialize", hello, "admin-key").headers["Mcp-Session-Id"]}
    assert served.post("tools/list", key="admin-key", headers=session).status_code == 200
    assert served.post("tools/list", key="reader-key", headers=session).status_code == 404


async def test_a_glob_for_tools_opens_no_way_to_a_hidden_mount(connect, probe):
    async with connect(AGENTS + 'agents.bot.allow = ["template_*"]', "bot") as client:
        error = await error_of(client.read_resource("template_x://probe/first"))
    assert error.message == "Unknown resource 'template_x://probe/first'."


def test_check_warns_of_patterns_and_variables_that_do_nothing(configure, regleta):
    configure(
        """plugins = ["template"]
        agents.bot = { allow = ["templte", "*", "greeting://template/A*"], deny = ["greet", "*_sumar"] }"""
    )
    assert regleta("check", env={"REGLETA_ADMINKEY": "x"}).stderr.splitlines() == [
        "Warning: The variable REGLETA_ADMINKEY is not a setting. Did you mean 'REGLETA_ADMIN_KEY'?",
        "Warning: In agents.bot.allow, 'templte' matches nothing. Did you mean 'template'?",
        "Warning: In agents.bot.deny, 'greet' covers 'template_greet', as bare names "
        "and any letter case match.",
    ]
