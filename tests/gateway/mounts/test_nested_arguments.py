"""A field that a tool's model does not declare would be dropped as silently as an argument."""

PLUGIN = """
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

class Filter(BaseModel):
    team: str = ""
    unless: "Filter | None" = None

class Open(BaseModel, extra="allow"):
    team: str = ""

def regleta_server():
    server = MCPServer("counts")

    @server.tool()
    def count(
        where: Filter | None = None,
        any_of: list[Filter] = [],
        by_name: dict[str, Filter] = {},
        either: Filter | Open | None = None,
        more: Open | None = None,
        free: dict = {},
    ) -> str:
        return "counted"

    return server
"""


async def test_an_undeclared_field_is_refused_unless_its_model_invites_more(connect, install):
    install("counts", PLUGIN)
    async with connect('plugins = ["counts"]') as client:
        for arguments, place in (
            ({"where": {"taem": "a"}}, "where"),
            ({"where": {"unless": {"taem": "a"}}}, "where.unless"),
            ({"any_of": [{"team": "a"}, {"taem": "a"}]}, "any_of.1"),
            ({"by_name": {"first": {"taem": "a"}}}, "by_name.first"),
        ):
            refused = await client.call_tool("count", arguments)
            assert refused.content[0].text.endswith(f"no 'taem' in '{place}'. Did you mean 'team'?")
        invited = {name: {"taem": "a"} for name in ("either", "more", "free")}
        answer = await client.call_tool("count", invited | {"where": {"team": "a", "unless": None}})
    assert answer.content[0].text == "counted"
