"""A tool that is called directly answers, byte for byte, what its own server would."""

from typing import Annotated, Any, Literal

import pytest
from mcp import types
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared._middleware import dump_result
from pydantic import AfterValidator, BaseModel, Field
from pydantic_core import to_json

from regleta import sdk
from regleta.calls import tool_error


class Point(BaseModel):
    x: int
    label: str | None = Field(None, alias="Label")


OUTPUTS = [
    None,
    str,
    str | None,
    Any,
    float,
    Literal["a"],
    Annotated[str, Field(max_length=1)],
    Annotated[str, AfterValidator(str.upper)],
    list[str],
    dict[str, Any],
    Point,
]
VALUES = ["a", "", "ñ\n😀", "1.5", "nan", None, 2, [], ["a"], {"x": 1, "y": None}, Point(x=1)]


async def direct_answer(embedded, arguments):
    params = {"name": "it", "arguments": arguments}
    return await embedded.direct_tool("tools/call", params, "2026-07-28").call(params)


async def assert_alike(server, embedded, arguments):
    try:
        expected = dump_result(await server.call_tool("it", arguments))
    except ToolError as error:
        expected = tool_error(str(error))
    assert to_json(await direct_answer(embedded, arguments)) == to_json(expected)


def serving(tool):
    server = MCPServer("s", log_level=None)
    server.add_tool(tool, name="it")
    return server, sdk.EmbeddedServer(server, print)


@pytest.mark.parametrize("output", OUTPUTS, ids=str)
async def test_whatever_a_tool_declares_and_returns(output, caplog):
    caplog.set_level("CRITICAL")
    values = [*VALUES, types.CallToolResult(content=[], is_error=True)]

    async def give(number: int):
        return values[number]

    if output:
        give.__annotations__["return"] = output
    served = serving(give)
    for number in range(len(values)):
        await assert_alike(*served, {"number": number})


async def plain(text: str, items: list[int] | None = None, point: Point | None = None, n: int = 3) -> str:
    return repr((text, items, point, n))


async def aliased(text: Annotated[str, Field(alias="n")] = "", schema: str = "") -> str:
    return repr((text, schema))


@pytest.mark.parametrize("tool", [plain, aliased])
async def test_whatever_a_tool_is_sent(tool):
    served = serving(tool)
    for name in ("text", "items", "point", "n", "schema"):
        for value in ("[1]", '{"x": 1}', "null", "4", "x", 4, [1], {"x": 1}, None):
            await assert_alike(*served, {"text": "t", name: value})
    await assert_alike(*served, {})


async def test_a_tool_that_is_changed_after_its_first_call_answers_as_changed():
    async def other(text: str, **_: Any) -> int:
        return 1

    server, embedded = serving(plain)
    tool, answers = server._tool_manager.get_tool("it"), []
    for change in (
        lambda: None,
        lambda: setattr(tool, "fn", other),
        lambda: setattr(tool.fn_metadata, "output_schema", None),
        lambda: (server.remove_tool("it"), server.add_tool(aliased, name="it")),
    ):
        change()
        for _ in range(2):
            await assert_alike(server, embedded, {"text": "t"})
        answers.append(to_json(await direct_answer(embedded, {"text": "t"})))
    assert len(set(answers)) == 4
