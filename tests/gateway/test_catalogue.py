import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, types

from regleta.catalogue import page_of
from tests.support.clients import ERAS, error_of, text_of, tool_names
from tests.support.probe import BIG, build_server

TWICE = 'plugins = []\n[mounts.one]\nplugin = "probe"\n[mounts.two]\nplugin = "probe"\n'


@pytest.mark.parametrize("version", ERAS)
async def test_definitions_differ_from_a_direct_connections_only_in_names(connect, probe, version):
    async with Client(build_server(), mode=version) as direct, connect(probe, mode=version) as client:
        expected = [tool.model_dump() for tool in (await direct.list_tools()).tools]
        for tool in expected:
            tool["name"] = f"probe_{tool['name']}"
            if tool["meta"]:
                tool["meta"]["ui"]["resourceUri"] = "ui://probe/page"
        assert [tool.model_dump() for tool in (await client.list_tools()).tools] == expected
        numbers = (await direct.call_tool("numbers")).structured_content
        assert (await client.call_tool("probe_numbers")).structured_content == numbers


async def test_only_the_uris_of_a_result_are_rewritten(connect, probe):
    async with connect(probe) as client:
        result = await client.call_tool("probe_links")
        *links, embedded = result.content
        assert [link.uri for link in links] == [
            "note://probe/first",
            "https://probe/example.com/served",
            "https://example.com/web",
            "data:,hello",
        ]
        assert (embedded.resource.uri, embedded.resource.text) == (
            "note://probe/by-name/x",
            "see note://first",
        )
        assert result.structured_content == {"uri": "note://first", "big": BIG, "nothing": None}
        assert result.meta["example.com/trace"] == [1, None]
        assert result.meta[types.SERVER_INFO_META_KEY]["name"] == "regleta"
        for uri in (links[0].uri, links[1].uri, embedded.resource.uri, "ui://probe/page"):
            assert (await client.read_resource(uri)).contents[0].uri == uri


async def test_prompts_templates_and_completions_are_namespaced(connect, probe):
    async with connect(probe) as client:
        prompt = await client.get_prompt("probe_review", {"topic": "tea"})
        assert prompt.messages[0].content.text == "Review tea."
        assert prompt.messages[1].content.uri == "note://probe/first"
        [template] = (await client.list_resource_templates()).resource_templates
        assert template.uri_template == "note://probe/by-name/{name}"
        for ref, seen in [
            (types.PromptReference(name="probe_review"), "review:t"),
            (types.ResourceTemplateReference(uri=template.uri_template), "note://by-name/{name}:t"),
        ]:
            assert (await client.complete(ref, {"name": "x", "value": "t"})).completion.values == [seen]


async def test_a_mount_without_completions_completes_to_nothing(connect):
    async with connect('plugins = ["template"]') as client:
        ref = types.PromptReference(name="explicar-concepto")
        assert (await client.complete(ref, {"name": "concepto", "value": ""})).completion.values == []


async def test_an_error_keeps_its_code_and_data(connect, probe):
    async with connect(probe) as client:
        error = await error_of(client.call_tool("probe_refuse"))
    assert (error.code, error.message, error.data) == (4242, "Refused on purpose.", {"why": ["because", BIG]})


async def test_a_failed_read_names_the_public_uri(connect, probe):
    async with connect(probe) as client:
        assert (await error_of(client.read_resource("x://probe/y"))).data == {"uri": "x://probe/y"}


async def test_a_bare_name_works_when_one_mount_has_it(connect, probe):
    async with connect(probe) as client:
        assert (await client.call_tool("echo", {"value": 1})).structured_content == {"value": 1}
        assert (await client.read_resource("note://first")).contents[0].text == "the first note"
        assert (await client.read_resource("note://by-name/tea")).contents[0].text == "a note on tea"


async def test_an_ambiguous_bare_name_lists_the_choices(connect, probe):
    async with connect(TWICE) as client:
        assert "'one_echo', 'two_echo'" in (await error_of(client.call_tool("echo"))).message
        error = await error_of(client.read_resource("note://first"))
        assert "'note://one/first', 'note://two/first'" in error.message


