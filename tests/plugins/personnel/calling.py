"""Calls to the personnel tools, as two agents: `hr` has the sensitive scope and `bot` has not."""

import json

CONFIG = """
plugins = ["personnel"]
[agents.hr]
allow = ["personnel"]
scopes = ["personnel:sensitive"]
[agents.bot]
allow = ["personnel"]
"""


async def call(client, tool, **arguments):
    result = await client.call_tool(f"personnel_{tool}", arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(f"personnel_{tool}", arguments)
    assert result.is_error, result.content
    return result.content[0].text


async def found(client, **arguments):
    return [person["id"] for person in (await call(client, "search_employees", **arguments))["items"]]
