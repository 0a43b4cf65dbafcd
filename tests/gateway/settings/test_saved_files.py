"""regleta.toml, .env and clients' files as people save and type them."""

import os
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from regleta.errors import RegletaError
from regleta.features.clients.importing.merging import import_file
from regleta.settings import files as env_file
from regleta.settings import load_settings

CLEAN = {
    "regleta.toml": 'host = "hunter2é"\n',
    ".env": 'A = "hunter2é"\n',
    "client.json": '{"a": {"command": "hunter2é"}}\n',
    "codex.toml": '[mcp_servers.a]\ncommand = "hunter2é"\n',
}
SLIPS = {
    "Markdown fence": lambda text: f"```text\n{text}```\n".encode(),
    "curly quotes": lambda text: text.replace('"hunter2é"', "“hunter2é”").encode(),
    "zero width space": lambda text: f"\u200b{text}".encode(),
    r"line \d\). Save it as UTF-8": lambda text: text.encode("cp1252"),
    "Save it as UTF-8": lambda text: text.encode("utf-16"),
    "null characters. Save it as UTF-8": lambda text: text.replace("é", "").encode("utf-16-le"),
}


def refusal(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(RegletaError, match=name) as caught:
        load_settings() if name in ("regleta.toml", ".env") else import_file(Path(name))
    assert "hunter2" not in str(caught.value)
    return caught


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("cause", SLIPS)
def test_a_slip_is_named_in_every_format(name, cause):
    refusal(name, SLIPS[cause](CLEAN[name])).match(cause)


@pytest.mark.parametrize(
    ("name", "text", "fix"),
    [
        ("regleta.toml", "port\xa0= 1", "no-break space.*plain space"),
        ("regleta.toml", r'data_dir = "C:\new\tools"', "path in data_dir.*Double each"),
        ("regleta.toml", r'data_dir = "C:\Users"', "Double each"),
        ("regleta.toml", "host = hunter2", "text in quotes"),
        ("regleta.toml", '{"mcpServers": {}}', "regleta import"),
        ("client.json", '{\n\xa0"a": 1}', "line 2.*no-break space"),
        ("client.json", " \n// nothing\n", "is empty"),
        ("client.json", '"a": {"command": "x"}', "Put { before it"),
        ("client.json", "{'a': 1}", "double quotes"),
        (".env", "set A=hunter2", "Leave out the `set`"),
        (".env", "A=hunter2\u200b", "zero width space"),
    ],
)
def test_a_message_gives_the_fix(name, text, fix):
    refusal(name, text.encode()).match(fix)


def test_a_clients_path_with_escapes_is_not_mounted():
    Path("client.json").write_text(r'{"a": {"command": "C:\new\tools"}}')
    assert "Double each" in import_file(Path("client.json"))[0]
    assert not Path("regleta.toml").exists()


@pytest.mark.parametrize("path", [r"C:\new\tools", "C:\\new\\", r"\\nas\tools", r".\tools", r"%APPDATA%\new"])
@pytest.mark.parametrize("quote", ['"', "'", ""])
def test_a_windows_path_in_dotenv_is_read_as_typed(path, quote):
    Path(".env").write_text(f"REGLETA_DATA_DIR\xa0= {quote}{path}{quote} # ours\nPORT=7\n", encoding="utf-8")
    assert (load_settings().data_dir, load_settings().port) == (Path(path), 7)


def test_escapes_in_dotenv_still_work():
    text = "\n".join([r'A="C:\\new"', r'B="one\ntwo"'])
    assert env_file.parse(text, Path(".env")) == {"A": r"C:\new", "B": "one\ntwo"}


@given(st.lists(st.sampled_from(["C:", "\\", "nas", ".", "\n", '"', "'", "${", " #"])).map("".join))
@example("C:\\a\nb")
def test_what_is_written_to_dotenv_is_read_back(value):
    assert env_file.parse(f"A={env_file.quote(value)}\n", Path(".env")) == {"A": value}


def test_a_stdio_servers_paths_are_written_as_in_a_shell(configure):
    configure("""
        [mounts.a]
        command = "$HOME/bin/x"
        args = ["~", "--root=~/a", "a~/b", "~1.2", "$HOMELY"]
        cwd = "$HOME"
        env = { DATA = "~/d", PATH = "~/bin:$PATH", PASSWORD = "~/x" }
        [mounts.b]
        command = "ssh"
        args = ["box", "~/bin/x"]
    """)
    home, (a, b) = Path.home(), load_settings().mounts.values()
    assert (a.command, a.cwd) == (f"{home}/bin/x", home)
    assert a.args == [str(home), f"--root={home}/a", "a~/b", "~1.2", "$HOMELY"]
    assert a.env == {"DATA": f"{home}/d", "PATH": f"{home}/bin:{os.environ['PATH']}", "PASSWORD": "~/x"}
    assert b.args == ["box", "~/bin/x"]


def test_a_windows_path_after_a_flag_is_read_as_typed(tmp_path):
    assert env_file.parse(r'A="--dir=C:\new\tools"', tmp_path / ".env") == {"A": r"--dir=C:\new\tools"}
