"""`regleta add`, as a real process, on real servers."""

import os
import signal
import stat
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from regleta.errors import RegletaError
from regleta.features.clients.adding import add_server, local_entry
from regleta.features.clients.importing.launching import network_variables
from regleta.settings import load_settings
from tests.support import unruly
from tests.support.processes import eventually
from tests.support.unruly_http import unruly_on_http

SERVER = (sys.executable, unruly.__file__)
CONFIG, DOTENV = Path("regleta.toml"), Path(".env")
SECRET = "hunter2-hunter2"


def files_here():
    return sorted(file.name for file in Path().iterdir())


def mode_of(file):
    return stat.S_IMODE(file.stat().st_mode)


def test_a_command_is_tried_and_its_secrets_go_to_dotenv(regleta, monkeypatch, data_home):
    monkeypatch.setenv("SHELL_TOKEN", awkward := f"{SECRET} \"'#\\n$x")
    flags = ("--env", f"API_KEY={SECRET}=", "-e", "SHELL_TOKEN", "--timeout=5", "--start=on-demand")
    added = regleta("add", "odd", *flags, "--", "TZ=UTC", *SERVER, "-c", "--password", SECRET)

    assert added.returncode == 0, added.stderr
    assert "Found 16 tools, 1 left out.\n  Tools: ask, big," in added.stdout
    assert "The tool 'invalid' is left out." in added.stdout
    assert SECRET not in added.stdout + added.stderr + CONFIG.read_text()
    assert (files_here(), mode_of(DOTENV)) == ([".env", "regleta.toml"], 0o600)
    assert not any(data_home.iterdir())
    monkeypatch.delenv("SHELL_TOKEN")
    mount = load_settings().mounts["odd"]
    assert (mount.command, *mount.args) == (*SERVER, "-c", "--password", SECRET)
    assert {"API_KEY": f"{SECRET}=", "SHELL_TOKEN": awkward, "TZ": "UTC"}.items() <= mount.env.items()
    assert (mount.timeout, mount.start, mount.cwd) == (5, "on-demand", None)


def test_only_a_launcher_inherits_the_way_out_and_only_what_it_reads(regleta, monkeypatch):
    for name in network_variables():
        monkeypatch.delenv(name)
    for name in ("NO_PROXY", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(Path.cwd()))
    expected = {"uvx": ["NO_PROXY", "SSL_CERT_DIR"], "npx": ["NODE_EXTRA_CA_CERTS", "NO_PROXY"], "own": []}
    for program, names in expected.items():
        said = "\n".join(
            add_server(program, local_entry([f"${{UNSET}}/{program}"], [], None), {}, None, force=True)
        )
        assert tomllib.loads(CONFIG.read_text())["mounts"][program].get("inherit_env", []) == names
        assert ("none of this shell's proxy" in said) == (not names)
        CONFIG.unlink()


def test_a_private_key_goes_to_dotenv_whole(monkeypatch):
    key = "-----BEGIN PRIVATE KEY-----\nFictional0aB3dE5gH7jK9/piece+of/it\n-----END PRIVATE KEY-----\n"
    list(add_server("a", local_entry(["${UNSET}", key], [f"APP_PEM={key}"], None), {}, None, force=True))
    monkeypatch.setenv("UNSET", "true")
    assert "piece" not in CONFIG.read_text()
    CONFIG.write_text(CONFIG.read_text().replace("enabled = false", ""))
    mount = load_settings().mounts["a"]
    assert (mount.args, mount.env["APP_PEM"]) == ([key], key)


def test_a_read_only_config_is_not_replaced(configure, monkeypatch):
    configure("")
    monkeypatch.setattr(os, "access", lambda _, mode, **__: mode != os.W_OK)  # Root may write to any file.
    with pytest.raises(RegletaError, match="read-only"):
        list(add_server("a", local_entry(["${UNSET}"], [], None), {}, None, force=True))
    assert not CONFIG.read_text()


def test_a_running_gateway_serves_an_added_url_after_sighup(regleta, serve):
    gateway = serve("plugins = []\n")
    with unruly_on_http() as server:
        server.tokens = {SECRET}
        url = f"{server.base}/mcp?api_key={SECRET}-2"
        refused = regleta("add", "crm", url, "-H", f"Authorization: Bearer {SECRET}-3")
        assert (refused.returncode, CONFIG.read_text(), DOTENV.exists()) == (1, "plugins = []\n", False)
        assert "401" in refused.stderr

        added = regleta("add", "crm", "--url", url, "--header", f"Authorization: Bearer {SECRET}")
        assert "SIGHUP" in added.stdout
        assert SECRET not in refused.stderr + added.stdout + added.stderr + CONFIG.read_text()
        gateway.process.send_signal(signal.SIGHUP)
        eventually(lambda: "result" in gateway.call("crm_pid"))
        assert server.calls == ["pid"]


