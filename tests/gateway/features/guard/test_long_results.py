import json
import re

import pytest

from regleta.features.guard.long_text import as_json, size_of
from tests.support.clients import ERAS, over_http, tool_names
from tests.support.processes import eventually

READ, META = "regleta_read_result", "regleta/result"
LIMIT = 1000
LONG = "".join(f"línea {number} 👩🏽‍🚀 " for number in range(200))
IMAGE = {"type": "image", "data": "AAAA" * 2000, "mimeType": "image/png"}
PLUGIN = f"""
from mcp import MCPError, types
from mcp.server.mcpserver import MCPServer

def regleta_server():
    server = MCPServer("flood", log_level=None)

    @server.tool()
    async def say(text: str, times: int = 1) -> str:
        return text * times

    @server.tool()
    async def give(result: dict) -> types.CallToolResult:
        return types.CallToolResult.model_validate(result)

    @server.tool()
    async def fail() -> str:
        raise MCPError(-32000, {LONG!r})

    server.resource("flood://page", name="page")(lambda: {LONG!r})
    server.resource("ui://app", name="app", mime_type="text/html;profile=mcp-app")(lambda: {LONG!r})
    server.prompt("speech")(lambda: {LONG!r})
    return server
"""
CONFIG = """
plugins = []
admin_key = "admin"
mounts.flood = { plugin = "flood" }
mounts.capped = { plugin = "flood", max_result = "2KB" }
agents.ana = { key = "ana", allow = ["flood", "capped"], max_result = "1KB" }
agents.bo = { key = "bo", allow = ["flood", "capped"], max_result = "3KB" }
agents.free = { key = "free", allow = ["flood"] }
agents.mixed = { key = "mixed", allow = ["flood", "capped"] }
agents.seeker = { key = "seeker", allow = ["flood"], max_result = "1KB", discovery = "search" }
agents.anonymous = { allow = ["capped"] }
"""


def text(words):
    return {"type": "text", "text": words}


def size(result):
    structured = [as_json(result["structuredContent"])] if "structuredContent" in result else []
    return sum(map(size_of, [*(block.get("text", "") for block in result["content"]), *structured]))


class Agent:
    def __init__(self, served, key, limit=LIMIT):
        self.served, self.key, self.limit = served, key, limit

    def call(self, tool, **arguments):
        result = self.served.call(tool, arguments, self.key)["result"]
        assert size(result) <= self.limit
        return result

    def whole(self, first):
        kept = first["_meta"][META]
        parts = [self.call(READ, id=kept["id"], part=number + 1) for number in range(kept["parts"])]
        assert "content" not in first or first["content"][0] == parts[0]["content"][0]
        return "".join(part["content"][0]["text"] for part in parts)

    def refusal(self, **arguments):
        result = self.call(READ, **arguments)
        assert result["isError"]
        return result["content"][0]["text"]

    def long_id(self, tool="flood_say"):
        return self.call(tool, text=LONG)["_meta"][META]["id"]

    def tools(self):
        return {
            it["name"]: it for it in self.served.post("tools/list", key=self.key).json()["result"]["tools"]
        }


@pytest.mark.anyio
async def test_long_results_come_in_parts(install, serve, configure, in_store, regleta):
    install("flood", PLUGIN)
    served = serve(CONFIG)
    ana = Agent(served, "ana")
    for check in (check_lists, check_limits, check_kinds, check_search, check_refusals, check_ways_in):
        check(served, ana)
    for era in ERAS:
        async with over_http(served, "ana", mode=era) as client:
            assert READ in await tool_names(client)
            first = await client.call_tool("flood_say", {"text": LONG})
            second = await client.call_tool(READ, {"id": first.meta[META]["id"], "part": 2})
            assert LONG.startswith(first.content[0].text + second.content[0].text)
    another_process = regleta("call", READ, f"id={ana.long_id()}", "search=línea 199", "--agent", "ana")
    assert "línea 199" in another_process.stdout
    check_reloads(served, ana, configure)
    check_removal(served, configure, in_store)
    check_what_cannot_be_kept(Agent(served, "seeker"), in_store)


