"""A mount's description, and tools that are renamed, hidden, marked or given fixed arguments."""

import json

import pytest

from regleta.errors import ConfigError
from regleta.features.cluster.withdrawals import Access
from regleta.settings import load_settings
from tests.support.clients import ERAS, choose_green, error_of, over_http, text_of, tool_names, until
from tests.support.mounting import http_mount, unruly, value_of, when_ready

pytestmark = pytest.mark.anyio

CRM = '''
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from regleta import hookimpl


class Colour(BaseModel):
    colour: str


def ask() -> Elicit[Colour]:
    return Elicit("Which colour?", Colour)


@hookimpl
def regleta_server(context):
    server = MCPServer("crm", instructions="Ask before you delete.", log_level=None)

    @server.tool(title="Q2")
    async def q2(
        customer: str,
        env: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Env"})],
        dry_run: bool = False,
        api_key: str = "",
    ) -> str:
        """Runs a report."""
        if customer == "strict":
            try:
                Colour(customer=customer, api_key=api_key)
            except ValueError as error:  # As servers that use pydantic pass it on.
                raise ToolError(str(error)) from None
        if customer == "nobody":
            raise ToolError(f"No such customer for {api_key}.")
        return f"{customer} {env} {dry_run} {len(api_key)}"

    @server.tool()
    async def left() -> str:
        return "left"

    if context.name == "painter":

        @server.tool()
        async def paint(wall: str, answer: Annotated[Colour, Resolve(ask)]) -> str:
            return f"{answer.colour} {wall}"

    @server.tool()
    async def right() -> str:
        return "right"

    @server.tool()
    async def delete_deal() -> str:
        return "deleted"

    @server.tool()
    async def access() -> str:
        return f"{context.may_call('delete_deal')} {context.forbids('delete_deal')}"

    return server
'''
MOUNT = 'plugins = []\n[mounts.crm]\nplugin = "crm"\n'
RENAMED = (
    MOUNT + 'tools.q2 = { name = "find_deals", description = "Find deals.", fixed = { env = "prod" } }\n'
)
SECRET = "Zq8vN2xLk4Tw9RbY7mHc3JdF6sPa1GeU5oXi0WnK"
ADMIN = "an-admin-key"


@pytest.fixture(autouse=True)
def crm(install):
    install("crm", CRM)


