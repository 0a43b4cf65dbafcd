import stat
from pathlib import Path

import pytest

from regleta.errors import ConfigError
from regleta.settings import load_settings
from regleta.settings.data_folder import DataFolder


def test_flags_beat_the_environment_then_dotenv_then_the_file(configure, monkeypatch):
    assert load_settings().port == 3001
    configure("port = 1")
    assert load_settings().port == 1
    Path(".env").write_text("PORT=2\nSOMEONE_ELSES_KEY=x\nREGLETA_FUTURE=y\n")
    assert load_settings().port == 2
    Path(".env").write_text("PORT=2\nREGLETA_PORT=3\n")
    assert load_settings().port == 3
    monkeypatch.setenv("PORT", "4")
    assert load_settings().port == 4
    monkeypatch.setenv("REGLETA_PORT", "5")
    assert load_settings().port == 5
    assert load_settings(port=6).port == 6


def test_only_the_stated_variables_work_unprefixed(monkeypatch):
    for name, value in {"HOST": "0.0.0.0", "ENV": "x", "MOUNTS": "x", "LOG_LEVEL": "WARNING"}.items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    assert (settings.host, settings.env, settings.log_level) == ("127.0.0.1", "development", "warn")


@pytest.mark.parametrize("value", ["docs,sql", "docs, sql", '["docs", "sql"]'])
def test_a_variable_holds_a_list(monkeypatch, value):
    monkeypatch.setenv("REGLETA_PLUGINS", value)
    assert load_settings().plugins == ["docs", "sql"]


def test_variables_expand_from_the_environment_and_the_dotenv_beside_the_file(tmp_path, monkeypatch):
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    (folder / ".env").write_text("A=from-dotenv\nB=loses\nEMPTY=\n")
    (folder / "gateway.toml").write_text(
        '[mounts.m]\nplugin = "p"\nsettings = { all = ["${A} ${B} ${C:-default} ${EMPTY:-full} $${A} $5"] }\n'
        '[mounts.off]\nplugin = "p"\nenabled = "${ON:-false}"\nsettings = { token = "${UNSET}" }'
    )
    monkeypatch.setenv("B", "from-environment")
    monkeypatch.setenv("REGLETA_CONFIG", "elsewhere/gateway.toml")
    settings = load_settings()
    assert settings.mounts["m"].settings == {"all": ["from-dotenv from-environment default full ${A} $5"]}
    assert settings.data_folder == folder / ".regleta"


def test_files_saved_on_windows_load(tmp_path):
    (tmp_path / "regleta.toml").write_bytes(b'\xef\xbb\xbfhost = "${WHERE}"\r\nport = 7\r\n')
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfWHERE=localhost\r\nLOG_LEVEL=debug\r\n")
    settings = load_settings()
    assert (settings.host, settings.port, settings.log_level) == ("localhost", 7, "debug")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("prot = 1", "Unknown key 'prot'. Did you mean 'port'?"),
        ("_env_file = 1", "Unknown key '_env_file'"),
        ('[mounts.a]\nplugin = "p"\ntimout = 1', "Unknown key 'mounts.a.timout'. Did you mean 'timeout'?"),
        ("[agents.key]\nalow = []", "Unknown key 'agents.key.alow'. Did you mean 'allow'?"),
        ("port = 99999", "port: Input should be less than or equal to 65535."),
        ("port = ", "is not valid TOML: Invalid value (at end of document)"),
        ('[mounts.My_Shop]\nplugin = "p"', "mounts.My_Shop: a mount's name has lower-case letters"),
        ('[mounts.regleta]\nplugin = "p"', "reserved"),
        ('admin_key = "${NOT_SET}"', "admin_key uses ${NOT_SET}, which is not set"),
        ('admin_key = ""', "admin_key: a key is one or more ASCII characters"),
        ('admin_key = "same"\n[agents.a]\nkey = "same"', "'admin' and 'a' have the same key"),
        ("[agents.anonymous]\nadmin = true", "neither a key nor admin"),
        ("[agents.admin]", "set admin_key"),
        ('allowed_origins = ["example.com"]', "an origin is a scheme and a host"),
        (
            'plugins = ["docs"]\n[mounts.docs]\nplugin = "sql"',
            "both in plugins and the name of another mount",
        ),
    ],
)
def test_a_wrong_config_is_explained(configure, config, message):
    configure(config)
    with pytest.raises(ConfigError) as raised:
        load_settings()
    assert message in str(raised.value)


def test_an_error_says_where_the_value_came_from_but_not_what_it_is(monkeypatch):
    monkeypatch.setenv("REGLETA_ADMIN_KEY", "top secret")
    with pytest.raises(ConfigError, match="In the environment: admin_key") as raised:
        load_settings()
    assert "top secret" not in str(raised.value)


def test_a_missing_config_file_is_named():
    with pytest.raises(ConfigError, match=r"Cannot read .*nowhere.toml: No such file"):
        load_settings(Path("nowhere.toml"))


def test_with_no_file_data_goes_in_the_users_folder_and_is_private(data_home):
    folder = DataFolder(load_settings().data_folder)
    assert folder.path == data_home / "regleta"
    assert stat.S_IMODE(folder.path.stat().st_mode) == 0o700
    assert DataFolder(folder.path).state_key == folder.state_key


def test_a_folder_with_other_files_keeps_its_permissions_and_ours_are_private(tmp_path):
    (tmp_path / "theirs").touch()
    tmp_path.chmod(0o755)
    DataFolder(tmp_path)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert (modes["mounts"], modes["state.key"]) == (0o700, 0o600)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755