async def test_each_mount_of_a_plugin_is_its_own_server(connect, probe):
    async with connect(TWICE) as client:
        await client.call_tool("one_grow", {"name": "extra"})
        assert [name for name in await tool_names(client) if "extra" in name] == ["one_extra"]


async def test_a_public_name_beats_a_bare_one(connect, probe):
    async with connect(TWICE) as client:
        await client.call_tool("two_grow", {"name": "one_echo"})
        assert (await client.call_tool("one_echo")).structured_content == {"value": None}


async def test_a_bare_uri_is_not_taken_for_a_mount_that_lacks_it(connect, probe):
    async with connect(probe + '[mounts.by-name]\nplugin = "template"') as client:
        assert (await client.read_resource("note://by-name/tea")).contents[0].text == "a note on tea"


async def test_awkward_names_are_cleaned_and_still_routed(connect, probe):
    own_names = ["a b", "a:b", "a.b", "a__b", "x" * 80, "x" * 81]
    async with connect(probe) as client:
        before = await tool_names(client)
        for name in own_names:
            await client.call_tool("grow", {"name": name})
        added = [name for name in await tool_names(client) if name not in before]
        assert len(set(added)) == len(own_names)
        assert max(map(len, added)) == 50
        assert [text_of(await client.call_tool(name)) for name in added] == ["grown"] * len(own_names)


@pytest.mark.parametrize(
    ("request_it", "hint"),
    [
        (lambda client: client.call_tool("probe_ecko"), "probe_echo"),
        (lambda client: client.call_tool("ECHO"), "probe_echo"),
        (lambda client: client.get_prompt("reviw"), "probe_review"),
        (lambda client: client.read_resource("note://frist"), "note://probe/first"),
        (lambda client: client.read_resource("note://probe/frist"), "note://probe/first"),
    ],
)
async def test_an_unknown_name_gets_the_nearest(connect, probe, request_it, hint):
    async with connect(probe) as client:
        error = await error_of(request_it(client))
    assert error.code == types.INVALID_PARAMS
    assert error.message.endswith(f"Did you mean {hint!r}?")


async def test_without_a_prefix_names_stay_and_the_later_of_two_mounts_fails(connect, probe, regleta):
    async with connect(TWICE.replace('"probe"', '"probe"\nprefix = false')) as client:
        assert (await tool_names(client)).count("echo") == 1
        assert (await client.call_tool("links")).content[0].uri == "note://first"
    report = regleta("check").stdout
    assert "two    failed  Its tool 'echo' is also offered by the mount 'one'" in report


@pytest.mark.parametrize("version", ["auto", "legacy"])
async def test_instructions_stand_under_their_mounts(connect, probe, version):
    async with connect(TWICE, mode=version) as client:
        assert client.instructions == "## one\n\nProbe with care.\n\n## two\n\nProbe with care."


async def test_a_long_list_comes_in_pages(connect, install):
    install(
        "many",
        """
        from mcp.server.mcpserver import MCPServer
        from mcp.server.mcpserver.resources import TextResource
        notes = [TextResource(uri=f"n://{n}", name=str(n), text="") for n in range(2100)]
        server = MCPServer("many", resources=notes, log_level=None)
        """,
        attribute="server",
    )
    async with connect('plugins = ["many"]') as client:
        pages = [await client.list_resources()]
        while pages[-1].next_cursor:
            pages.append(await client.list_resources(cursor=pages[-1].next_cursor))
        assert len(pages) == 3
        assert [r.uri for page in pages for r in page.resources] == [f"n://many/{n}" for n in range(2100)]
        assert "cursor" in (await error_of(client.list_resources(cursor="junk"))).message


@given(st.lists(st.text(), unique=True, min_size=2), st.data())
def test_paging_loses_nothing_when_earlier_items_go(names, data):
    size = data.draw(st.integers(1, len(names) - 1))
    _, cursor = page_of(names, str, None, size)
    remaining = names[data.draw(st.integers(0, size)) :]
    assert page_of(remaining, str, cursor, len(names)) == (names[size:], None)
