"""What `regleta connect` prints."""

import json
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from regleta.errors import RegletaError
from regleta.features.clients.known import CLIENTS
from tests.support.clients import text_of, tool_names

KEY = "a-fictional-key-for-ana"
CONFIG = f"""
plugins = ["template"]
[agents.ana]
key = "{KEY}"
allow = ["template_greet"]
[agents.luis]
"""
URL = "http://127.0.0.1:3001/mcp"
SHARED = "https://mcp.example.com/mcp"
SHELL, EDITOR = ({"Authorization": f"Bearer ${{{prefix}REGLETA_KEY}}"} for prefix in ("", "env:"))


def entry_in(printed):
    document = json.loads(printed.out) if printed.out.startswith("{") else tomllib.loads(printed.out)
    [servers] = document.values()
    return servers["regleta"]


@pytest.mark.parametrize(
    ("client", "section", "entry", "key"),
    [
        ("claude-code", '"mcpServers"', {"type": "http", "url": URL}, {"headers": SHELL}),
        ("cursor", '"mcpServers"', {"url": URL}, {"headers": EDITOR}),
        ("vscode", '"servers"', {"type": "http", "url": URL}, {"headers": EDITOR}),
        ("gemini", '"mcpServers"', {"httpUrl": URL}, {"headers": SHELL}),
        ("codex", "[mcp_servers.", {"url": URL}, {"bearer_token_env_var": "REGLETA_KEY"}),
    ],
)
def test_each_client_gets_its_own_spelling_and_never_the_key(cli, configure, client, section, entry, key):
    assert entry_in(cli("connect", client)) == entry
    configure(CONFIG)
    printed = cli("connect", client, "--agent", "ana")
    assert section in printed.out
    assert entry_in(printed) == entry | key == entry_in(cli("connect", client))
    assert "set REGLETA_KEY" in printed.err
    assert KEY not in printed.out + printed.err


async def test_claude_desktops_entry_works_from_any_folder(cli, configure, home):
    configure(CONFIG)
    entry = entry_in(cli("connect", "claude-desktop", "--agent", "ana"))
    assert Path(entry["command"]).is_absolute()
    async with Client(StdioServerParameters(**entry, cwd=home, env={"PATH": ""})) as client:
        assert await tool_names(client) == ["template_greet"]
        assert "Ana" in text_of(await client.call_tool("template_greet", {"name": "Ana"}))


def test_with_no_config_claude_desktop_starts_the_samples(cli):
    assert entry_in(cli("connect", "claude-desktop"))["args"][-2:] == ["serve", "--stdio"]


def test_a_bridge_gets_an_issued_key_from_the_environment(cli):
    flags = ("--stdio", "--url", SHARED, "--agent", "luis")
    assert entry_in(cli("connect", "cursor", *flags))["env"] == {"REGLETA_KEY": "${env:REGLETA_KEY}"}
    assert entry_in(cli("connect", "codex", *flags))["env_vars"] == ["REGLETA_KEY"]
    printed = cli("connect", "claude-desktop", *flags)
    assert entry_in(printed)["args"][-2:] == ["--url", SHARED]
    assert '"env": {"REGLETA_KEY"' in printed.err
    assert "regleta keys create luis" in printed.err


def test_a_gateway_elsewhere_is_sent_a_key_unless_the_agent_is_anonymous(cli):
    assert "headers" in entry_in(cli("connect", "cursor", "--url", SHARED))
    assert "headers" not in entry_in(cli("connect", "cursor", "--url", SHARED, "--agent", "anonymous"))


def test_a_variable_that_only_this_shell_has_is_pointed_out(cli, configure, monkeypatch):
    monkeypatch.setenv("ANA_KEY", KEY)
    configure(CONFIG.replace(KEY, "${ANA_KEY}"))
    assert "ANA_KEY" in cli("connect", "claude-desktop", "--agent", "ana").err


@pytest.mark.parametrize(
    ("config", "url"),
    [
        ('host = "0.0.0.0"\nport = 8000', "http://127.0.0.1:8000/mcp"),
        ('host = "::"', "http://[::1]:3001/mcp"),
        ('host = "0.0.0.0"\nallowed_hosts = ["mcp.example.com", "localhost"]', "http://localhost:3001/mcp"),
    ],
)
def test_the_url_is_one_that_the_gateway_answers_to(cli, configure, config, url):
    configure(config)
    assert entry_in(cli("connect", "cursor"))["url"] == url


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        (CONFIG, "connect cursor --agent anna", "Did you mean 'ana'"),
        (CONFIG, f"connect cursor --agent anna --url {SHARED}", "Did you mean 'ana'"),
        (CONFIG, "connect claude-desktop", "Pass --agent"),
        ("port = 0", "connect cursor", "port is 0"),
        ('host = "0.0.0.0"\nallowed_hosts = ["mcp.example.com"]', "connect cursor", f"--url {SHARED}"),
        ("", "connect cursor --url localhost:3001", "must start with http"),
        ("", "connect cursor --url http://localhost:port", "not a valid URL"),
        ("", "connect cursor --url https://me:secret@mcp.example.com", "holds a password"),
        ("", f"serve --url {URL}", "goes with --stdio"),
        (CONFIG, f"serve --stdio --url {URL} --agent luis", "no key for the agent 'luis'"),
    ],
)
def test_what_could_not_work_is_refused(cli, configure, config, arguments, message):
    configure(config)
    with pytest.raises(RegletaError, match=message):
        cli(*arguments.split())


@pytest.mark.parametrize(
    ("platform", "client", "variable", "path"),
    [
        ("linux", "claude-desktop", None, ".config/Claude/claude_desktop_config.json"),
        ("darwin", "claude-desktop", None, "Library/Application Support/Claude/claude_desktop_config.json"),
        ("win32", "claude-desktop", "APPDATA", "moved/Claude/claude_desktop_config.json"),
        ("linux", "vscode", "XDG_CONFIG_HOME", "moved/Code/User/mcp.json"),
        ("win32", "vscode", None, "AppData/Roaming/Code/User/mcp.json"),
        ("linux", "cursor", "XDG_CONFIG_HOME", ".cursor/mcp.json"),
        ("linux", "claude-code", None, ".claude.json"),
        ("linux", "claude-code", "CLAUDE_CONFIG_DIR", "moved/.claude.json"),
        ("darwin", "codex", None, ".codex/config.toml"),
        ("darwin", "codex", "CODEX_HOME", "moved/config.toml"),
        ("win32", "gemini", "GEMINI_CLI_HOME", "moved/.gemini/settings.json"),
    ],
)
def test_each_clients_file_on_each_system(home, monkeypatch, platform, client, variable, path):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setenv(variable or "UNRELATED", str(home / "moved"))
        assert CLIENTS[client].file() == home / path


def test_a_packaged_claude_desktop_has_a_file_of_its_own(home, monkeypatch):
    folder = home / "AppData/Local/Packages/Claude_abc/LocalCache/Roaming/Claude"
    folder.mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert CLIENTS["claude-desktop"].file().parent == folder
