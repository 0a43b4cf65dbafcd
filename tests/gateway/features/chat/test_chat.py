"""`regleta chat`, with the real SDK talking to a scripted server."""

import io
import json
import logging
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from regleta.cli import build_cli
from regleta.errors import RegletaError, sole
from tests.support.processes import PROJECT, REGLETA, eventually
from tests.support.scripted_openai import (
    KEY,
    Raw,
    ScriptedOpenAI,
    Turn,
    chunk,
    error,
    history,
    outputs,
    stream,
)

PLUGIN = """
import asyncio
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

READS = ToolAnnotations(read_only_hint=True)

def regleta_server():
    server = MCPServer("desk", instructions="Be brief.", log_level=None)
    pair = asyncio.Barrier(2)

    @server.tool(structured_output=False, annotations=READS)
    async def say(text: str, times: int = 1) -> str:
        print("noise")
        return text * times

    @server.tool(structured_output=False, annotations=READS)
    async def meet(name: str) -> str:
        await asyncio.wait_for(pair.wait(), 5)
        return f"{name} met"

    @server.tool(structured_output=False)
    def shred(text: str) -> str:
        with open("shredded", "a", encoding="utf-8") as file:
            file.write(text)
        return "Shredded"

    return server
"""
SAY = ("desk_say", {"text": "hi", "times": None})
both_apis = pytest.mark.parametrize("api", ["responses", "chat"])


@pytest.fixture(autouse=True)
def model(monkeypatch, install, configure):
    install("desk", PLUGIN)
    configure("""
        plugins = ["desk"]
        agents.quiet.allow = ["desk_meet"]
        agents.seeker = { allow = ["desk"], discovery = "search" }
    """)
    with ScriptedOpenAI().running() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("OPENAI_MODEL", raising=False)
        yield server


@pytest.fixture
def chat(capsys, monkeypatch):
    """Runs the command in this process, and gives its stdout, its stderr and its error's message."""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)

    def run(*arguments):
        failure = None
        try:
            build_cli()(["chat", *arguments], standalone_mode=False)
        except* RegletaError as errors:
            failure = str(sole(errors))
        printed = (*capsys.readouterr(), failure)
        assert KEY not in str(printed)
        return printed

    yield run
    logging.captureWarnings(False)


def test_the_example_in_the_docs(model, chat):
    page = (PROJECT / "docs/chat.md").read_text(encoding="utf-8")
    command, call, result, answer = re.search(r"```shellsession\n\$ (.*?)\n```", page, re.DOTALL)[1].split(
        "\n"
    )

    def read_the_row(request):
        ((name, price),) = json.loads(outputs(request)[0])["rows"]
        return Turn(f"The most expensive is the {name}, at {price:.2f}.")

    Path("regleta.toml").write_text('plugins = ["sql"]')
    model.script = [Turn(calls=[call.split(" ", 2)[1:]]), read_the_row]
    assert chat(*shlex.split(command)[2:]) == (f"{answer}\n", f"{call}\n{result}\n", None)


@both_apis
def test_calls_run_together_and_each_is_answered_in_order(model, chat, api):
    calls = [("desk_meet", {"name": "a"}), SAY, ("desk_say", '{"text": '), ("desk_meet", {"name": "b"})]
    model.script = [Turn("Looking.", calls), Turn(calls=[SAY], sealed=False), Turn("Done: ñ 中")]
    out, err, failure = chat("Go", "--api", api, "--model", "small")
    assert (out, failure) == ("Looking.\nDone: ñ 中\n", None)
    assert '-> desk_meet {"name": "b"}\n' in err
    last = model.requests[-1]
    first, second, broken, fourth, fifth = outputs(last)
    assert [first, second, fourth, fifth] == ["a met", "hi", "b met", "hi"]
    assert "JSON" in broken
    assert last["model"] == "small"
    assert "Be brief." in (last.get("instructions") or history(last)[0]["content"])
    assert "Looking." in str(history(last))
    assert str(history(last)).count("sealed") == (api == "responses")


def test_calls_without_an_index_are_told_apart_and_keep_what_the_server_added(model, chat):
    calls = [
        {
            "id": text,
            "type": "function",
            "function": {"name": "desk_say", "arguments": json.dumps({"text": text})},
        }
        for text in "ab"
    ]
    calls[0]["extra_content"] = {"signature": "s"}
    model.script = [Raw(stream(chunk(reasoning_content="Hm"), chunk("stop", tool_calls=calls))), Turn("Ok")]
    assert chat("Go", "--api", "chat")[0] == "Ok\n"
    said = {"role": "assistant", "content": "", "reasoning_content": "Hm", "tool_calls": calls}
    assert history(model.requests[1])[2] == said
    assert outputs(model.requests[1]) == ["a", "b"]


