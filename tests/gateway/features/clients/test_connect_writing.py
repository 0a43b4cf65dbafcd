"""`regleta connect --write`."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta.errors import RegletaError
from regleta.features.clients import jsonc
from regleta.features.clients.connect import merge_into
from regleta.features.clients.jsonc import with_value
from regleta.features.clients.known import CLIENTS

ENTRY = {"url": "http://127.0.0.1:3001/mcp"}
JSON_BEFORE = """\
// Mine.
{
\t"mcpServers": {
\t\t"git": {"command": "a // b", "n": 1.50} // The last one.
\t},
\t"año": [1,],
}
"""
JSON_AFTER = JSON_BEFORE.replace(
    " // The last one.",
    ', // The last one.\n\t\t"regleta": {\n\t\t\t"url": "http://127.0.0.1:3001/mcp"\n\t\t}',
)
TOML_BEFORE = "# Mine.\nmodel = 'x'\n\n[mcp_servers.git] # Git.\ncommand = 'git'\n"
TOML_AFTER = TOML_BEFORE + '\n[mcp_servers.regleta]\nurl = "http://127.0.0.1:3001/mcp"\n'


def merged(text, client="cursor", entry=ENTRY):
    file = Path("client")
    file.write_bytes(text.encode())
    merge_into(file, CLIENTS[client], entry)
    return file.read_bytes().decode()


@pytest.mark.parametrize("client", CLIENTS)
def test_writing_twice_writes_what_is_printed_once(cli, home, client):
    printed = cli("connect", client, "--write")
    assert "already" in cli("connect", client, "--write").err
    [file] = filter(Path.is_file, home.rglob("*"))
    assert (file, file.read_text(encoding="utf-8")) == (CLIENTS[client].file(), printed.out)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_only_the_entry_is_added(saved):
    assert merged(saved(JSON_BEFORE)) == saved(JSON_AFTER)
    assert merged(saved(TOML_BEFORE), "codex") == saved(TOML_AFTER)


@pytest.mark.parametrize(
    "text",
    ["", " \n", "// Nothing.", "{}", "{/* } */}", '{"mcpServers": null}', '{"mcpServers": {"regleta": 1}}'],
)
def test_a_json_file_with_no_servers(text):
    after = merged(text)
    assert jsonc.parse(after, Path()) == {"mcpServers": {"regleta": ENTRY}}
    assert jsonc.comments_in(after) == jsonc.comments_in(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a = 1",
        "mcp_servers = {git = {command = 'git'}}\n",
        "mcp_servers.git.command = 'git'\nmodel = 'x'\n[tui]\nb = 1\n",
        "[mcp_servers]\ngit = {command = 'git'}\n",
        "[mcp_servers.a]\ncommand = 'a'\n[tui]\nb = 1\n[mcp_servers.b]\ncommand = 'b'\n",
        "[mcp_servers.regleta]\ncommand = 'old'\n[mcp_servers.regleta.env]\nA = 'b'\n[tui]\nb = 1\n",
    ],
)
def test_each_way_to_write_a_toml_table(text):
    expected = tomllib.loads(text)
    expected.setdefault("mcp_servers", {})["regleta"] = ENTRY
    assert tomllib.loads(merged(text, "codex")) == expected


def test_the_users_additions_stay_but_a_key_does_not_follow_to_another_gateway():
    mine = ENTRY | {"headers": {"Authorization": "Bearer mine"}, "timeout": 5}
    text = json.dumps({"mcpServers": {"regleta": mine}}).replace('"timeout"', '/* Slow. */ "timeout"')
    assert merged(text) == text
    elsewhere = {"url": "https://mcp.example.com/mcp"}
    after = merged(text, entry=elsewhere)
    assert jsonc.parse(after, Path())["mcpServers"]["regleta"] == elsewhere | {"timeout": 5}
    assert "/* Slow. */" in after


def test_backups_pile_up_and_links_and_permissions_stay(tmp_path):
    real, link = tmp_path / "dotfile", tmp_path / "mcp.json"
    real.write_text(JSON_BEFORE, encoding="utf-8")
    real.chmod(0o640)
    link.symlink_to(real)
    for entry in (ENTRY, {"url": "https://mcp.example.com/mcp"}):
        merge_into(link, CLIENTS["cursor"], entry)
    backups = sorted(tmp_path.glob("mcp.json.bak*"))
    assert [backup.read_text(encoding="utf-8") for backup in backups] == [JSON_BEFORE, JSON_AFTER]
    assert [file.stat().st_mode & 0o777 for file in (real, *backups)] == [0o640, 0o600, 0o600]
    assert link.is_symlink()


@pytest.mark.parametrize(
    ("client", "content", "message"),
    [
        ("cursor", b'{\n"a": 1 "b": 2}', "not valid JSON.*line 2"),
        ("cursor", b"[]", "JSON object"),
        ("cursor", b'{"mcpServers": ["git"]}', "by their names"),
        ("cursor", "{}".encode("utf-16"), "UTF-8"),
        ("codex", b"model = ", "not valid TOML"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(tmp_path, client, content, message):
    file = tmp_path / "client"
    file.write_bytes(content)
    with pytest.raises(RegletaError, match=message):
        merge_into(file, CLIENTS[client], ENTRY)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], content)


TEXTS = st.sampled_from(["a", "b", "//", "/*", '"},', "\\", ",}"])
OBJECTS = st.dictionaries(
    TEXTS, st.recursive(TEXTS, lambda inner: st.dictionaries(TEXTS, inner), max_leaves=4)
)


@given(OBJECTS, st.sampled_from(["", " // {,\n", '/* " */']), st.sampled_from(["", ","]))
def test_setting_a_value_changes_nothing_else(document, remark, comma):
    def spell(value):
        if isinstance(value, str):
            return json.dumps(value)
        members = ",".join(f"{spell(name)}{remark}:{spell(inner)}{remark}" for name, inner in value.items())
        return f"{{{remark}{members}{comma * bool(value)}{remark}}}"

    after = with_value(spell(document), ("a", "b"), ENTRY)
    siblings = document["a"] if isinstance(document.get("a"), dict) else {}
    assert jsonc.parse(after, Path()) == document | {"a": siblings | {"b": ENTRY}}
    assert jsonc.comments_in(after) == jsonc.comments_in(spell(document))
