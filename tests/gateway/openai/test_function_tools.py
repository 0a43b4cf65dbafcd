"""`regleta.openai` on the SDK's client."""

import json

import pytest
from mcp import Client, MCPError, types
from mcp.server import Server
from openai.types.chat import ChatCompletionMessageFunctionToolCall
from openai.types.responses import ResponseFunctionCallOutputItemListParam, ResponseFunctionToolCall
from pydantic import TypeAdapter

from regleta.errors import RegletaError
from regleta.openai import FunctionTools, TooManyTools
from tests.support import probe
from tests.support.strict_rules import problems


def item(name, arguments=None):
    return {"type": "function_call", "call_id": "c1", "name": name, "arguments": json.dumps(arguments or {})}


def tool_call(name, arguments=None):
    return {
        "type": "function",
        "id": "c1",
        "function": {"name": name, "arguments": json.dumps(arguments or {})},
    }


@pytest.mark.parametrize(
    ("second_page", "names"),
    [(["b"], ["a", "b"]), (["a"], ["a"]), (None, ["a"])],
    ids=["more", "again", "refused"],
)
async def test_an_empty_cursor_is_followed(second_page, names):
    async def list_tools(ctx, params):
        if (page := second_page if params and params.cursor == "" else ["a"]) is None:
            raise MCPError(types.INVALID_PARAMS, "No such cursor.")
        tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in page]
        return types.ListToolsResult(tools=tools, next_cursor="" if page == ["a"] else None)

    async with Client(Server("paged", on_list_tools=list_tools), cache=None) as client:
        assert [it["name"] for it in (await FunctionTools.from_client(client)).definitions] == names


def server_of(names, result=None, schema=None):
    """It lists two tools to a page, and each answers with `result` or its own name."""

    async def list_tools(_, params):
        start = int(params.cursor or 0) if params else 0
        page = [
            types.Tool(name=n, input_schema=schema or {"type": "object"}) for n in names[start : start + 2]
        ]
        return types.ListToolsResult(tools=page, next_cursor=str(start + 2) if names[start + 2 :] else None)

    async def call_tool(_, params):
        if isinstance(result, Exception):
            raise result
        return types.CallToolResult.model_validate(
            result or {"content": [{"type": "text", "text": params.name}]}
        )

    return Server("fixed", on_list_tools=list_tools, on_call_tool=call_tool)


async def test_every_name_becomes_valid_and_leads_back_to_its_tool():
    names = ["a.b", "a/b", "a_b", "a_b_2e7336dc", "x" * 70, "x" * 71, "añadir", ""]
    async with Client(server_of(names)) as client:
        tools = await FunctionTools.from_client(client.session)
        assert [problem for definition in tools.definitions for problem in problems(definition)] == []
        assert [(await tools.call(item(d["name"])))["output"] for d in tools.definitions] == names
        assert [d["name"] for d in tools.definitions[2:4]] == names[2:4]


async def test_more_tools_than_chat_takes_point_to_search():
    async with Client(server_of([f"t{n}" for n in range(129)])) as client:
        assert len((await FunctionTools.from_client(client)).definitions) == 129
        with pytest.raises(TooManyTools, match='discovery = "search"'):
            await FunctionTools.from_client(client, api="chat")


async def test_a_tool_that_is_not_strict_is_reported_and_works():
    async with Client(server_of(["t"], schema={"type": "object", "$ref": "#/gone"})) as client:
        tools = await FunctionTools.from_client(client)
        assert tools.not_strict == {"t": "its reference '#/gone' leads nowhere"}
        assert (await tools.call(item("t")))["output"] == "t"


async def test_the_sdks_objects_are_answered_in_their_own_api():
    async with Client(server_of(["t"])) as client:
        tools = await FunctionTools.from_client(client)
        answer = await tools.call(ResponseFunctionToolCall(id="fc_1", **item("t")))
        assert answer == {"type": "function_call_output", "call_id": "c1", "output": "t"}
        answer = await tools.call(ChatCompletionMessageFunctionToolCall(**tool_call("t")))
        assert answer == {"role": "tool", "tool_call_id": "c1", "content": "t"}
        with pytest.raises(RegletaError, match="Expected a function_call"):
            await tools.call({"type": "message"})
        assert "must be a JSON object" in (await tools.call(item("t") | {"arguments": []}))["output"]


def blob(kind, data="aGk="):
    return {"type": "resource", "resource": {"uri": "x://f", "mimeType": kind, "blob": data}}


@pytest.mark.parametrize(
    ("result", "output"),
    [
        ({"content": [], "structuredContent": {"n": 2**70, "é": None}}, f'{{"n":{2**70},"é":null}}'),
        ({"content": [{"type": "text", "text": "a"}] * 2, "structuredContent": {}}, "a\na"),
        ({"content": [{"type": "text", "text": "No."}], "isError": True}, "Error: No."),
        ({"content": [], "isError": True}, "Error: The tool failed."),
        (MCPError(-32000, "Gone."), "Error: Gone."),
        (
            {"content": [{"type": "resource_link", "uri": "x://f", "name": "f"}]},
            'Resource link: {"uri":"x://f","name":"f"}',
        ),
        ({"content": [blob("text/csv")]}, "Resource x://f:\nhi"),
        (
            {"content": [blob("application/zip")]},
            "[x://f: application/zip, 2 bytes, which this API cannot show]",
        ),
    ],
)
async def test_a_result_without_media_is_a_string(result, output):
    async with Client(server_of(["t"], result)) as client:
        assert (await (await FunctionTools.from_client(client)).call(item("t")))["output"] == output


async def test_media_are_parts_for_responses_and_notes_for_chat():
    media = [{"type": kind[:5], "mimeType": kind, "data": "aGk="} for kind in ("image/png", "audio/wav")]
    content = [{"type": "text", "text": "See"}, *media, blob("application/pdf")]
    async with Client(server_of(["t"], {"content": content})) as client:
        tools = await FunctionTools.from_client(client)
        parts = (await tools.call(item("t")))["output"]
        assert TypeAdapter(ResponseFunctionCallOutputItemListParam).validate_python(parts) == parts
        assert [part["type"] for part in parts] == ["input_text", "input_image", "input_audio", "input_file"]
        assert parts[1]["image_url"] == "data:image/png;base64,aGk="
        assert (await tools.call(tool_call("t")))["content"].startswith("See\n[image/png, 2 bytes")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_resources_are_read_and_mistakes_go_back_to_the_model(mode):
    async with Client(probe.build_server(), mode=mode) as client:
        tools = await FunctionTools.from_client(client)

        async def output(name, **arguments):
            return (await tools.call(item(name, arguments)))["output"]

        listed = json.loads(await output("regleta_list_resources", offset=None))["resources"]
        assert "uriTemplate" in listed[0]
        text = (await client.read_resource(listed[-1]["uri"])).contents[0].text
        assert await output("regleta_read_resource", uri=listed[-1]["uri"]) == text
        assert (await output("regleta_read_resource", uri="no://such")).startswith("Error: ")
        assert (
            await output("regleta_read_resource") == "Error: Wrong arguments. 'uri' is a required property."
        )
        assert await output("ecoh") == "Error: Unknown tool 'ecoh'. Did you mean 'echo'?"
        assert (await output("paint")).startswith("Error")
