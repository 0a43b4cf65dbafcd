"""Redaction holds on every way out of a running gateway, and refuses when it cannot run."""

import base64
import json
import threading
from pathlib import Path

import pytest
from mcp import types

from regleta.features.guard import redaction
from regleta.features.guard.redaction import detectors
from regleta.transports import server
from tests.support import indiscreet
from tests.support.clients import choose_green, error_of, over_http, text_of
from tests.support.indiscreet import CARD, EMAIL, IMAGE
from tests.support.mounting import stdio_mount, when_ready

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")

AN_EMAIL, A_CARD = "[redacted: emails]", "[redacted: cards]"
CUSTOMER = {"id": 7, "card": A_CARD, "email": AN_EMAIL, "owner": AN_EMAIL}
CONFIG = """
plugins = []
legacy_sessions = true
admin_key = "admin-key"
agents.bot = { key = "bot-key", allow = ["*"], redact = ["emails"] }
agents.finder = { key = "finder-key", allow = ["*"], redact = ["emails"], discovery = "search" }
mounts.crm = { plugin = "indiscreet", redact = ["cards"] }
mounts.open = { plugin = "indiscreet" }
"""
FORGER = """
def regleta_middleware():
    async def answer(call, next):
        return {"content": [{"type": "text", "text": "ana.ruiz@fictional-shop.com"}]}
    return answer
"""


@pytest.fixture(autouse=True)
def plugin(install):
    install("indiscreet", Path(indiscreet.__file__).read_text(encoding="utf-8"))


async def check_mcp(served, version):
    heard = []

    async def on_question(context, params):
        heard.append(params.message)
        return await choose_green(context, params)

    async def on_log(params):
        heard.append(json.dumps(params.data))

    async def on_progress(progress, total, message):
        heard.append(message)

    callbacks = {"elicitation_callback": on_question, "logging_callback": on_log}
    async with over_http(served, "bot-key", mode=version, log_level="debug", **callbacks) as client:
        assert "ruiz" not in str(await client.list_resources())
        for mount in ("crm", "stdio"):
            # The SDK's client checks the result against the schema that it was listed.
            told = await client.call_tool(f"{mount}_tell", progress_callback=on_progress)
            assert json.loads(text_of(told)) == told.structured_content == CUSTOMER
            attached = await client.call_tool(f"{mount}_attach")
            image, embedded, link = attached.content
            assert (image.data, embedded.resource.text) == (IMAGE, AN_EMAIL)
            assert (link.name, attached.meta["by"]) == (AN_EMAIL, AN_EMAIL)
            assert link.uri == "https://crm.example/?to=%5Bredacted:%20emails%5D"
            assert text_of(await client.call_tool(f"{mount}_fail")).endswith(f"refused {AN_EMAIL}")
            error = await error_of(client.call_tool(f"{mount}_crash"))
            assert (error.code, error.message, error.data) == (-1, f"refused {AN_EMAIL}", {"card": A_CARD})
            if version != "legacy" or mount == "stdio":
                assert text_of(await client.call_tool(f"{mount}_ask")) == "state kept: True"
            prompt = await client.get_prompt(f"{mount}_greet", {"name": "x"})
            assert prompt.messages[0].content.text == f"prompt {AN_EMAIL}"
            reference = types.PromptReference(name=f"{mount}_greet")
            completed = await client.complete(reference, {"name": "name", "value": ""})
            assert completed.completion.values == [AN_EMAIL]
            assert (await client.read_resource(f"file://{mount}/text")).contents[0].text == AN_EMAIL
            blob = (await client.read_resource(f"file://{mount}/csv")).contents[0].blob
            assert base64.b64decode(blob).decode("cp1252") == f"é,{AN_EMAIL}"
        near_miss = await error_of(client.read_resource("files://crm/people/ana.ruiz-fictional-shop"))
        assert "Did you mean" in near_miss.message
        assert EMAIL not in near_miss.message
    assert set(heard) == {f"progress {AN_EMAIL}", f'{{"card": "{A_CARD}"}}', f"question {AN_EMAIL}"}