def check_lists(served, ana):
    assert ana.tools()[READ]["annotations"]["readOnlyHint"]
    assert "outputSchema" not in ana.tools()["flood_say"]
    mixed, seeker = Agent(served, "mixed").tools(), Agent(served, "seeker").tools()
    assert ["outputSchema" in mixed[name] for name in ("flood_say", "capped_say")] == [True, False]
    assert READ in mixed
    assert READ not in Agent(served, "free").tools()
    assert set(seeker) == {"regleta_search_tools", "regleta_call_tool", READ}
    assert "outputSchema" not in seeker["regleta_search_tools"]


def check_limits(served, ana):
    assert ana.call("flood_say", text="hi")["structuredContent"] == {"result": "hi"}
    assert ana.call("flood_say", text="é" * 500)["content"] == [text("é" * 500)]
    assert ana.whole(ana.call("flood_say", text="é" * 500 + "!")) == "é" * 500 + "!"
    for key, tool, limit in [("ana", "capped_say", 1000), ("bo", "capped_say", 2000), (None, "say", 2000)]:
        agent = Agent(served, key, limit)
        first = agent.call(tool, text=LONG)
        assert size(first) > limit - 200
        assert first["_meta"][META]["id"] in first["content"][1]["text"]
        assert agent.whole(first) == LONG
    assert Agent(served, "mixed", 10**5).call("flood_say", text=LONG)["content"] == [text(LONG)]


def check_kinds(served, ana):
    pictured = {"content": [text("a picture"), IMAGE]}
    assert ana.call("flood_give", result=pictured)["content"] == pictured["content"]
    embedded = {"type": "resource", "resource": {"uri": "https://example.com/a", "text": LONG}}
    mixed = {"content": [text("a\0b"), IMAGE, embedded], "structuredContent": {"n": 1}, "isError": True}
    first = ana.call("flood_give", result=mixed)
    assert (first["isError"], first["content"][2]) == (True, IMAGE)
    assert ana.whole(first) == f'a\0b\n[https://example.com/a]\n{LONG}\n{{"n":1}}'
    rows = {"rows": list(range(500))}
    assert (
        json.loads(ana.whole(ana.call("flood_give", result={"content": [], "structuredContent": rows})))
        == rows
    )

    def ask(method, **params):
        return served.post(method, params, "ana").json()

    read = ask("resources/read", uri="flood://flood/page")["result"]
    assert sum(size_of(it["text"]) for it in read["contents"]) <= LIMIT
    prompt = ask("prompts/get", name="flood_speech")["result"]
    assert sum(size_of(it["content"]["text"]) for it in prompt["messages"]) <= LIMIT
    assert ana.whole(read) == ana.whole(prompt) == LONG
    app = served.post("resources/read", {"uri": "ui://app"}, "seeker").json()["result"]
    assert app["contents"][0]["text"] == LONG
    error = ask("tools/call", name="flood_fail")["error"]["message"]
    assert error.startswith("línea 0")
    assert size_of(error) <= LIMIT


def check_search(served, ana):
    result_id = ana.long_id()

    def found(wanted, **more):
        return "".join(it["text"] for it in ana.call(READ, id=result_id, search=wanted, **more)["content"])

    second, third = (ana.call(READ, id=result_id, part=part)["content"][0]["text"] for part in (2, 3))
    assert found(second[40:70].upper()).startswith("[part 2] ")
    assert found(second[-15:] + third[:15]).startswith("[part 2, running into part 3] ")
    assert "more matches" in found("LÍNEA")
    assert found("línea", part=3).startswith("[part 3] ")
    assert "Nothing matches" in found("l.nea")
    emoji = ana.call("flood_say", text="😀", times=900)["_meta"][META]["id"]
    assert "😀" in ana.call(READ, id=emoji, search="😀" * 200)["content"][0]["text"]


