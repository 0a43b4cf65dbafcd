"""MCP Inspector's command line, as a client of the template plugin."""

import json
from functools import partial

import pytest

from tests.conformance.node import node_program
from tests.support.processes import REGLETA

CONFIG = 'plugins = ["template"]'


@pytest.fixture
def inspector(transport, configure, serve, monkeypatch, tmp_path):
    """`inspector(era, method, *flags)` makes one request, and gives its result."""
    run = node_program("@modelcontextprotocol/inspector", "mcp-inspector")
    # The Inspector keeps its servers and tokens in the home folder.
    monkeypatch.setenv("HOME", str(tmp_path))
    configure(CONFIG)
    target = [serve(None).url] if transport == "http" else [*REGLETA, "serve", "--stdio", "--"]

    def ask(era, method, *flags):
        finished = run("--cli", *target, "--protocol-era", era, "--method", method, *flags)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return json.loads(finished.stdout)

    return ask


# The conformance suite speaks both eras over HTTP, and never reaches stdio.
@pytest.mark.parametrize(("transport", "era"), [("http", "legacy"), ("stdio", "legacy"), ("stdio", "modern")])
def test_the_inspector_lists_and_calls_tools(inspector, era):
    ask = partial(inspector, era)

    # With --strict, a schema that some clients cannot read is an error.
    listed = ask("tools/list", "--strict")
    called = ask(
        "tools/call", "--tool-name", "template_calculate", "--tool-arg", "operation=add", "a=5", "b=3"
    )

    assert {tool["name"] for tool in listed["tools"]} == {
        "template_greet",
        "template_calculate",
        "template_health_check",
        "template_sumar",
    }
    assert called["content"] == [{"type": "text", "text": "5 add 3 = 8"}]
    assert called["structuredContent"] == {"result": "5 add 3 = 8"}
