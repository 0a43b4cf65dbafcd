"""The clients that Regleta knows: where each keeps the user's own servers, and how it spells one."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SERVER_NAME = "regleta"
KEY_VARIABLE = "REGLETA_KEY"

Entry = dict[str, Any]


@dataclass(frozen=True)
class Client:
    title: str
    file: Callable[[], Path]
    section: str = "mcpServers"
    url_key: str | None = "url"
    """None for a client whose file can only name programs."""
    key_reference: str | None = None
    """How its strings refer to the variable that holds the key."""
    typed: bool = False
    is_toml: bool = False

    def over_http(self, url: str, keyed: bool) -> Entry:
        entry: Entry = {"type": "http"} if self.typed else {}
        entry[str(self.url_key)] = url
        if keyed and self.is_toml:
            entry["bearer_token_env_var"] = KEY_VARIABLE
        elif keyed:
            entry["headers"] = {"Authorization": f"Bearer {self.key_reference}"}
        return entry

    def over_stdio(self, command: list[str], keyed: bool = False) -> Entry:
        entry: Entry = {"type": "stdio"} if self.typed else {}
        entry |= {"command": command[0], "args": command[1:]}
        if keyed and self.is_toml:
            entry["env_vars"] = [KEY_VARIABLE]
        elif keyed and self.key_reference:
            entry["env"] = {KEY_VARIABLE: self.key_reference}
        return entry


def _folder(variable: str, *in_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home().joinpath(*in_home)).expanduser().absolute()


def _application_data() -> Path:
    platform: str = sys.platform
    if platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return (
        _folder("APPDATA", "AppData", "Roaming")
        if platform == "win32"
        else _folder("XDG_CONFIG_HOME", ".config")
    )


def _claude_desktop_file() -> Path:
    name, platform = "claude_desktop_config.json", str(sys.platform)
    usual = _application_data() / "Claude" / name
    if platform != "win32":
        return usual
    # Installed as an MSIX package, it reads a private copy of AppData before the real one.
    packages = _folder("LOCALAPPDATA", "AppData", "Local") / "Packages"
    private = [folder / name for folder in sorted(packages.glob("Claude_*/LocalCache/Roaming/Claude"))]
    candidates = [*private, usual]
    return next(filter(Path.exists, candidates), candidates[0])


_IN_A_SHELL = f"${{{KEY_VARIABLE}}}"
_IN_AN_EDITOR = f"${{env:{KEY_VARIABLE}}}"

CLIENTS = {
    "claude-desktop": Client("Claude Desktop", _claude_desktop_file, url_key=None),
    "claude-code": Client(
        "Claude Code",
        lambda: _folder("CLAUDE_CONFIG_DIR") / ".claude.json",
        key_reference=_IN_A_SHELL,
        typed=True,
    ),
    "cursor": Client("Cursor", lambda: Path.home() / ".cursor" / "mcp.json", key_reference=_IN_AN_EDITOR),
    "vscode": Client(
        "VS Code",
        lambda: _application_data() / "Code" / "User" / "mcp.json",
        section="servers",
        key_reference=_IN_AN_EDITOR,
        typed=True,
    ),
    "codex": Client(
        "Codex", lambda: _folder("CODEX_HOME", ".codex") / "config.toml", section="mcp_servers", is_toml=True
    ),
    "gemini": Client(
        "Gemini CLI",
        lambda: _folder("GEMINI_CLI_HOME") / ".gemini" / "settings.json",
        url_key="httpUrl",
        key_reference=_IN_A_SHELL,
    ),
}
