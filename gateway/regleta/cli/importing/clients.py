"""Finds the servers in a client's config file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Flag, auto
from pathlib import Path
from typing import Any

from regleta.cli.importing import jsonc
from regleta.cli.importing.files import BOM, read_text
from regleta.errors import RegletaError

_MOST_SERVERS = 1000


class Syntax(Flag):
    """The variables that a client expands. To it, any other `${...}` is plain text."""

    NONE = 0
    SHELL = auto()  # ${NAME}, ${NAME:-default}
    EDITOR = auto()  # ${env:NAME}, ${input:id}, ${userHome}, ${workspaceFolder}


@dataclass(frozen=True)
class Server:
    name: str
    entry: Any
    file: Path
    syntax: Syntax
    inputs: Mapping[str, Mapping[str, Any]]
    workspace: Path | None
    project: str | None = None
    switched_off: bool = False

    @property
    def label(self) -> str:
        return repr(self.name) + (f" of the project {self.project!r}" if self.project else "")


def read_servers(file: Path) -> list[Server]:
    document = _object(jsonc.parse(read_text(file).removeprefix(BOM), file))
    inputs = _inputs(document.get("inputs")) | _inputs(_object(document.get("mcp")).get("inputs"))
    in_vs_code = (
        _object(document.get("servers"))
        | _object(_object(document.get("mcp")).get("servers"))
        | _object(document.get("mcp.servers"))
    )
    workspace = _workspace(file)
    groups = ((_object(document.get("mcpServers")), _syntax(file)), (in_vs_code, Syntax.EDITOR))
    servers = [
        Server(name, entry, file, syntax, inputs, workspace)
        for entries, syntax in groups
        for name, entry in entries.items()
    ]
    servers += _in_projects(document, file)
    if not servers:
        raise RegletaError(f"{file} lists no servers under mcpServers, servers, mcp.servers or projects.")
    if len(servers) > _MOST_SERVERS:
        raise RegletaError(f"{file} lists more than {_MOST_SERVERS} servers.")
    return servers


def _in_projects(document: Mapping[str, Any], file: Path) -> Iterator[Server]:
    """Claude Code's home file keeps servers for each project's folder."""
    for folder, project in _object(document.get("projects")).items():
        disabled = _object(project).get("disabledMcpServers")
        for name, entry in _object(_object(project).get("mcpServers")).items():
            server = Server(name, entry, file, Syntax.SHELL, {}, Path(folder), folder)
            yield replace(server, switched_off=isinstance(disabled, list) and name in disabled)


def _syntax(file: Path) -> Syntax:
    if file.name.startswith("claude_desktop"):
        return Syntax.NONE
    if file.name == ".claude.json":
        return Syntax.SHELL
    return Syntax.EDITOR if file.parent.name == ".cursor" else Syntax.SHELL | Syntax.EDITOR


def _workspace(file: Path) -> Path | None:
    if file.parent.name in (".vscode", ".cursor") and file.parent.parent != Path.home():
        return file.parent.parent
    return file.parent if file.name == ".mcp.json" else None


def _inputs(declared: Any) -> dict[str, Mapping[str, Any]]:
    items = map(_object, declared if isinstance(declared, list) else ())
    return {str(item.get("id")): item for item in items}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
