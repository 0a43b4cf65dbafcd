"""Tools that were written for MCP, called as a strict model must call them: with every property."""

import json
from datetime import date
from typing import Annotated, Any, Literal

from jsonschema import Draft202012Validator
from mcp import Client
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, Field

from regleta.openai import FunctionTools
from tests.support.strict_rules import problems


async def output(tools, function, /, **given):
    [schema] = (d["parameters"] for d in tools.definitions if d["name"] == function)
    arguments = dict.fromkeys(schema["properties"]) | given
    Draft202012Validator(schema).validate(arguments)
    answer = await tools.call({"call_id": "c", "name": function, "arguments": json.dumps(arguments)})
    assert not answer["output"].startswith("Error"), answer
    return answer["output"]


async def test_the_sample_gateways_tools_round_trip(connect):
    async with connect("") as client:
        tools = await FunctionTools.from_client(client)
        assert tools.not_strict == {}
        assert [problem for definition in tools.definitions for problem in problems(definition)] == []
        assert "42" in await output(tools, "template_calculate", operation="multiply", a=6, b=7)
        assert "42" in await output(tools, "sql_query", sql="SELECT :n + 1 AS answer", params='{"n": 41}')
        for name, given in (("docs_outline", {}), ("personnel_search_employees", {"limit": 2})):
            assert await output(tools, name, **given) == (await client.call_tool(name, given)).content[0].text


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    friend: Annotated["Cat | Dog", Field(discriminator="kind")] | None = None


async def test_a_pydantic_tool_receives_its_own_types():
    server, received = MCPServer("pets"), []

    @server.tool()
    def adopt(pet: Dog, visit: tuple[date, int], notes: dict[str, Any], fee: int = 5, age: int | None = 1):
        received.extend([pet, visit, notes, fee, age])

    async with Client(server) as client:
        tools = await FunctionTools.from_client(client)
        pet = {"kind": None, "friend": {"kind": "cat", "lives": None}}
        await output(tools, "adopt", pet=pet, visit='["2030-01-02", 3]', notes='{"vet": null}')
    assert received == [Dog(friend=Cat()), (date(2030, 1, 2), 3), {"vet": None}, 5, None]
    # Pydantic cannot pick a member without its tag, so the model may not leave that out.
    strict = Draft202012Validator(tools.definitions[0]["parameters"])
    untagged = {"kind": None, "friend": {"kind": None, "lives": None}}
    assert [
        strict.is_valid({"pet": sent, "visit": "", "notes": "", "fee": None, "age": None})
        for sent in (pet, untagged)
    ] == [True, False]
