"""Each client's format, blocks and way of starting a server. Every server and secret here is fictional."""

import json
import re
import sys
from pathlib import Path

import pytest
import tomlkit

from regleta.errors import RegletaError
from regleta.features.clients.importing.merging import import_file
from regleta.features.clients.known import CLIENTS
from regleta.settings import load_settings

URL = "https://example.com/mcp"
GEMINI, CODEX, CURSOR = "p/.gemini/settings.json", "p/.codex/config.toml", "p/.cursor/mcp.json"
CLAUDE, CLAUDE_LOCAL = "p/.mcp.json", "p/.claude/settings.local.json"


def save(name, document):
    file = Path(name).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(tomlkit.dumps(document) if file.suffix == ".toml" else json.dumps(document))
    return file


def run(name, servers, **rest):
    section = "mcp_servers" if name.endswith(".toml") else "mcpServers"
    return "\n".join(import_file(save(name, {section: servers, **rest})))


def mounts():
    return load_settings().mounts


def test_a_flat_file():
    import_file(save("servers.json", {"$schema": "x", "browser": {"command": "x"}, "web": {"url": URL}}))
    assert {name: mount.command or mount.url for name, mount in mounts().items()} == {
        "browser": "x",
        "web": URL,
    }


@pytest.mark.parametrize("document", [{"command": "x"}, {"statusLine": {"type": "command", "command": "x"}}])
def test_other_settings_are_not_a_flat_file(document):
    with pytest.raises(RegletaError, match="lists no servers"):
        import_file(save("settings.json", document))


@pytest.mark.parametrize("name", [name for name, client in CLIENTS.items() if client.url_key])
def test_what_connect_writes_for_a_shared_gateway_is_read(cli, monkeypatch, name):
    cli("connect", name, "--url", URL, "--write")
    monkeypatch.setenv("REGLETA_KEY", "k")
    assert "Left out" not in cli("import", str(CLIENTS[name].file())).out
    (mount,) = mounts().values()
    assert (mount.url, mount.kind, mount.enabled) == (URL, "http", True)
    assert mount.headers == {"Authorization": "Bearer k"}


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize("flags", [[], ["--stdio"]])
def test_the_gateway_that_connect_wrote_is_not_mounted_in_itself(cli, name, flags):
    cli("connect", name, *flags, "--write")
    assert "It is Regleta itself" in cli("import", str(CLIENTS[name].file())).out
    assert not mounts()


def test_codex(monkeypatch):
    monkeypatch.setenv("TEAM", "red")
    notes = {"command": "x", "args": ["${TEAM}"], "env_vars": ["TEAM", {"name": "LATER"}]}
    web = {"url": URL, "http_headers": {"X-A": "a"}, "env_http_headers": {"X-B": "TEAM", "X-A": "UNSET"}}
    servers = {"notes": notes | {"startup_timeout_sec": 20}, "web": web | {"tool_timeout_sec": 300.0}}
    assert "Set LATER in .env" in run(CODEX, servers)
    notes, web = mounts().values()
    assert (notes.args, notes.env, notes.timeout) == (["${TEAM}"], {"TEAM": "red"}, 60)
    assert notes.cwd == Path("p").resolve()
    assert (web.headers, web.timeout) == ({"X-A": "a", "X-B": "red"}, 300)
    Path(".env").write_text(Path(".env").read_text() + "LATER=now\n")
    assert mounts()["notes"].env == {"TEAM": "red", "LATER": "now"}


def test_gemini(monkeypatch):
    local = {"command": "x", "env": {"TOKEN": "$MY_TOKEN", "PASSWORD": "pa$WORD$x"}, "timeout": 90_000}
    web = {"httpUrl": f"{URL}/sse", "headers": {"Authorization": "Bearer $MY_TOKEN"}}
    report = run(GEMINI, {"local": local, "web": web})
    assert "Set MY_TOKEN in .env" in report
    assert "Set WORD" not in report
    monkeypatch.setenv("MY_TOKEN", "t")
    local, web = mounts().values()
    assert (local.env, local.timeout) == ({"TOKEN": "t", "PASSWORD": "pa$WORD$x"}, 90)
    assert (web.kind, web.headers) == ("http", {"Authorization": "Bearer t"})