def check_refusals(served, ana):
    result_id = ana.long_id()
    unknown = ana.refusal(id="0" * 32)
    assert Agent(served, "bo").refusal(id=result_id) == Agent(served, None).refusal(id=result_id) == unknown
    assert ana.refusal(id="\0" * 5000) == unknown
    for part in (0, 10**30, True, "2", 1.5):
        assert "`part` must be" in ana.refusal(id=result_id, part=part)
    assert "at most 200" in ana.refusal(id=result_id, search="x" * 201)
    assert "takes only" in ana.refusal(id=result_id, page=2)
    assert "`id` must be" in ana.refusal()
    rows = served.items("audit?agent=bo", "admin")
    assert [(it["name"], it["outcome"]) for it in rows[:2]] == [(READ, "error"), (READ, "ok")]


def check_ways_in(served, ana):
    seeker = Agent(served, "seeker")
    first = seeker.call("regleta_call_tool", name="flood_say", arguments={"text": LONG})
    assert seeker.whole(first) == LONG
    arguments = {"id": first["_meta"][META]["id"], "part": 1}
    assert seeker.call("regleta_call_tool", name=READ, arguments=arguments)["content"] == first["content"]

    trial = {"method": "tools/call", "name": "flood_say", "arguments": {"text": LONG}, "agent": "ana"}
    tried = served.http.post(
        f"{served.base}/admin/api/trials", json=trial, headers={"Authorization": "Bearer admin"}
    )
    assert ana.whole(tried.json()["result"]) == LONG

    strict = json.dumps({"id": ana.long_id(), "part": None, "search": "LÍNEA 199"})
    item = {"type": "function_call", "call_id": "c", "name": READ, "arguments": strict}
    answer = served.http.post(
        f"{served.base}/openai/call", json=item, headers={"Authorization": "Bearer ana"}
    )
    assert "línea 199" in answer.json()["output"]


def check_reloads(served, ana, configure):
    bo = Agent(served, "bo", 3000)
    kept, lost, looser = ana.long_id("capped_say"), ana.long_id(), bo.long_id()
    mixed = Agent(served, "mixed", 2000)
    unredacted = mixed.long_id("capped_say")
    stricter = CONFIG.replace('"ana", allow', '"ana", deny = ["flood_say"], allow').replace("3KB", "2KB")
    seeker = Agent(served, "seeker")
    unruled = seeker.long_id()
    stricter = stricter.replace('"seeker", allow', '"seeker", arguments.flood_say.text = ["l*", "é*"], allow')
    configure(stricter.replace('"mixed", allow', '"mixed", redact = ["emails"], allow'))
    assert served.change("reload", "admin").is_success
    assert LONG.startswith(ana.call(READ, id=kept)["content"][0]["text"])
    assert "no longer available" in ana.refusal(id=lost)
    assert "Stricter rules" in bo.refusal(id=looser)
    assert "Stricter rules" in mixed.refusal(id=unredacted)
    assert "Stricter rules" in seeker.refusal(id=unruled)
    assert seeker.whole(seeker.call("flood_say", text=LONG)) == LONG
    emails = mixed.call("capped_say", text="write to ana@example.com now. ", times=200)
    assert mixed.whole(emails) == "write to [redacted: emails] now. " * 200


def check_removal(served, configure, in_store):
    theirs = "SELECT id FROM regleta_results WHERE owner = 'agent:bo'"
    assert in_store(theirs)
    configure(re.sub("agents.bo .*", "", CONFIG))
    assert served.change("reload", "admin").is_success
    eventually(lambda: not in_store(theirs))


def check_what_cannot_be_kept(agent, in_store):
    result_id = agent.long_id()
    huge = agent.call("flood_say", text="é", times=8_000_001)
    in_store("DROP TABLE regleta_result_parts")
    for result, why in [(huge, "over 16,000,000 bytes"), (agent.call("flood_say", text="é" * 900), "store")]:
        assert META not in result.get("_meta", {})
        assert result["content"][0]["text"].startswith("ééé")
        assert "was not kept" in result["content"][1]["text"]
        assert why in result["content"][1]["text"]
    assert "store cannot be used" in agent.refusal(id=result_id)
