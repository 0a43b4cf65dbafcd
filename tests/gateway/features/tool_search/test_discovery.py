import json
import sqlite3
from contextlib import closing

import pytest
from mcp import Client, MCPError, types
from mcp.shared.subscriptions import ToolsListChanged

from regleta.app.gateway import Gateway, in_memory_server
from regleta.masking import Secrets
from regleta.mounts.listing import Kind
from regleta.settings import load_settings

pytestmark = pytest.mark.anyio

SEARCH, CALL = "regleta_search_tools", "regleta_call_tool"
CONFIG = """
plugins = ["probe", "template"]
approval_wait = 0
[mounts.vault]
plugin = "template"
[agents.anonymous]
allow = ["probe", "template"]
deny = ["template_calculate"]
discovery = "search"
"""


@pytest.fixture(autouse=True)
def installed(probe):
    pass


async def found(client, query, **more):
    result = await client.call_tool(SEARCH, {"query": query, **more})
    assert json.loads(result.content[0].text) == result.structured_content
    return [tool["name"] for tool in result.structured_content["tools"]]


async def through(client, name, arguments=None, **options):
    return await client.call_tool(CALL, {"name": name, "arguments": arguments or {}}, **options)


def problem(result):
    assert result.is_error
    return result.content[0].text


def audit(folder):
    with closing(sqlite3.connect(folder / ".regleta/regleta.db")) as store:
        return store.execute("select name, outcome from regleta_audit order by id").fetchall()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_two_tools_find_and_call_the_others(connect, mode):
    steps = []

    async def on_progress(done, total, message):
        steps.append(message)

    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"colour": "teal"})

    async with connect(CONFIG, mode=mode, elicitation_callback=answer) as client:
        search, call = (await client.list_tools()).tools
        assert (search.name, call.name) == (SEARCH, CALL)
        assert search.description.endswith("from: probe, template.")
        assert await found(client, "greeting someone", limit=1) == ["template_greet"]
        assert not {"template_calculate", "vault_calculate"} & {*await found(client, "calculate")}

        direct = await client.call_tool("probe_links")
        assert await through(client, "probe_links") == direct
        assert direct.content[0].uri == "note://probe/first"
        await through(client, "count", {"label": "lap"}, progress_callback=on_progress)
        assert steps == ["lap 1", "lap 2"]
        assert (await through(client, "probe_paint")).content[0].text == "painted teal"
        with pytest.raises(MCPError, match="Refused on purpose"):
            await through(client, "probe_refuse")

        await through(client, "probe_grow", {"name": "water_plants"})
        assert await found(client, "watering a plant") == ["probe_water_plants"]


async def test_mistakes_come_back_as_results_that_say_what_to_change(connect):
    mistakes = [
        (SEARCH, {}, "`query` must be text"),
        (SEARCH, {"query": " "}, "`query` must be text"),
        (SEARCH, {"query": "x" * 20_001}, "over 20,000 characters"),
        (SEARCH, {"q": "x"}, "not 'q'"),
        *((SEARCH, {"query": "x", "limit": it}, "from 1 to 50") for it in (0, 51, 1.5, "2", True, [])),
        (CALL, {"name": ["greet"]}, "`name` must be"),
        (CALL, {"name": CALL}, "`name` must be"),
        (CALL, {"name": "sumar", "arguments": "{}"}, "must be an object"),
        (CALL, {"name": "sumar", "a": 1}, "only `name` and `arguments`, not 'a'"),
        (CALL, {"name": "template_gret"}, "Did you mean 'template_greet'?"),
        (CALL, {"name": "template_calculate"}, "Unknown tool 'template_calculate'"),
        (CALL, {"name": "sumar", "arguments": {"a": 1}}, "required"),
    ]
    async with connect(CONFIG) as client:
        for tool, arguments, expected in mistakes:
            assert expected in problem(await client.call_tool(tool, arguments))


async def test_a_call_is_approved_counted_and_audited_once_under_its_real_name(connect, tmp_path):
    async with connect(CONFIG + 'rate = "4/hour"\napprove = ["*_s*"]') as client:
        await found(client, "greet")
        assert not (await through(client, "greet", {"name": "Ada"})).is_error
        assert "needs an admin's approval" in problem(await through(client, "sumar", {"a": 1, "b": 2}))
        await through(client, "vault_greet")
        await client.call_tool(CALL, {})
        assert "Rate limit" in problem(await client.call_tool(SEARCH, {"query": "greet"}))
    assert audit(tmp_path) == [
        (SEARCH, "ok"),
        ("template_greet", "ok"),
        ("template_sumar", "pending"),
        ("vault_greet", "denied"),
        (CALL, "error"),
        (SEARCH, "limited"),
    ]


async def test_a_tool_that_its_pin_withholds_is_not_found(connect):
    config = CONFIG.replace('"probe", "template"]\napproval', '"template"]\napproval')
    async with connect(config + '[mounts.probe]\nplugin = "probe"\npin = true') as client:
        assert await found(client, "grow") == ["probe_grow"]
        await through(client, "probe_grow", {"name": "grow_more"})
        assert await found(client, "probe_grow_more", limit=1) == ["probe_grow"]


async def test_a_reload_changes_what_is_found_and_how(configure):
    configure(CONFIG)
    async with Gateway(load_settings(), Secrets([])) as gateway:
        await gateway.start()
        agent, events = gateway.agents.named("anonymous"), []
        gateway.notifications.subscribe(agent, events.append)
        async with Client(in_memory_server(gateway, "anonymous")) as client:
            assert [tool.name for tool in gateway.registry.view(agent).shown(Kind.TOOL)] == [SEARCH, CALL]
            assert (await found(client, "greet"))[0] == "template_greet"
            configure(CONFIG.replace("template_calculate", "template_greet"))
            await gateway.reloader.reload()
            assert "template_greet" not in await found(client, "greet")
            assert ToolsListChanged() not in events

            configure(CONFIG.replace('"search"', '"list"'))
            await gateway.reloader.reload()
            assert ToolsListChanged() in events
            assert "template_greet" in [tool.name for tool in gateway.registry.view(agent).shown(Kind.TOOL)]
            with pytest.raises(MCPError, match="Unknown tool"):
                await found(client, "greet")


async def test_over_http_a_question_is_answered_with_sealed_state(serve):
    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"colour": "teal"})

    served = serve(CONFIG)
    assert served.items("agents")[1]["discovery"] == "search"
    assert served.call(SEARCH, {"query": "paint"})["result"]["structuredContent"]["tools"][0]["inputSchema"]
    async with Client(served.url, elicitation_callback=answer) as client:
        assert await found(client, "paint") == ["probe_paint"]
        assert (await through(client, "probe_paint")).content[0].text == "painted teal"