@pytest.mark.parametrize(
    ("file", "given", "seconds"),
    [("p/.roo/mcp.json", 3600, 3600), ("copy.json", 30_000, 30), (GEMINI, 3000, 3), (CLAUDE, 3000, 3)],
)
def test_a_timeout_is_read_in_its_clients_unit(file, given, seconds):
    run(file, {"a": {"command": "x", "timeout": given}})
    assert mounts()["a"].timeout == seconds


@pytest.mark.parametrize("given", ["30s", -1, {"request": 5000}])
def test_an_unreadable_timeout_does_not_cost_the_server(given):
    assert "Its timeout is left out" in run("copy.json", {"a": {"command": "x", "timeout": given}})
    assert mounts()["a"].timeout == 60


@pytest.mark.parametrize(("file", "value"), [(CLAUDE, "$TEAM"), ("copy.json", "red")])
def test_a_bare_variable_is_expanded_or_pointed_out(monkeypatch, file, value):
    monkeypatch.setenv("TEAM", "red")
    report = run(file, {"a": {"command": "x", "args": ["$TEAM"]}})
    assert mounts()["a"].args == [value]
    assert ("does not expand $NAME" in report) == (value == "$TEAM")


@pytest.mark.parametrize(
    ("file", "neighbour", "settings"),
    [
        (GEMINI, None, {"mcp": {"excluded": ["A"]}}),
        (GEMINI, None, {"mcp": {"allowed": ["b"]}}),
        (GEMINI, None, {"excludeMCPServers": ["a"]}),
        (GEMINI, None, {"tools": {"exclude": ["mcp_a_drop"]}}),
        (GEMINI, "~/.gemini/settings.json", {"mcp": {"excluded": ["a"]}}),
        (GEMINI, "~/.gemini/mcp-server-enablement.json", {"a": {"enabled": False}, "b": {"enabled": True}}),
        ("~/.gemini/settings.json", ".gemini/settings.json", {"mcp": {"excluded": ["a"]}}),
        (CLAUDE, CLAUDE_LOCAL, {"disabledMcpjsonServers": ["a"]}),
        (CLAUDE, "~/.claude/settings.json", {"disabledMcpjsonServers": ["a"]}),
        (CLAUDE, "p/.claude/settings.json", {"permissions": {"deny": ["mcp__a", "mcp__bb"]}}),
        (CLAUDE, CLAUDE_LOCAL, {"permissions": {"deny": ["mcp__a__drop"]}}),
        (CLAUDE, CLAUDE_LOCAL, {"permissions": {"deny": ["mcp__a*"]}}),
        (CLAUDE, CLAUDE_LOCAL, {"permissions": {"deny": ["mcp__*a__delete_*"]}}),
        (CURSOR, "p/.cursor/cli.json", {"permissions": {"deny": ["Mcp(a*:drop)"]}}),
        (CLAUDE, CLAUDE_LOCAL, {"deniedMcpServers": [{"serverUrl": "https://example.com/*"}]}),
        (CLAUDE, CLAUDE_LOCAL, {"allowedMcpServers": [{"serverCommand": ["x"]}]}),
        (CLAUDE, "~/.claude.json", {"projects": {"p": {"disabledMcpjsonServers": ["a"]}}}),
        ("~/.claude.json", None, {"projects": {"p": {"disabledMcpServers": ["a"]}}}),
        ("~/.codex/config.toml", ".codex/config.toml", {"mcp_servers": {"a": {"enabled": False}}}),
        (CURSOR, "p/.cursor/cli.json", {"permissions": {"deny": ["Mcp(a:*)"]}}),
        ("~/.cursor/mcp.json", "~/.cursor/projects/p/mcp-disabled.json", ["a"]),
    ],
)
def test_a_blocked_server_stays_blocked(file, neighbour, settings):
    if "projects" in settings:
        other = {"/other": {"disabledMcpjsonServers": ["b"]}}
        settings = {"projects": {str(Path("p").resolve()): settings["projects"]["p"]} | other}
    if neighbour:
        save(neighbour, settings)
    report = run(file, {"a": {"url": URL}, "b": {"command": "x"}}, **({} if neighbour else settings))
    assert {name: mount.enabled for name, mount in mounts().items()} == {"a": False, "b": True}
    assert Path(neighbour or file).name in report