def test_no_text_drives_the_terminal(model, chat):
    text = "abcd\x1b[2J\x9b\x07\r\n\tb"
    model.script = [Turn(calls=[("desk_say", {"text": text}), (text, text)]), Turn(text)]
    out, err, _ = chat("Go")
    assert out == "abcd\\x1b[2J\\x9b\\x07\n\tb\n"
    assert "<- desk_say abcd\\x1b[2J" in err
    assert err.replace("\n", "").isprintable()
    assert outputs(model.requests[1])[0] == text


def test_with_no_terminal_a_tool_that_may_write_needs_yes(model, chat):
    turns = [Turn(calls=[("desk_shred", {"text": "a"}), SAY]), Turn("Ok")]
    model.script = list(turns)
    assert "--yes to run 'desk_shred'" in chat("Go")[1]
    refused, said = outputs(model.requests[-1])
    assert ("Not run" in refused, said, Path("shredded").exists()) == (True, "hi", False)
    model.script = list(turns)
    chat("Go", "--yes")
    assert (outputs(model.requests[-1]), Path("shredded").read_text()) == (["Shredded", "hi"], "a")


def test_a_call_through_tool_search_is_judged_by_the_tool_that_it_names(model, chat):
    names = ("desk_say", "say", "desk_shed", "desk_shred", "shred")
    calls = [("regleta_call_tool", {"name": name, "arguments": '{"text": "hi"}'}) for name in names]
    model.script = [Turn(calls=calls), Turn("Ok")]
    chat("Go", "--agent", "seeker")
    public, bare, unknown, *refused = outputs(model.requests[-1])
    assert "Unknown tool" in unknown
    assert (public, bare, Path("shredded").exists()) == ("hi", "hi", False)
    assert ["--yes to run 'desk_shred'" in each for each in refused] == [True, True]


def test_a_terminal_is_asked_about_each_call_and_shown_all_of_it_as_text(model, chat, monkeypatch):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    texts = ["x" * 3000 + "\x1b[2J\u202e\nend", "b", "c", "d"]
    model.script = [*(Turn(calls=[SAY, ("desk_shred", {"text": text})]) for text in texts), Turn("Ok")]
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:  # noqa: PTH123 - descriptors
        monkeypatch.setattr(sys, "stdin", stdin)
        keys.write(b"n\n Y\n\n\x04")
        _, err, _ = chat("Go")
    assert Path("shredded").read_text() == "b"
    assert err.count("desk_shred is not marked read-only. Run it? [y/N] ") == err.count("Run it?") == 4
    assert "x" * 3000 + r"\u001b[2J\u202e\nend" in err
    assert sum("declined" in output for output in outputs(model.requests[-1])) == 3


def test_a_script_is_shown_line_by_line_and_runs_only_with_consent(model, chat, monkeypatch, configure):
    configure('plugins = ["desk"]\n[agents.coder]\nallow = ["*"]\ndiscovery = "code"')
    keyboard, terminal = pytest.importorskip("pty").openpty()
    scripts = [f"text = '{text}'\nawait call('desk_shred', {{'text': text}})" for text in "ab"]
    model.script = [*(Turn(calls=[("regleta_run_code", {"code": it})]) for it in scripts), Turn("Ok")]
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:  # noqa: PTH123 - descriptors
        monkeypatch.setattr(sys, "stdin", stdin)
        keys.write(b"y\nn\n")
        _, err, _ = chat("Go", "--agent", "coder")
    assert "1 | text = 'b'\n   2 | await call('desk_shred'" in err
    assert Path("shredded").read_text() == "a"


def test_the_calls_of_the_last_step_are_not_run(model, chat):
    model.script = [Turn(calls=[SAY])] * 3
    _, err, failure = chat("Go", "--max-steps", "2")
    assert (len(model.requests), err.count("-> ")) == (2, 1)
    assert "--max-steps" in failure