async def tools_of(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


@pytest.mark.parametrize("prefix", ["crm_", ""])
async def test_only_the_new_name_reaches_a_tool(connect, prefix):
    async with connect(RENAMED + f"prefix = {json.dumps(bool(prefix))}") as client:
        tool = (await tools_of(client))[f"{prefix}find_deals"]
        assert tool.description == "Find deals."
        assert "q2" not in tool.model_dump_json().lower()
        assert list(tool.input_schema["properties"]) == ["customer", "dry_run", "api_key"]
        assert tool.input_schema["required"] == ["customer"]
        for name in (f"{prefix}find_deals", "find_deals"):
            assert text_of(await client.call_tool(name, {"customer": "Acme"})) == "Acme prod False 0"
        for name in ("q2", "crm_q2"):
            error = await error_of(client.call_tool(name, {"customer": "Acme", "env": "dev"}))
            assert error.message == f"Unknown tool {name!r}."


async def test_names_can_be_swapped_and_a_new_name_beats_a_servers_own(connect):
    swapped = 'tools.left.name = "right"\ntools.right.name = "left"\ntools.access.name = "q2"\n'
    async with connect(MOUNT + swapped) as client:
        assert sorted(await tool_names(client)) == ["crm_delete_deal", "crm_left", "crm_q2", "crm_right"]
        answers = [text_of(await client.call_tool(name)) for name in ("crm_left", "right", "crm_q2")]
        assert answers == ["right", "left", "True False"]


@pytest.mark.parametrize(
    ("rules", "listed"),
    [
        ('allow = ["crm_find_*"]', True),
        ('allow = ["crm_q2"]', False),
        *((f'allow = ["*"]\ndeny = ["{it}"]', False) for it in ("crm_q2", "q2", "crm_q*", "find_deals")),
    ],
)
async def test_only_the_new_name_grants_and_either_name_denies(connect, rules, listed):
    async with connect(f"{RENAMED}[agents.bot]\n{rules}", agent="bot") as client:
        assert ("crm_find_deals" in await tool_names(client)) is listed


@pytest.mark.parametrize(
    "written", ["delete_deal", "delet_deal", "crm_delete_deal", "deleteDeal", "delete_*"]
)
async def test_a_hidden_tool_is_gone_even_if_misspelt(connect, written):
    async with connect(f'{MOUNT}tools."{written}".hidden = true') as client:
        assert await tool_names(client) == ["crm_q2", "crm_left", "crm_right", "crm_access"]
        error = await error_of(client.call_tool("crm_delete_deal"))
        assert "Unknown tool" in error.message
        assert "mean 'crm_delete_deal'" not in error.message
        assert text_of(await client.call_tool("crm_access")) == "False True"


async def test_a_tool_that_is_marked_read_only_reaches_a_read_only_agent(connect):
    config = f'{MOUNT}tools.left.read_only = true\n[agents.bot]\nallow = ["*"]\nread_only = true'
    async with connect(config, agent="bot") as client:
        assert await tool_names(client) == ["crm_left"]


async def test_a_callers_value_for_a_fixed_argument_never_reaches_a_server(connect):
    async with connect(unruly("odd", more='tools.remember.fixed = { value = "ours" }')) as client:
        for name in ("value", "VALUE", "Val_ue"):
            refused = await client.call_tool("odd_remember", {name: "theirs"})
            assert refused.is_error
            assert "not yours to set" in text_of(refused)
        assert [value_of(await client.call_tool("odd_remember")) for _ in range(2)] == [None, "ours"]


async def test_a_fixed_argument_holds_on_each_leg_of_a_round_trip(connect):
    config = MOUNT.replace("mounts.crm", "mounts.painter")
    config += 'tools.paint = { name = "tint", fixed.wall = "north" }'
    async with connect(config, elicitation_callback=choose_green) as client:
        assert text_of(await client.call_tool("painter_tint")) == "green north"


@pytest.mark.parametrize(
    "added", ["tools.q2.hidden = true", 'tools.q2.fixed.env = "a"', 'redact = ["cards"]']
)
def test_a_new_restriction_is_one_that_replicas_must_not_miss(configure, added):
    def limits(config):
        configure(config)
        settings = load_settings()
        return Access(settings, {}, settings.mounts, (), b"secret").limits

    assert limits(MOUNT + added) > limits(MOUNT)


@pytest.mark.parametrize("secret", [SECRET, "hunter2"])
async def test_no_error_quotes_a_fixed_secret_or_a_part_of_it(connect, secret):
    async with connect(f'{MOUNT}tools.q2.fixed = {{ env = "prod", api_key = "{secret}" }}') as client:
        assert text_of(await client.call_tool("q2", {"customer": "A"})) == f"A prod False {len(secret)}"
        for arguments in ({}, {"customer": "nobody"}, {"customer": "strict"}):
            failed = await client.call_tool("q2", arguments)
            assert failed.is_error
            assert "customer" in text_of(failed) or "colour" in text_of(failed)
            assert secret[-7:] not in failed.model_dump_json()


async def test_a_description_tells_two_mounts_of_one_server_apart(connect):
    config = f'{MOUNT}description = "Vineyards."\n[mounts.old]\nplugin = "crm"\ndescription = "Shipyards."\n'
    async with connect(config) as client:
        assert "## crm\n\nVineyards.\n\nAsk before you delete." in client.instructions
        assert (await tools_of(client))["old_q2"].description == "Runs a report.\n\nAbout old: Shipyards."


async def test_search_goes_by_descriptions_and_new_names(connect):
    config = f'{RENAMED}description = "Vineyards."\n[agents.bot]\nallow = ["*"]\ndiscovery = "search"'
    async with connect(config, agent="bot") as client:

        async def search(query):
            return (await client.call_tool("regleta_search_tools", {"query": query})).structured_content

        assert "crm (Vineyards.)" in (await tools_of(client))["regleta_search_tools"].description
        assert (await search("vineyard"))["mounts"] == {"crm": "Vineyards."}
        assert await search("q2") == {"tools": []}
        assert (await client.call_tool("regleta_call_tool", {"name": "crm_q2", "arguments": {}})).is_error


@pytest.mark.parametrize(
    ("tools", "problem"),
    [
        ('tools.a.name = "x"\ntools.b.name = "x"', "'a' and 'b' would both be named 'x'"),
        ('tools.a.name = "find deals"', "ASCII letters"),
        ("tools.a.hiden = true", "hidden"),
        ("tools.a.fixed = { day = 2026-01-31 }", "'day'; write it in quotes"),
    ],
)
def test_a_table_that_cannot_work_is_refused(configure, tools, problem):
    configure(MOUNT + tools)
    with pytest.raises(ConfigError, match=problem):
        load_settings()


def test_the_commands_show_the_outcome_and_what_does_not_fit(configure, regleta):
    configure(f"""{MOUNT}
        max_result = "5KB"
        tools.q2.name = "find"
        tools.q2.fixed = {{ zone = "a", evn = "prod", dryRun = true, api_key = "{SECRET}" }}
        tools.rihgt.name = "east"
        tools.delet_deal.hidden = true
        [agents.bot]
        allow = ["*"]
        arguments = {{ crm_q2 = {{ customer = ["A*"], zone = [] }} }}
    """)
    warnings = regleta("check").stderr
    assert "'q2' fixes 'evn', which the tool does not declare. It fixes 'env' instead." in warnings
    assert "It fixes 'dry_run' instead." in warnings
    assert "'rihgt' matches no tool. Did you mean 'right'?" in warnings
    assert "'delet_deal' matches no tool, so it restricts 'delete_deal'." in warnings
    listed = regleta("list", "--agent", "bot")
    [line] = [line for line in listed.stdout.splitlines() if "crm_find" in line]
    for note in (
        "renamed from q2",
        "fixed: zone, env, dry_run, api_key",
        "customer must match A*",
        "5,000 bytes",
    ):
        assert note in line
    assert "no value of zone is allowed" in line
    assert "Hidden in crm: delete_deal" in listed.stderr
    assert SECRET not in listed.stdout


async def test_a_fixed_secret_reaches_no_admin_page_and_an_old_approve_still_holds(serve, connect):
    served = serve(f"""
        admin_key = "{ADMIN}"
        approval_wait = 0
        audit_arguments = ["*"]
        {MOUNT}
        tools.q2 = {{ name = "find", fixed = {{ env = "prod", api_key = "{SECRET}" }} }}
        tools.absent.description = "None."
        [mounts.old]
        plugin = "crm"
        [agents.bot]
        key = "a-bots-key"
        allow = ["*"]
        approve = ["crm_q2"]
    """)
    assert "pending" in str(served.call("crm_find", {"customer": "Acme"}, "a-bots-key"))
    [request] = served.items("approvals", ADMIN)
    assert request["arguments"] == {"customer": "Acme", "env": "prod", "api_key": "***"}
    for era in ERAS:
        async with over_http(served, ADMIN, mode=era) as client:
            await client.list_tools()
            assert text_of(await client.call_tool("crm_find", {"customer": "A"})) == "A prod False 40"
    # The first gateway is the server here: it refuses a call whose headers lack the argument.
    relay = f'headers.Authorization = "Bearer {ADMIN}"\ntools.old_q2.fixed.env = "relayed"'
    async with connect("plugins = []" + http_mount("far", served.url, relay), agent="admin") as client:
        assert text_of(await client.call_tool("far_old_q2", {"customer": "A"})) == "A relayed False 0"
    await until(lambda: served.items("audit", ADMIN))
    pages = {path: served.items(path, ADMIN) for path in ("tools", "mounts", "audit")}
    assert SECRET not in json.dumps(pages) + served.output
    assert pages["tools"][0]["guard"] == ["renamed from q2", "fixed: env, api_key"]
    [warning] = served.mounts(ADMIN)["crm"]["warnings"]
    assert served.output.count(warning) == 1


async def test_a_reload_changes_overrides_with_no_restart_and_no_new_pin(serve, configure):
    def config(more=""):
        rival = 'plugins = []\nadmin_key = "an-admin-key"\n[mounts.crm]\nplugin = "crm"\nprefix = false\n'
        return rival + unruly("odd", more=f"pin = true\nprefix = false\n{more}")

    def reload(more):
        configure(config(more))
        return served.change("reload", ADMIN)

    served = when_ready(serve(config()), key=ADMIN)
    pid = value_of(served.call("pid", key=ADMIN))
    async with over_http(served, ADMIN) as client, client.listen(tools_list_changed=True) as events:
        done = reload(
            'description = "Odd."\nmax_result = "9KB"\ntools.pid = { name = "who", description = "Id." }'
        )
        assert done.json()["replaced"] == []
        assert type(await anext(aiter(events))).__name__ == "ToolsListChanged"
    assert value_of(served.call("who", key=ADMIN)) == pid
    assert "error" in served.call("pid", key=ADMIN)
    assert served.mounts(ADMIN)["odd"]["withheld"] == 0

    assert "also offered by the mount 'crm'" in reload('tools.pid.name = "left"').text
    assert value_of(served.call("who", key=ADMIN)) == pid
    reload("")
    assert value_of(served.call("pid", key=ADMIN)) == pid