def test_a_failure_names_its_cause_and_only_force_writes(regleta):
    crash = ("--env", f"API_KEY={SECRET}", "--", "sh", "-c", 'echo "$API_KEY has expired" >&2; exit 3')
    failed = regleta("add", "old", *crash)
    assert (failed.returncode, files_here()) == (1, [])
    assert "code 3. Its last line: *** has expired\nNothing was written. --force" in failed.stderr

    forced = regleta("add", "old", "--force", *crash)
    assert "Warning: The server does not work." in forced.stdout
    assert load_settings().mounts["old"].env["API_KEY"] == SECRET


def test_the_file_keeps_all_else_even_what_was_saved_during_the_trial(regleta):
    real, link = Path("real.toml"), Path("site/regleta.toml")
    before = b"\xef\xbb\xbf# Ours\r\n[agents.b] # first\r\nallow = [ '*' ]\r\n\r\n[agents.a]\r\n"
    real.write_bytes(before)
    real.chmod(0o640)
    if os.getuid() == 0:
        os.chown(real, 10001, 10001)
    owner = real.stat().st_uid, real.stat().st_gid
    link.parent.mkdir()
    link.symlink_to(real.absolute())
    Path("start").write_text(f"printf '# Meanwhile' >> real.toml; exec {' '.join(SERVER)}")

    added = regleta("add", "odd", "--config", link, "--", "sh", "start")

    assert "only if their `allow` covers them" in added.stdout, added.stderr
    assert real.read_bytes().startswith(before + b"# Meanwhile\r\n\r\n[mounts.odd]\r\n")
    assert b"\n" not in real.read_bytes().replace(b"\r\n", b"")
    assert (link.is_symlink(), mode_of(real), real.stat().st_uid, real.stat().st_gid) == (True, 0o640, *owner)
    assert load_settings(link).mounts["odd"].cwd == Path.cwd()


def test_a_config_is_made_in_a_new_folder_without_a_bridges_custom_header(regleta):
    config, words = Path("new/site/regleta.toml"), (*SERVER, "--header", f"X-Team: {SECRET}")
    umask = os.umask(0)
    try:
        assert regleta("add", "odd", "-c", config, "--", *words).returncode == 0
    finally:
        os.umask(umask)
    assert (mode_of(config), mode_of(config.parent)) == (0o644, 0o755)
    assert SECRET not in config.read_text()
    assert load_settings(config).mounts["odd"].args == list(words[1:])


def test_commands_that_run_together_lose_nothing(regleta):
    def add(name):
        return regleta("add", name, "--force", "-e", f"API_KEY={SECRET}{name}", "--", "${UNSET}").returncode

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(add, "abc")) == [0, 0, 0]
    assert sorted(tomllib.loads(CONFIG.read_text())["mounts"]) == list("abc")
    assert DOTENV.read_text().count(SECRET) == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("git -- true", "The name git belongs to"),
        ("sql --force -- true", "The name sql belongs to"),
        (f"https://{SECRET} -- true", "lower-case letters"),
        ("a", "either --url URL or -- COMMAND"),
        ("a docker run -e HOME image", "Put -- after the name"),
        (f"a --env {SECRET} -- true", "--env takes NAME=value"),
        (f"a --url http://127.0.0.1:1 -H {SECRET}", "--header takes 'Name: value'"),
        ("a --url http://127.0.0.1:1 -H A:1 -H a:2", "given twice"),
        ("a --url http://127.0.0.1:1 -e A=1", "go with a command"),
        (f"a --force --url 127.0.0.1/?key={SECRET}", "http://"),
        ("a -e API_KEY=${UNSET} -- true", "${UNSET} is set neither"),
    ],
)
def test_bad_input_is_refused_without_being_repeated(regleta, configure, line, cause):
    configure(before := '[mounts.git]\ncommand = "git"\n')
    refused = regleta("add", *line.split())
    assert (refused.returncode, refused.stdout) == (1, "")
    assert cause in refused.stderr
    assert SECRET not in refused.stderr
    assert (CONFIG.read_text(), files_here()) == (before, [CONFIG.name])
