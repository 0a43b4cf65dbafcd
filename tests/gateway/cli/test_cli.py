import json
import socket
from pathlib import Path

import pytest

from regleta.cli.client import parse_arguments
from regleta.errors import RegletaError

SCHEMA = {
    "properties": {
        "text": {"type": "string"},
        "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "choice": {"$ref": "#/$defs/Choice"},
        "number": {"type": "number"},
        "filter": {"type": ["object", "string"]},
        "anything": {},
    },
    "$defs": {"Choice": {"enum": ["1", "2"]}},
}


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("text=007", "007"),
        ("text=true", "true"),
        ("text=a=b", "a=b"),
        ("maybe=100", "100"),
        ("choice=1", "1"),
        ("number=2.5", 2.5),
        ("number=NaN", "NaN"),
        ('filter={"a": 1}', {"a": 1}),
        ("anything=[1]", [1]),
        ("anything=plain words", "plain words"),
    ],
)
def test_the_schema_says_which_values_are_text(word, value):
    assert list(parse_arguments([word], SCHEMA).values()) == [value]


@pytest.mark.parametrize(("word", "message"), [("text", "KEY=VALUE"), ("txet=1", "Did you mean 'text'")])
def test_a_wrong_argument_is_explained(word, message):
    with pytest.raises(RegletaError, match=message):
        parse_arguments([word], SCHEMA)


def test_help_does_not_import_the_sdk(regleta):
    done = regleta("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"mcp", "mcp_types", "fastapi", "pydantic"}
    assert all(name in done.stdout for name in ("serve", "demo", "list", "call", "read", "check", "plugins"))


@pytest.mark.parametrize("command", ["keys create", "personnel import"])
def test_help_gives_a_flag_no_value(regleta, command):
    shown = regleta(*command.split(), "--help").stdout
    assert ("--help" in shown, "<bool>" in shown) == (True, False)


def test_the_demo_shows_its_steps_in_order_whatever_the_config(configure, regleta):
    configure("this is not TOML")
    output = regleta("demo").stdout
    steps = [
        "template_sumar: Suma",
        "Call sumar",
        "   8\n",
        "Read info://app",
        "Regleta 0",
        "Explica el concepto «MCP»",
    ]
    positions = [output.index(step) for step in steps]
    assert positions == sorted(positions)


def test_a_call_starts_only_the_mount_that_it_needs(configure, install, regleta):
    install(
        "other", "from pathlib import Path\nprint('noise')\ndef regleta_server(): Path('started').touch()"
    )
    configure('plugins = ["other", "template"]')
    done = regleta("call", "template_sumar", "a=1", "b=2", "--json")
    assert json.loads(done.stdout)["structuredContent"] == {"result": 3}
    assert regleta("read", "greeting://template/Ana").stdout.startswith("Hello, Ana!")
    assert not Path("started").exists()


def test_the_local_caller_is_admin_unless_an_agent_is_named(configure, probe, regleta):
    configure(probe + 'agents.bot = { key = "bot-key", allow = ["probe_whoami"] }')
    assert json.loads(regleta("call", "whoami").stdout)["name"] == "admin"
    listed = json.loads(regleta("list", "--agent", "bot", "--json").stdout)
    assert [(item["kind"], item["name"]) for item in listed] == [("tool", "probe_whoami")]


def test_commands_reach_a_running_gateway(serve, regleta):
    served = serve('plugins = ["template"]\nadmin_key = "admin-key"')
    done = regleta("call", "greet", "name=7", "--url", served.url, env={"REGLETA_KEY": "admin-key"})
    assert done.stdout == "Hello, 7! Welcome to the HRM MCP Server.\n"
    assert regleta("list", "--url", served.url).stderr.endswith(
        "401 Unauthorized. Pass --key, or set REGLETA_KEY.\n"
    )


def test_an_agent_that_searches_calls_a_tool_by_its_schema(serve, regleta):
    served = serve(
        'plugins = ["template"]\nagents.bot = { key = "bot-key", allow = ["*"], discovery = "search" }'
    )
    done = regleta("call", "template_greet", "name=123", "--agent", "bot")
    assert done.stdout.startswith("Hello, 123!")
    done = regleta("call", "greet", "nmae=123", "--url", served.url, "--key", "bot-key")
    assert "Did you mean 'name'?" in done.stderr


def test_a_gateway_that_is_not_there_is_named(regleta):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/mcp"
        done = regleta("list", "--url", url)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: Cannot reach {url}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["call", "gret"], "Error: Unknown tool 'gret'. Did you mean 'template_greet'?"),
        (["call", "calculate", "operation=divide", "a=1", "b=0"], "Division by zero"),
        (["check", "--config", "absent.toml"], "Error: Cannot read"),
    ],
)
def test_a_failure_is_one_line_and_exit_code_1(configure, regleta, arguments, message):
    configure('plugins = ["template"]')
    done = regleta(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_check_and_plugins_show_what_is_broken(install, regleta):
    install("broken", "raise ImportError('[bold]no wheel[/bold]')")
    checked = regleta("check")
    assert checked.returncode == 1
    assert "[bold]no wheel[/bold]" in checked.stdout
    [broken] = [plugin for plugin in json.loads(regleta("plugins", "--json").stdout) if plugin["error"]]
    assert (broken["name"], broken["version"], broken["distribution"]) == (
        "broken",
        "1.2.3",
        "regleta-broken",
    )


def test_a_plugins_command_gets_the_context_of_the_chosen_mount(install, regleta):
    install(
        "tool",
        """
        import typer
        def regleta_commands(context_for):
            commands = typer.Typer()
            @commands.command()
            def where(mount: str | None = None): print(context_for(mount).name)
            return commands
        """,
    )
    Path("two.toml").write_text('mounts = { a.plugin = "tool", b.plugin = "tool" }')
    assert regleta("tool", "where").stdout == "tool\n"
    assert regleta("tool", "where", "--config", "two.toml", "--mount", "b").stdout == "b\n"
    assert "Pass --mount with one of: a, b." in regleta("tool", "where", "--config=two.toml").stderr


def test_output_is_utf8_whatever_the_locale(regleta):
    done = regleta("read", "greeting://template/Jos%C3%A9", env={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.startswith("Hello, José!")


def test_a_tool_stuck_in_its_thread_does_not_keep_the_command_running(configure, probe, regleta):
    configure('plugins = []\n[mounts.p]\nplugin = "probe"\ntimeout = 0.1')
    done = regleta("call", "p_block", "seconds=600")
    assert (done.returncode, "timed out" in done.stderr) == (1, True)


def test_check_shows_what_a_plugin_warns_of_and_each_failure_once(configure, install, regleta):
    install(
        "wary",
        "import logging\ndef regleta_middleware(): logging.getLogger('wary').warning('Mind the role.')",
    )
    configure('plugins = ["wary", "absent"]')
    done = regleta("check")
    assert (done.stderr.endswith("Mind the role.\n"), done.stderr.count("\n")) == (True, 1)
    assert "No plugin named 'absent'" in done.stdout