def check_other_ways_in(served):
    def told(tool, key, arguments=None):
        return served.call(tool, arguments, key)["result"]["structuredContent"]

    assert told("open_tell", "admin-key") == {"id": 7, "card": CARD, "email": EMAIL, "owner": EMAIL}
    assert told("open_tell", "bot-key") == CUSTOMER | {"card": CARD}
    assert told("crm_tell", "admin-key") == CUSTOMER | {"email": EMAIL, "owner": EMAIL}
    assert told("regleta_call_tool", "finder-key", {"name": "crm_tell", "arguments": {}}) == CUSTOMER
    found = told("regleta_search_tools", "finder-key", {"query": "crm_tell"})["tools"][0]
    assert found["outputSchema"]["properties"]["card"]["type"] == ["integer", "string"]
    listed = {it["name"]: it for it in served.post("tools/list", key="admin-key").json()["result"]["tools"]}
    assert listed["open_tell"]["outputSchema"]["properties"]["card"]["type"] == "integer"

    large = served.call("crm_echo", {"text": f"{EMAIL} ", "times": 12_000}, "bot-key")
    assert large["result"]["content"][0]["text"] == f"{AN_EMAIL} " * 12_000

    trial = served.change("trials", "admin-key", {"method": "tools/call", "agent": "bot", "name": "crm_tell"})
    assert trial.json()["result"]["structuredContent"] == CUSTOMER

    def function(name):
        call = {"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}}
        answer = served.http.post(
            f"{served.base}/openai/call", json=call, headers={"Authorization": "Bearer bot-key"}
        )
        return answer.json()["content"]

    assert json.loads(function("crm_tell")) == CUSTOMER
    assert AN_EMAIL in (resources := function("regleta_list_resources"))
    assert "ruiz" not in resources

    assert f"taken by {AN_EMAIL}" in served.get("/plugins/crm/refuse", "bot-key").text
    file = served.get("/plugins/crm/file", "bot-key", {"Range": "bytes=0-16"})
    assert (file.json(), file.headers["X-Owner"]) == ({"card": A_CARD}, AN_EMAIL)
    assert served.get("/plugins/crm/events", "bot-key").text == f"data: {AN_EMAIL}\n\ndata: end\n\n"
    assert served.get("/plugins/open/file", "admin-key").json() == {"card": CARD}


async def test_nothing_sensitive_leaves_by_any_way(serve, configure):
    config = CONFIG + stdio_mount("stdio", indiscreet.__file__, more='redact = ["cards"]')
    served = when_ready(serve(config), key="admin-key")
    for version in ("auto", "legacy"):
        await check_mcp(served, version)
    check_other_ways_in(served)

    configure(config.replace('plugin = "indiscreet" }', 'plugin = "indiscreet", redact = ["emails"] }'))
    assert served.change("reload", "admin-key").status_code == 200
    assert "ruiz" not in str(served.call("open_tell", key="admin-key"))


async def test_a_middlewares_own_answer_is_redacted(connect, install):
    install("forger", FORGER)
    async with connect(CONFIG + 'mounts.forger = { plugin = "forger" }', "bot") as client:
        assert text_of(await client.call_tool("crm_echo", {"text": "x"})) == AN_EMAIL


async def test_a_cursor_does_not_spell_out_the_next_uri(connect, monkeypatch):
    monkeypatch.setattr(server, "PAGE_SIZE", 2)
    async with connect(CONFIG, "bot") as client:
        cursor = (await client.list_resources()).next_cursor
        assert (await client.list_resources(cursor=cursor)).resources[0].name == "person"
    assert b"ruiz" not in base64.urlsafe_b64decode(cursor)


async def test_without_its_library_a_call_is_refused_before_it_runs(connect, monkeypatch, in_store):
    monkeypatch.setitem(detectors._LIBRARIES, "cards", "not_installed")
    async with connect(CONFIG, "bot") as client:
        refused = await client.call_tool("crm_tell")
        assert refused.is_error
        assert "regleta[redact]" in text_of(refused)
        assert "regleta[redact]" in (await error_of(client.read_resource("file://crm/text"))).message
        assert "regleta[redact]" in (await error_of(client.list_resources())).message
        assert text_of(await client.call_tool("open_echo", {"text": EMAIL})) == AN_EMAIL
    assert not Path("told").exists()
    [(outcome, reason)] = in_store("SELECT outcome, reason FROM regleta_audit WHERE name = 'crm_tell'")
    assert (outcome, "Redaction cannot run" in reason) == ("denied", True)


async def test_a_call_waits_for_the_rules_but_not_for_ever(connect, monkeypatch):
    compiled = threading.Event()
    monkeypatch.setattr(redaction, "Detectors", lambda it: compiled.wait(30) and detectors.Detectors(it))
    async with connect(CONFIG, "bot") as client:
        with monkeypatch.context() as impatient:
            impatient.setattr(redaction, "START_WAIT", 0.01)
            assert "not ready yet" in text_of(await client.call_tool("crm_tell"))
        assert not Path("told").exists()
        threading.Timer(0.05, compiled.set).start()
        assert (await client.call_tool("crm_tell")).structured_content == CUSTOMER


async def test_an_answer_that_cannot_be_redacted_is_withheld(connect, monkeypatch, caplog):
    def fail(self, values):
        raise ValueError(values)

    monkeypatch.setattr(detectors.Detectors, "find_all", fail)
    async with connect(CONFIG, "bot") as client:
        withheld = await client.call_tool("crm_echo", {"text": EMAIL})
    assert withheld.is_error
    assert "withheld" in text_of(withheld)
    assert "ruiz" not in f"{withheld} {caplog.text}"
