"""Rules, renames, fixed arguments and approvals on one tool, and how far a slip in them reaches."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clients import ERAS, choose_green, over_http, over_stdio, text_of, tool_names
from tests.support.processes import eventually

pytestmark = pytest.mark.anyio

SHOP = """
from typing import Annotated
from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, Resolve
from pydantic import BaseModel

class Colour(BaseModel):
    colour: str

def ask() -> Elicit[Colour]:
    return Elicit("Which colour?", Colour)

def regleta_server(context):
    server = MCPServer("shop", log_level=None)

    @server.tool()
    async def q2(path: str, env: str = "dev", word: str = "", api_key: str = "") -> str:
        return f"{path} {env} {len(word)}"

    @server.tool()
    async def paint(path: str, answer: Annotated[Colour, Resolve(ask)]) -> str:
        return f"{answer.colour} {path}"

    @server.tool()
    async def delete_many(paths: list[str]) -> str:
        return "deleted"

    @server.tool()
    async def deleted_deals(repo_dir: str) -> str:
        return "none"

    return server
"""
MOUNT = 'plugins = []\n[mounts.shop]\nplugin = "shop"\n'
BOT = '[agents.bot]\nkey = "bot-key"\nallow = ["*"]\n'
ALL = f"""
admin_key = "admin-key"
audit_arguments = ["shop_q2"]
{MOUNT}
tools.q2 = {{ name = "find", fixed = {{ env = "prod", word = "${{SHOP_PASSWORD}}", api_key = "k3y" }} }}
{BOT}
arguments = {{ "shop_*" = {{ path = ["/eng/**"], env = ["prod", "test"] }} }}
"""
INSIDE, OUTSIDE = {"path": "/eng/a"}, {"path": "/eng/../hr"}
REFUSED = "is not allowed with these arguments"


@pytest.fixture(autouse=True)
def shop(install, monkeypatch):
    install("shop", SHOP)
    monkeypatch.setenv("SHOP_PASSWORD", "hunter2")


async def check_rules(client, *, asks):
    assert text_of(await client.call_tool("shop_find", INSIDE)) == "/eng/a prod 7"
    assert "There is no 'env'" in text_of(await client.call_tool("shop_find", INSIDE | {"env": "test"}))
    for tool in ("shop_find", "shop_paint"):
        assert REFUSED in text_of(await client.call_tool(tool, OUTSIDE))
    if asks:
        assert text_of(await client.call_tool("shop_paint", INSIDE)) == "green /eng/a"


async def test_over_stdio(configure):
    configure(ALL)
    async with over_stdio("--agent", "bot", elicitation_callback=choose_green) as client:
        await check_rules(client, asks=True)


async def test_over_http_and_the_openai_routes(serve):
    served = serve(ALL)
    for era in ERAS:
        async with over_http(served, "bot-key", mode=era, elicitation_callback=choose_green) as client:
            await check_rules(client, asks=era != "legacy")
    for arguments, answer in (
        (INSIDE, "/eng/a prod 7"),
        (OUTSIDE, REFUSED),
        (INSIDE | {"env": "test"}, "no 'env'"),
    ):
        item = {
            "type": "function_call",
            "call_id": "1",
            "name": "shop_find",
            "arguments": json.dumps(arguments),
        }
        key = {"Authorization": "Bearer bot-key"}
        assert answer in served.http.post(f"{served.base}/openai/call", json=item, headers=key).text


def test_an_approval_shows_no_fixed_secret_and_ends_with_its_fixed_values(serve, configure):
    config = ALL + 'approve = ["shop_q2"]'
    served = serve(config)
    decided = INSIDE | {"env": "prod", "word": "***", "api_key": "***"}

    def approved(meanwhile):
        with ThreadPoolExecutor() as threads:
            answer = threads.submit(served.call, "shop_find", INSIDE, "bot-key")
            eventually(lambda: served.items("approvals?state=pending", "admin-key"))
            [request] = served.items("approvals?state=pending", "admin-key")
            configure(meanwhile)
            served.change("reload", "admin-key").raise_for_status()
            served.change(f"approvals/{request['id']}/approve", "admin-key").raise_for_status()
            assert request["arguments"] == decided
            return str(answer.result())

    assert REFUSED in str(served.call("shop_find", OUTSIDE, "bot-key"))
    assert "/eng/a prod 7" in approved(config)
    assert "changed while it waited" in approved(config.replace('env = "prod"', 'env = "test"'))
    rows = [row for row in served.items("audit?agent=bot", "admin-key") if row["outcome"] == "ok"]
    assert [row["arguments"] for row in rows] == [decided]
    assert "audit_arguments" not in served.output


@pytest.mark.parametrize("table", ["q2.fixed.evn", "shop_q2.fixed.Env"])
async def test_a_misspelt_fixed_argument_is_closed_to_callers(connect, table):
    async with connect(f'{MOUNT}tools.{table} = "prod"') as client:
        assert text_of(await client.call_tool("q2", INSIDE)) == "/eng/a prod 0"
        assert (await client.call_tool("q2", INSIDE | {"env": "dev"})).is_error


async def test_a_guess_spares_other_tools_and_an_arguments_own_value(connect):
    tables = (
        'tools."delete_*".hidden = true\ntools.q3.hidden = true\ntools.q2.fixed = { env = "a", Env = "b" }'
    )
    async with connect(MOUNT + tables) as client:
        assert await tool_names(client) == ["shop_q2", "shop_paint", "shop_deleted_deals"]
        assert text_of(await client.call_tool("q2", INSIDE)) == "/eng/a a 0"


@pytest.mark.parametrize(
    ("more", "rules"),
    [
        ("", 'shop_q2 = { path = ["/eng/**"], paths = ["/tmp/**"] }'),
        ("tools.delete_many.hidden = true", 'shop.paths = ["/tmp/**"]'),
        ('[mounts.fs]\ncommand = "not-installed"', '"*".dir = ["/tmp/**"]'),
        ('[mounts.shops]\nplugin = "shop"\nenabled = false', '"shops_*".path = ["/tmp/**"]'),
    ],
)
async def test_a_correct_rule_binds_no_other_argument(connect, more, rules):
    async with connect(f"{MOUNT}{more}\n{BOT}arguments.{rules}", agent="bot") as client:
        assert text_of(await client.call_tool("shop_q2", INSIDE)) == "/eng/a dev 0"
        assert text_of(await client.call_tool("shop_deleted_deals", {"repo_dir": "/eng"})) == "none"
