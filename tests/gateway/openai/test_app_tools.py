"""A tool whose visibility lacks "model" is for an MCP App's controls alone."""

import json

import pytest

from regleta.openai import FunctionTools
from tests.support import listing
from tests.support.clients import over_http, tool_names
from tests.support.mounting import stdio_mount, when_ready

CONFIG = """
plugins = []
admin_key = "admin-key"
agents.lister = { key = "lister-key", allow = ["*"], deny = ["board_refresh_secret"] }
agents.seeker = { key = "seeker-key", allow = ["*"], deny = ["board_refresh_secret"], discovery = "search" }
""" + stdio_mount("board", "-S", listing.__file__)
VISIBILITY = {
    "refresh": ["app"],
    "refresh_nobody": [],
    "refresh_secret": ["app"],
    "refresh_both": ["app", "model"],
    "refresh_unsaid": None,
}
FOR_APPS, FOR_MODELS = (
    ["board_refresh", "board_refresh_nobody"],
    ["board_refresh_both", "board_refresh_unsaid"],
)
SEARCH, CALL = "regleta_search_tools", "regleta_call_tool"


def function_call(name, /, **arguments):
    return {"type": "function_call", "call_id": "c", "name": name, "arguments": json.dumps(arguments)}


def check_unknown(output):
    assert "Unknown tool" in output
    assert not any(f"mean {name!r}" in output for name in FOR_APPS)


@pytest.mark.parametrize(
    ("key", "offered"), [("lister-key", FOR_MODELS), ("seeker-key", [SEARCH, CALL])], ids=["list", "search"]
)
async def test_an_apps_tool_is_served_over_mcp_and_kept_from_models(serve, tmp_path, key, offered):
    tools = [{"name": name, "_meta": {"ui": {"visibility": it}}} for name, it in VISIBILITY.items()]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    served = when_ready(serve(CONFIG), key="admin-key")

    def output(item):
        answer = served.http.post(
            f"{served.base}/openai/call", json=item, headers={"Authorization": f"Bearer {key}"}
        )
        return answer.json()["output"]

    assert [it["name"] for it in served.get("/openai/tools", key).json()["tools"]] == offered
    assert output(function_call("board_refresh_both")) == "ran refresh_both"
    async with over_http(served, key) as client:
        assert sorted(await tool_names(client)) == sorted(FOR_APPS + offered)
        assert (await client.call_tool("board_refresh")).content[0].text == "ran refresh"
        functions = await FunctionTools.from_client(client)
        assert [it["name"] for it in functions.definitions] == offered
        for name in (*FOR_APPS, "refresh", "board_refrash"):
            check_unknown(output(function_call(name)))
            check_unknown((await functions.call(function_call(name)))["output"])
            if CALL in offered:
                check_unknown((await client.call_tool(CALL, {"name": name, "arguments": {}})).content[0].text)
                found = (await client.call_tool(SEARCH, {"query": name})).structured_content["tools"]
                assert sorted(it["name"] for it in found) == FOR_MODELS
    check_unknown(served.call("board_refrash", key=key)["error"]["message"])
