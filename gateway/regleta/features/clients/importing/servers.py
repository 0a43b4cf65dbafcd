"""Finds the servers in a client's config file."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from typing import Any

from regleta.errors import RegletaError
from regleta.features.clients import jsonc
from regleta.features.clients.known import CLIENTS
from regleta.settings.files import parse_toml, plain_lines, read_text

URL_KEYS = ("httpUrl", "url", "serverUrl")
COMMAND_LINE = "command line"
"""The client of a server that is typed for `regleta add`."""

_MAX_SERVERS = 1000
_BY_FOLDER = {".cursor": "cursor", ".vscode": "vscode", ".codex": "codex", ".gemini": "gemini"}


class Syntax(Flag):
    """The variables that a client expands. To it, any other `${...}` is plain text."""

    NONE = 0
    SHELL = auto()  # ${NAME}, ${NAME:-default}
    EDITOR = auto()  # ${env:NAME}, ${input:id}, ${userHome}, ${workspaceFolder}
    BARE = auto()  # $NAME


_SYNTAX = {
    "claude-desktop": Syntax.NONE,
    "claude-code": Syntax.SHELL,
    "cursor": Syntax.EDITOR,
    "vscode": Syntax.EDITOR,
    "codex": Syntax.NONE,
    "gemini": Syntax.SHELL | Syntax.BARE,
    COMMAND_LINE: Syntax.SHELL,
    None: Syntax.SHELL | Syntax.EDITOR | Syntax.BARE,
}


@dataclass(frozen=True)
class Server:
    name: str
    entry: Any
    file: Path
    client: str | None
    """As `regleta connect` calls it, if the file tells."""
    inputs: Mapping[str, Mapping[str, Any]]
    workspace: Path | None
    project: str | None = None

    @property
    def label(self) -> str:
        return repr(self.name) + (f" of the project {self.project!r}" if self.project else "")

    @property
    def syntax(self) -> Syntax:
        # Editors read a project's .mcp.json too.
        return Syntax.SHELL | Syntax.EDITOR if self.file.name == ".mcp.json" else _SYNTAX[self.client]

    @property
    def urls(self) -> list[Any]:
        return [url for key in URL_KEYS if (url := as_object(self.entry).get(key))]


def read_document(file: Path) -> Any:
    """None for a file with nothing in it."""
    text = plain_lines(read_text(file))
    if ".toml" in file.suffixes or re.search(r"^\[mcp_servers[.\]]", text, re.MULTILINE):
        return parse_toml(text, file) or None
    return jsonc.parse(text, file) if jsonc.without_comments(text).strip() else None


def find_servers(content: Any, file: Path) -> list[Server]:
    if content is None:
        raise RegletaError(f"{file} is empty. Add a server in the client and save it, or name another file.")
    document = as_object(content)
    mcp = as_object(document.get("mcp"))
    inputs = _inputs(document.get("inputs")) | _inputs(mcp.get("inputs"))
    client, workspace = _client(document, file), _workspace(file)
    in_vs_code = (
        as_object(document.get("servers"))
        | as_object(mcp.get("servers"))
        | as_object(document.get("mcp.servers"))
    )
    groups = [
        (as_object(document.get("mcpServers")), client),
        (in_vs_code, "codex" if client == "codex" else "vscode"),
        (as_object(document.get("mcp_servers")), client),
    ]
    if not any(entries for entries, _ in groups) and any(map(_is_entry, document.values())):
        groups = [({name: entry for name, entry in document.items() if isinstance(entry, dict)}, client)]
    servers = [
        Server(name, entry, file, owner, inputs, workspace)
        for entries, owner in groups
        for name, entry in entries.items()
    ]
    servers += _in_projects(document, file)
    if not servers:
        raise RegletaError(
            f"{file} lists no servers. Each needs a name, alone or under mcpServers, servers or mcp_servers: "
            '{"NAME": {"command": ...}}.'
        )
    if len(servers) > _MAX_SERVERS:
        raise RegletaError(f"{file} lists more than {_MAX_SERVERS} servers.")
    return servers


def _is_entry(value: Any) -> bool:
    # Claude Code's statusLine and its like are of the type "command".
    entry = as_object(value)
    return entry.get("type") != "command" and any(
        isinstance(entry.get(key), str) for key in ("command", *URL_KEYS)
    )


def _in_projects(document: Mapping[str, Any], file: Path) -> Iterator[Server]:
    """Claude Code's home file keeps servers for each project's folder."""
    for folder, project in as_object(document.get("projects")).items():
        for name, entry in as_object(as_object(project).get("mcpServers")).items():
            yield Server(name, entry, file, "claude-code", {}, Path(folder), folder)


def _client(document: Mapping[str, Any], file: Path) -> str | None:
    if file.name.startswith("claude_desktop"):
        return "claude-desktop"
    if file.name in (".claude.json", ".mcp.json"):
        return "claude-code"
    if ".toml" in file.suffixes or "mcp_servers" in document:
        return "codex"
    if file.name == "settings.json" and "mcpServers" in document:
        return _BY_FOLDER.get(file.parent.name, "gemini")
    return _BY_FOLDER.get(file.parent.name)


def _workspace(file: Path) -> Path | None:
    if client := _BY_FOLDER.get(file.parent.name):
        homes = (Path.home() / file.parent.name, CLIENTS[client].file().parent)
        return None if str(file.parent) in map(os.path.realpath, homes) else file.parent.parent
    return file.parent if file.name == ".mcp.json" else None


def _inputs(declared: Any) -> dict[str, Mapping[str, Any]]:
    items = map(as_object, as_list(declared))
    return {str(item.get("id")): item for item in items}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