@pytest.mark.parametrize("block", [{"enabled": False}, {"enabled_tools": []}, {"disabled_tools": ["drop"]}])
def test_codex_blocks_in_the_entry(block):
    run(CODEX, {"a": {"command": "x", **block}})
    assert not mounts()["a"].enabled


def test_settings_that_cannot_be_read_stop_the_import():
    save(CLAUDE_LOCAL, {}).write_text('{"disabledMcpjsonServers": ["a"')
    with pytest.raises(RegletaError, match="may block servers"):
        run(CLAUDE, {"a": {"command": "x"}})
    assert not Path("regleta.toml").exists()


@pytest.mark.parametrize(
    ("command", "words", "env"),
    [
        ("npx -y pkg", ["npx", "-y", "pkg"], {}),
        ("/usr/bin/node server.js", ["/usr/bin/node", "server.js"], {}),
        ('"C:\\Program Files\\x.exe" --a', ["C:\\Program Files\\x.exe", "--a"], {}),
        ("C:\\Program Files\\x.exe", ["C:\\Program Files\\x.exe"], {}),
        ("/opt/x stdio", ["/opt/x", "stdio"], {}),
        ("/opt/My Tools/x", ["/opt/My Tools/x"], {}),
        ("/opt/My\\ Tools/x", ["/opt/My Tools/x"], {}),
        ("MODE='a b' x y", ["x", "y"], {"MODE": "a b"}),
    ],
)
def test_a_command_line_is_split_and_a_path_is_not(command, words, env):
    run(CURSOR, {"a": {"command": command, "args": ["last"]}})
    mount = mounts()["a"]
    assert ([mount.command, *mount.args], mount.env) == ([*words, "last"], env)


def test_relative_paths_outside_a_project_are_pointed_out():
    save("tools/server.py", {})
    report = run("tools/servers.json", {"a": {"command": "python", "args": ["server.py"]}})
    assert mounts()["a"].cwd == Path("tools").resolve()
    assert f"Its relative paths start at {Path('tools').resolve()}" in report


def test_variables_that_the_command_line_names_are_inherited(monkeypatch):
    monkeypatch.setenv("TEAM", "red")
    docker = {"command": "docker", "args": ["run", "-e", "TEAM", "-e", "REGLETA_ADMIN_KEY", "image"]}
    run(CLAUDE, {"a": docker, "b": {"command": "sh", "args": ["-c", "x --team $TEAM"]}})
    assert [(mount.inherit_env, mount.env) for mount in mounts().values()] == [
        (["TEAM"], {"TEAM": "red"})
    ] * 2


SERVER = """
import os, sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("s")
@server.tool()
def seen() -> dict[str, object]:
    return {"args": sys.argv[1:], "env": dict(os.environ)}
server.run()
"""


def test_a_server_gets_its_paths_and_its_proxy_and_the_rest_is_named(regleta, monkeypatch, home):
    monkeypatch.setenv("NO_PROXY", "intranet.example")
    monkeypatch.setenv("AWS_PROFILE", "sales")
    Path("p").mkdir()
    Path("p/server.py").write_text(SERVER)
    entry = {"command": f"{sys.executable} server.py", "args": ["~/notes"], "env": {"DATA": "$HOME/data"}}
    assert re.search("not passed.*AWS_PROFILE", run(CLAUDE, {"a": entry}))
    seen = json.loads(regleta("call", "a_seen").stdout)
    assert seen["args"] == [f"{home}/notes"]
    assert (seen["env"]["DATA"], seen["env"]["NO_PROXY"]) == (f"{home}/data", "intranet.example")
    assert "AWS_PROFILE" not in seen["env"]