@pytest.mark.parametrize(
    ("api", "turns", "message"),
    [
        *(
            (api, [Turn("No way", [SAY], ending)], message)
            for api in ("responses", "chat")
            for ending, message in [
                ("cut", "ended the stream"),
                ("length", "stopped before the answer was complete: '(length|max_output_tokens)'"),
                ("refusal", "refused: 'No way'"),
                ("failed", r"failed while answering: Overloaded for \*\*\*"),
            ]
        ),
        ("chat", [Turn("No way", [SAY], "dropped")], "connection to http.* failed"),
        ("chat", [Turn()], "empty"),
        ("chat", [Raw("data: {oops\n\n")], "JSON"),
        ("responses", [Raw(stream({"type": "error", "message": "Oops"}))], "answering: Oops"),
        ("responses", [Raw("<p>\x1b", 404)], r"404: <p>\\x1b.*--api chat"),
        ("responses", [error(429, f"Slow down, {KEY}")] * 3, r"429: Slow down, \*\*\*.*quota"),
    ],
)
def test_a_failure_is_explained_and_runs_no_call(model, chat, api, turns, message):
    model.script = list(turns)
    _, err, failure = chat("Go", "--api", api)
    assert re.search(message, failure)
    assert err == ""


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("OPENAI_API_KEY", "sk-wrong", "401. Check OPENAI_API_KEY.$"),
        ("OPENAI_API_KEY", "sk-wrong…", "Paste it again"),
        ("OPENAI_BASE_URL", "127.0.0.1/v1", "must be a URL"),
    ],
)
def test_a_wrong_variable_is_named(chat, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    failure = chat("Go")[2]
    assert re.search(message, failure)
    assert "sk-wrong" not in failure


def test_a_missing_key_or_package_is_named(chat, monkeypatch):
    from regleta.features.chat.model import Endpoint

    with pytest.raises(RegletaError, match="Set OPENAI_API_KEY"):
        Endpoint({"OPENAI_API_KEY": ""}, None)
    monkeypatch.setitem(sys.modules, "openai", None)
    assert "pip install openai" in chat("Go")[2]


def test_an_unreachable_server_is_named(chat, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert f"The connection to {url} failed" in chat("Go")[2]


def test_a_piped_question_is_asked_whole_with_the_agents_tools_and_the_key_in_dotenv(
    model, chat, monkeypatch
):
    monkeypatch.delenv("OPENAI_API_KEY")
    Path(".env").write_text(f"OPENAI_API_KEY={KEY}\nOPENAI_MODEL=mine\n", "utf-8-sig", newline="\r\n")
    model.script = [Turn("Sí")]
    failures = []
    for piped in ("¿Uno?\r\nDos\r\n".encode("utf-8-sig"), b" \n", "¿Uno?".encode("utf-16")):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        failures.append(chat("--agent", "quiet")[2])
    assert failures == [None, "The question is empty.", "The question is not UTF-8 text. Save it as UTF-8."]
    (request,) = model.requests
    assert (request["model"], request["input"]) == ("mine", [{"role": "user", "content": "¿Uno?\nDos"}])
    assert [tool["name"] for tool in request["tools"] if "desk" in tool["name"]] == ["desk_meet"]


def test_a_running_gateway_is_used_with_its_key(model, chat, serve):
    served = serve(None, env={"REGLETA_ADMIN_KEY": "k" * 32})
    model.script = [Turn(calls=[SAY]), lambda request: Turn(outputs(request)[0]), error(400, "Too long")]
    flags = ("--url", served.url, "--key", "k" * 32)
    assert chat("Go", *flags)[0] == "hi\n"
    assert "noise" in served.output
    assert chat("Go", *flags)[2] == f"{model.url} answered 400: Too long."


@pytest.mark.skipif(sys.platform == "win32", reason="There, os.kill ends the process")
def test_ctrl_c_leaves_a_request_that_is_waiting(model, capsys, chat):
    def interrupt(_):
        os.kill(os.getpid(), signal.SIGINT)
        model.answering.wait(30)
        return Turn("Too late")

    model.answering.clear()
    model.script = [interrupt]
    assert build_cli()(["chat", "Go"], standalone_mode=False) == 130
    assert capsys.readouterr().err == ""


def test_a_conversation_remembers_outlives_a_failure_and_ends_on_ctrl_c(model):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    model.script = [Turn(calls=[SAY]), Turn("One"), Turn(calls=[SAY], ending="cut"), Turn("Three")]
    out, err = Path("out"), Path("err")
    with (
        out.open("w") as stdout,
        err.open("w") as stderr,
        subprocess.Popen([*REGLETA, "chat"], stdin=terminal, stdout=stdout, stderr=stderr) as process,
    ):
        try:
            os.write(keyboard, b"first\n\nsecond\nthird\n")
            eventually(lambda: "Three" in out.read_text() and err.read_text().endswith("> > "))
            process.send_signal(signal.SIGINT)
            assert process.wait(15) == 130
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert out.read_text() == "One\nThree\n"
    assert re.search(r"Error: .*ended the stream.*\n[> \n]*\Z", err.read_text())
    asked = [item["content"] for item in history(model.requests[-1]) if item.get("role") == "user"]
    assert (asked, outputs(model.requests[-1])) == (["first", "third"], ["hi"])


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"tools": [{"type": "function", "name": "a.b"}]}, "bad name"),
        ({"input": [{"type": "function_call", "call_id": "c"}]}, "no output"),
        ({"input": [{"call_id": "c", "output": ""}]}, "not waiting"),
        ({"input": [{"type": "reasoning", "id": "r"}]}, "not found"),
        ({"store": True}, "nothing is stored"),
    ],
)
def test_the_scripted_server_refuses_a_faulty_request(model, changes, fault):
    assert fault in next(model.faults({"input": [{"role": "user"}], "store": False} | changes))
