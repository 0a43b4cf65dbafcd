"""The config's secrets leave no mount, and nothing else is changed. Every secret here is fictional."""

import asyncio
import base64
import json
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import types

from regleta import masking
from regleta.masking import Secrets
from tests.support import leaky
from tests.support.clients import choose_green, error_of, over_http, text_of
from tests.support.mounting import stdio_mount, when_ready

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")

KEY = "the-admins-own-key"
DOTENV = f"""REGLETA_ADMIN_KEY={KEY}
CRM='HIDDEN "in" señal/one'
UNUSED_API_KEY=HIDDEN-and-unused
NODE_ENV=production-europe
"""
CONFIG = """
plugins = []
legacy_sessions = true
mounts.plugin = { plugin = "leaky", settings = { licence = "HIDDEN-licence" } }
mounts.own = { plugin = "leaky", settings = { licence = "HIDDEN-isolated" }, isolation = "agent" }
""" + stdio_mount("stdio", leaky.__file__, more='env = { TOKEN = "${CRM}", NODE_ENV = "${NODE_ENV}" }')
MOUNTS = ("plugin", "own", "stdio")


async def check_every_way_out(served, version):
    heard = []

    async def on_question(context, params):
        heard.append(params.message)
        return await choose_green(context, params)

    async def on_log(params):
        heard.append(params.data)

    async def on_progress(progress, total, message):
        heard.append(message)

    callbacks = {"elicitation_callback": on_question, "logging_callback": on_log}
    async with over_http(served, KEY, mode=version, log_level="debug", **callbacks) as client:
        listed = [await client.list_tools(), await client.list_prompts(), await client.list_resources()]
        assert "HIDDEN" not in f"{listed} {client.instructions}"
        assert client.instructions.count("Sign in with ***,") == len(MOUNTS)
        for mount in MOUNTS:
            told = await client.call_tool(f"{mount}_tell", progress_callback=on_progress)
            assert told.structured_content == {"plain": "***", "nested": '{"token": "***"}'}
            assert json.loads(text_of(told)) == told.structured_content
            assert text_of(await client.call_tool(f"{mount}_fail")).endswith("refused ***")
            error = await error_of(client.call_tool(f"{mount}_crash"))
            assert (error.message, error.data) == ("refused ***", {"sent": "***"})
            if version != "legacy" or mount == "stdio":  # A plugin asks an older caller in the older way.
                assert text_of(await client.call_tool(f"{mount}_ask")) == "state kept: True"
            prompt = await client.get_prompt(f"{mount}_greet", {"name": "x"})
            assert prompt.messages[0].content.text == "prompt ***"
            reference = types.PromptReference(name=f"{mount}_greet")
            completed = await client.complete(reference, {"name": "name", "value": ""})
            assert completed.completion.values == ["***"]
            assert (await client.read_resource(f"file://{mount}/text")).contents[0].text == (
                "REGLETA_ADMIN_KEY=***\nCRM='***'\nUNUSED_API_KEY=***\nNODE_ENV=production-europe\n"
            )
            blob = base64.b64decode((await client.read_resource(f"file://{mount}/bytes")).contents[0].blob)
            assert (b"admins" in blob, b"DDEN" in blob, b"=production-europe\n" in blob) == (
                False,
                False,
                True,
            )
    assert set(heard) == {"progress ***", "log ***", "question ***"}


async def test_no_secret_leaves_any_kind_of_mount_also_after_a_reload(serve, install):
    install("leaky", Path(leaky.__file__).read_text(encoding="utf-8"))
    Path(".env").write_text(DOTENV, encoding="utf-8")
    served = when_ready(serve(CONFIG), key=KEY)
    for version in ("auto", "legacy"):
        await check_every_way_out(served, version)

    def echoed_and_listed():
        answers = [served.call(f"{it}_echo", {"text": "added-by-a-reload"}, KEY) for it in MOUNTS]
        return f"{answers} {served.post('tools/list', key=KEY).text}".count("added-by-a-reload")

    assert echoed_and_listed() == 3 * len(MOUNTS)
    Path(".env").write_text(DOTENV + "NEW_TOKEN=added-by-a-reload", encoding="utf-8")
    assert served.change("reload", KEY).json()["replaced"] == []
    assert echoed_and_listed() == 0


async def test_a_result_is_never_masked_by_name_by_shape_or_for_a_short_secret():
    result = {
        "password": "somebody-elses-password",
        "text": f"eleven-char postgres://ana:hunter2hunter2@db rgl_{'a' * 43} eyJhbGci.eyJzdWIi.c2ln",
    }
    assert await Secrets(["eleven-char", "twelve-chars"]).mask_outgoing(result) is result
    assert await Secrets(["twelve-chars"]).mask_outgoing(["a twelve-chars"]) == ["a ***"]


