"""`regleta import`. Every server and secret here is fictional."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regleta.errors import RegletaError
from regleta.features.clients.importing.merging import import_file
from regleta.settings import load_settings
from tests.support import probe

CONFIG, DOTENV = Path("regleta.toml"), Path(".env")
URL = "https://example.com/mcp"


def run(servers, file="client.json", key="mcpServers", **rest):
    file = Path(file)
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({key: servers, **rest}))
    return "\n".join(import_file(file))


def mounts():
    return load_settings().mounts


def test_an_imported_server_answers(regleta):
    entry = {"command": sys.executable, "args": [probe.__file__], "env": {"API_TOKEN": "hunter2"}}
    Path("client.json").write_text(json.dumps({"mcpServers": {"My Probe": entry}}))
    imported = regleta("import", "client.json", "--config", "site/gateway.toml")
    assert "Added 'My Probe' as my-probe." in imported.stdout
    called = regleta("call", "my-probe_echo", "value=hello", "--config", "site/gateway.toml")
    assert json.loads(called.stdout) == {"value": "hello"}


def test_comments_and_layout_survive_on_both_sides():
    before = b"\xef\xbb\xbf# ours\r\nport   = 4000 # why\r\n[agents.a]\r\nallow = [ ]"
    CONFIG.write_bytes(before)
    text = '\ufeff{// "x\n"mcp": {"servers": {/* a */ "a": {"command": "x", "args": ["//,]", "/*",], },}}}'
    Path("settings.json").write_text(text, encoding="utf-8")
    import_file(Path("settings.json"))
    assert CONFIG.read_bytes().startswith(before)
    assert b"\n" not in CONFIG.read_bytes().replace(b"\r\n", b"")
    assert mounts()["a"].args == ["//,]", "/*"]


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "env": {"GITHUB_PAT": "hunter2"}},
        {"command": "x", "env": {"DATABASE": "postgres://me:a@hunter2@db/x"}},
        {"command": "x", "env": {"HEADERS": '{"Authorization": "Bearer hunter2"}'}},
        {"command": "x", "env": {"ANY": "ghp_hunter2abcdefghijk"}},
        {"command": "x", "args": ["--api-key", "hunter2"]},
        {"command": "x", "args": ["--password=a b&hunter2", "-e", "DB_PASS=hunter2"]},
        {"command": "x", "args": ["--header", "X-Api-Key: hunter2", "Server=db;Password=hunter2;"]},
        {"command": "sh", "args": ["-c", "server --token hunter2 --verbose"]},
        {"url": f"{URL}?a=1&apiKey=hunter2", "headers": {"X-Tenant": "hunter2"}},
        {
            "url": "https://example.com/hunter2abcdefghijklm/mcp",
            "headers": {"Authorization": "Bearer hunter2"},
        },
    ],
)
def test_secrets_move_to_a_private_dotenv(entry):
    report = run({"regleta": entry})
    assert "hunter2" not in report + CONFIG.read_text()
    assert mounts()["mcp-regleta"].model_dump(include=set(entry)) == entry
    assert any("hunter2" in secret for secret in load_settings().secrets())
    assert all(line.startswith("MCP_") for line in DOTENV.read_text().splitlines())
    assert os.name == "nt" or DOTENV.stat().st_mode & 0o777 == 0o600


PIECES = ["${", "${HOME}", "token=", "Bearer ", "a://u:p@", *"$}{\\\"'# \n\r\t\x7f\x1b\x85né😀"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=60)
@given(TEXT, TEXT)
def test_any_text_arrives_exactly(one, other):
    entry = {"command": "x", "args": [one, other], "env": {"TOKEN": one, "PLAIN": other, "KEY": other}}
    with tempfile.TemporaryDirectory() as folder:
        file, config = Path(folder, "claude_desktop_config.json"), Path(folder, CONFIG)
        file.write_text(json.dumps({"mcpServers": {"a": entry}}))
        import_file(file, config)
        assert load_settings(config).mounts["a"].model_dump(include=set(entry)) == entry


def test_a_tool_that_the_client_blocked_does_not_become_callable():
    report = run(
        {"a": {"command": "x", "disabledTools": ["drop"]}, "b": {"command": "y", "disabledTools": []}}
    )
    assert [mount.enabled for mount in mounts().values()] == [False, True]
    assert "Its disabledTools blocks some tools" in report


def test_an_existing_variable_keeps_its_value():
    DOTENV.write_text("MCP_A_TOKEN_SECRET=mine")
    run({"a": {"command": "x", "env": {"TOKEN": "theirs"}}})
    assert DOTENV.read_text().startswith("MCP_A_TOKEN_SECRET=mine\n")
    assert mounts()["a"].env == {"TOKEN": "theirs"}


def test_editor_variables(monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    project = Path("project").resolve()
    project.mkdir()
    (project / "vars").write_text("A='from file'\nB=loses\n")
    args = ["$${env:COLOUR}", "${userHome}", "${workspaceFolder}/x", "${COLOUR}", "${input:size}"]
    entry = {"command": "x", "args": args, "envFile": "${workspaceFolder}/vars", "env": {"B": 2}}
    run({"a": entry}, "project/.vscode/mcp.json", "servers", inputs=[{"id": "size", "default": "big"}])
    mount = mounts()["a"]
    assert mount.args == ["$red", str(Path.home()), f"{project}/x", "${COLOUR}", "big"]
    assert (mount.env, mount.cwd) == ({"A": "from file", "B": "2"}, project)


def test_the_gateways_own_dotenv_gives_a_server_none_of_its_keys():
    DOTENV.write_text("REGLETA_ADMIN_KEY=ours\nA=theirs\n")
    run({"a": {"command": "x", "envFile": ".env"}}, ".cursor/mcp.json")
    assert mounts()["a"].env == {"A": "theirs"}


def test_a_secret_default_is_hidden_and_still_a_default(monkeypatch):
    run({"a": {"command": "x", "args": ["${SIZE:-big}"], "env": {"TOKEN": "${MINE:-hunter2}"}}}, ".mcp.json")
    assert "hunter2" not in CONFIG.read_text()
    assert (mounts()["a"].args, mounts()["a"].env) == (["big"], {"TOKEN": "hunter2"})
    monkeypatch.setenv("MINE", "other")
    assert mounts()["a"].env == {"TOKEN": "other"}


def test_inputs_are_named_and_the_config_loads_without_them():
    servers = {"a": {"url": URL, "headers": {"X": "Bearer ${input:token}"}}, "b": {"url": "${input:where}"}}
    report = run(servers, key="servers")
    assert "Set MCP_A_TOKEN_SECRET in .env, for ${input:token}." in report
    assert "Set MCP_B_WHERE in .env" in report
    assert [mount.enabled for mount in mounts().values()] == [True, False]
    DOTENV.write_text("MCP_A_TOKEN_SECRET=t")
    assert mounts()["a"].headers == {"X": "Bearer t"}


def test_projects_in_the_home_file():
    servers = {"db": {"command": "x"}, "web": {"type": "sse", "url": URL}}
    projects = {
        "/one": {"mcpServers": servers},
        "/two": {"mcpServers": servers, "disabledMcpServers": ["db"]},
    }
    run({}, ".claude.json", projects=projects)
    assert {name: (m.kind, m.cwd, m.enabled) for name, m in mounts().items()} == {
        "db": ("stdio", Path("/one"), True),
        "web": ("sse", None, True),
        "db-2": ("stdio", Path("/two"), False),
    }


def test_names_are_valid_and_unique():
    CONFIG.write_text('[mounts.git]\ncommand = "mine"\n')
    run({name: {"command": "x"} for name in ("git", "docs", "A b", "a_b", "1")})
    assert list(mounts()) == ["git", "git-2", "docs-2", "a-b", "a-b-2", "mcp-1"]


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"command": "C:\\bin\\regleta.exe", "args": ["serve"]}, "Regleta itself"),
        ({"command": "uvx", "args": ["regleta@1", "serve", "--stdio"]}, "Regleta itself"),
        ({"command": "python", "args": ["-m", "regleta"]}, "Regleta itself"),
        ({"url": "http://localhost:3001/mcp"}, "Regleta itself"),
        ({"type": "ws", "url": "ws://example.com"}, "Its type is 'ws'"),
        ({"url": "example.com?token=hunter2"}, "a URL starts with"),
        ({"command": "x", "envFile": "absent"}, "Cannot read"),
        ({"command": "x", "args": "y"}, "must be a list"),
        ([], "not a JSON object"),
    ],
)
def test_a_skipped_server_does_not_stop_the_others(entry, why):
    report = run(
        {"a": entry, "b": {"command": "x /srv/regleta 'y z'", "disabled": True, "autoApprove": ["t"]}}
    )
    assert why in report
    assert "no counterpart here: 'autoApprove'" in report
    assert [(name, m.enabled, m.args) for name, m in mounts().items()] == [
        ("b", False, ["/srv/regleta", "y z"])
    ]
    assert not DOTENV.exists()


@pytest.mark.parametrize(
    "edit", [("", ""), ('"x"', '"edited"'), ("mounts.a", "mounts.renamed"), ("# imported", "#")]
)
def test_a_second_run_changes_nothing(edit):
    servers = {"a": {"command": "x", "env": {"TOKEN": "t"}}, "docs": {"url": f"{URL}?key=k"}}
    run(servers)
    CONFIG.write_text(CONFIG.read_text().replace(*edit))
    before = CONFIG.read_bytes(), DOTENV.read_bytes()
    assert run(servers).endswith("Nothing changed.")
    assert (CONFIG.read_bytes(), DOTENV.read_bytes()) == before


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("client.json", '{/*\n*/\n"a": "C:\\Users"}', "not valid JSON.*line 3"),
        ("client.json", "[]", "lists no servers"),
        ("regleta.toml", "\nport = = 1\n", "not valid TOML.*line 2"),
        ("regleta.toml", "mounts = {}\n", r"as \[mounts.NAME\] tables"),
        (".env", 'A=1\n\nB="open\n', "line 3"),
    ],
)
def test_a_broken_file_is_named_and_nothing_is_written(file, text, cause):
    Path("client.json").write_text('{"mcpServers": {"a": {"command": "x", "env": {"TOKEN": "t"}}}}')
    Path(file).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(RegletaError, match=cause):
        import_file(Path("client.json"))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
