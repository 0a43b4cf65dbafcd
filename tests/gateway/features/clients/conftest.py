import pytest

from regleta.cli import build_cli


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test here may find the developer's own clients."""
    folder = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    for name in (
        "XDG_CONFIG_HOME",
        "APPDATA",
        "LOCALAPPDATA",
        "CODEX_HOME",
        "CLAUDE_CONFIG_DIR",
        "GEMINI_CLI_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def cli(capsys):
    """`cli(*arguments)` runs the command in this process, and gives what it printed."""

    def run(*arguments):
        build_cli()(list(arguments), standalone_mode=False)
        return capsys.readouterr()

    return run