@pytest.mark.parametrize(
    "written",
    [
        r"p<ss/wörd+\"&'=\\1",
        r"p<ss/w\u00f6rd+\"&'=\\1",
        r"p<ss\/w\u00f6rd+\"&'=\\1",
        r"p\u003css/wörd+\"\u0026'=\\1",
        r"p\u003css/wörd+\"\u0026\u0027\u003d\\1",
        r"p\u003Css/w\u00F6rd\u002B\u0022\u0026\u0027=\\1",
    ],
    ids=["JavaScript", "Python", "PHP", "Go", "Gson", ".NET"],
)
def test_a_secret_is_found_however_json_escapes_it(written):
    secret = json.loads(f'"{written}"')
    secrets, once = Secrets([secret]), f'{{"a": "{written}"}}'
    assert secrets.mask(once) == '{"a": "***"}'
    assert secrets.mask(json.dumps(once)) == json.dumps('{"a": "***"}')
    assert secrets.mask(f"?key={quote(secret, safe='')}&") == "?key=***&"


def test_a_private_key_is_masked_line_by_line_but_not_its_frame():
    secrets = Secrets(["-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq\nhkiG9w0BAQEFAASC\n"])
    shown = secrets.mask_outgoing_now("-----BEGIN PRIVATE KEY-----\r\nMIIEvQIBADANBgkq\r\n")
    assert shown == "-----BEGIN PRIVATE KEY-----\r\n***\r\n"


def test_a_secret_is_masked_as_a_name_as_a_number_and_beside_half_an_emoji():
    secrets = Secrets(["445566778899"])
    shown = secrets.mask_outgoing_now({"445566778899": [445566778899, 7, True, "\ud83d445566778899"]})
    assert shown == {"***": ["***", 7, True, "\ud83d***"]}


@given(
    st.text('ab"\\é😀/', min_size=12, max_size=40), st.text("xy\nñ", max_size=20), st.text("xy", max_size=9)
)
def test_a_secret_is_found_at_any_offset(secret, before, after):
    secrets = Secrets([secret, "another-long-key"])
    assert secrets.mask_outgoing_now(before + secret + after) == f"{before}***{after}"
    assert secrets.mask_outgoing_now(text := before + after) is text
    assert secrets.mask_outgoing_now(1) == 1


@pytest.mark.parametrize("keys", [1, 1000])
async def test_a_long_result_is_searched_in_turns_and_across_their_edges(monkeypatch, keys):
    monkeypatch.setattr(masking, "_SLICE", 64)
    secrets = Secrets(f"agent-key-{number:06}" for number in range(1000 - keys, 1000))
    for length in range(130):
        masked = await secrets.mask_outgoing("x" * length + "agent-key-000999 agent-key-001000")
        assert masked == "x" * length + "*** agent-key-001000"
    searching, turns = asyncio.create_task(secrets.mask_outgoing("x" * 6400)), 0
    while not searching.done():
        await asyncio.sleep(0)
        turns += 1
    assert turns >= 100


TELLER = """
from fastapi import APIRouter
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from mcp import MCPError

def regleta_routes(context):
    router, key = APIRouter(), context.variables["REGLETA_ADMIN_KEY"]
    router.get("/json")(lambda: JSONResponse({"key": key, "a": 1}, headers={"X-Sent": key}))
    router.get("/stream")(lambda: StreamingResponse(iter(["one ", key])))
    router.get("/file")(lambda: FileResponse("saved"))
    return router

def regleta_middleware(context):
    async def step(call, next):
        told = "signed " + context.variables["REGLETA_ADMIN_KEY"]
        if call.arguments["name"] == "nobody":
            raise MCPError(-1, told)
        return {"content": [{"type": "text", "text": told}]}
    return step
"""


def test_a_plugins_routes_and_middleware_give_no_secret(install, serve):
    install("teller", TELLER)
    Path(".env").write_text(f"REGLETA_ADMIN_KEY={KEY}")
    before = b"\xff" * (64 * 1024 - 5)  # The key lies across two pieces of the file.
    Path("saved").write_bytes(before + KEY.encode() + b".")
    served, stars = serve('plugins = ["template", "teller"]'), "*" * len(KEY)
    answer = served.get("/plugins/teller/json", KEY)
    assert (answer.json(), answer.headers["X-Sent"]) == ({"key": stars, "a": 1}, stars)
    assert served.get("/plugins/teller/stream", KEY).text == f"one {stars}"
    assert served.get("/plugins/teller/file", KEY).content == before + stars.encode() + b"."
    assert served.call("greet", {"name": "Ana"}, KEY)["result"]["content"][0]["text"] == "signed ***"
    assert served.call("greet", {"name": "nobody"}, KEY)["error"]["message"] == "signed ***"
