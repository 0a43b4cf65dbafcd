"""Finds what a client blocks, in the server's entry and in the settings files around it.

Where a rule may or may not apply, it does: a mount is easy to enable, and the report says why it is off.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from regleta.errors import RegletaError
from regleta.features.clients.importing.servers import Server, as_list, as_object, read_document
from regleta.features.clients.known import CLIENTS

_DENY_LISTS = ("mcp.excluded", "excludeMCPServers", "disabledMcpServers", "disabledMcpjsonServers")
_ALLOW_LISTS = ("mcp.allowed", "allowMCPServers")
_SWITCHES = ("admin.mcp.enabled", "chat.mcp.enabled", "chat.mcp.access")
_TOOL_RULES = ("permissions.deny", "tools.exclude", "excludeTools")


class Rules:
    def __init__(self, file: Path, document: Any) -> None:
        self._documents = {file: document}

    def why_disabled(self, server: Server) -> str | None:
        """A sentence for the report, if the client would not offer the whole server."""
        entry = as_object(server.entry)
        if _is_off(entry):
            return "It is disabled, as in the client."
        sections = list(self._sections(server))
        for where, settings in sections:
            if key := next(_server_blocks(server, settings), None):
                return f"It is disabled, as in the client: see {key} in {where}."
        if where := _not_allowed(server, sections) or next(self._switched_off(server), ""):
            return f"It is disabled, as in the client: see {where}."
        limits = [f"Its {key}" for key in _tool_limits(entry)]
        limits += [f"{key} in {where}" for where, found in sections for key in _tool_blocks(server, found)]
        if not limits:
            return None
        return (
            f"{limits[0]} blocks some tools, so it is disabled: "
            "put those in your agents' `deny`, then remove its `enabled = false`."
        )

    def _sections(self, server: Server) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Each table of settings that bears on the server, and where it is."""
        for file in dict.fromkeys([server.file, *_settings_files(server)]):
            document = as_object(self._read(file))
            yield str(file), document
            for folder, project in as_object(document.get("projects")).items():
                where, settings = f"{file}, for {folder}", as_object(project)
                if not server.workspace:
                    yield where, {"disabledMcpServers": settings.get("disabledMcpServers")}
                # Claude Code files a project under its repository's root.
                elif folder == server.project or (
                    not server.project and _is_within(server.workspace, folder)
                ):
                    yield where, settings

    def _switched_off(self, server: Server) -> Iterator[str]:
        """The files that a client's own `mcp disable` command writes, and Codex's list for a company."""
        if server.client == "gemini":
            for folder in (server.file.parent, CLIENTS["gemini"].file().parent):
                states = as_object(self._read(file := folder / "mcp-server-enablement.json"))
                if any(_is_named(server, name) and _is_off(state) for name, state in states.items()):
                    yield str(file)
        elif server.client == "cursor":
            for file in sorted(CLIENTS["cursor"].file().parent.glob("projects/*/mcp-disabled.json")):
                applies = not server.workspace or _slug(file.parent.name) == _slug(str(server.workspace))
                if applies and server.name in as_list(self._read(file)):
                    yield str(file)
        elif server.client == "codex":
            required = as_object(self._read(file := Path("/etc/codex/requirements.toml")))
            if "mcp_servers" in required and server.name not in as_object(required["mcp_servers"]):
                yield str(file)

    def _read(self, file: Path) -> Any:
        if file not in self._documents:
            try:
                self._documents[file] = read_document(file) if os.path.isfile(file) else None  # noqa: PTH113
            except RegletaError as error:
                raise RegletaError(f"{error} That file may block servers, so nothing was written.") from None
        return self._documents[file]


def _settings_files(server: Server) -> list[Path]:
    project = server.workspace or Path.cwd()
    if server.client is None or server.client == "claude-desktop":
        return []
    own = CLIENTS[server.client].file()
    if server.client == "claude-code":
        user = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        managed = _system_folder("claude-code", "ClaudeCode", "C:/Program Files/ClaudeCode")
        folders = (project / ".claude", server.file.parent / ".claude", user)
        return [
            *(folder / name for folder in folders for name in ("settings.json", "settings.local.json")),
            own,
            managed / "managed-settings.json",
            *sorted(managed.glob("managed-settings.d/*.json")),
        ]
    if server.client == "gemini":
        system = _system_folder("gemini-cli", "GeminiCli", "C:/ProgramData/gemini-cli")
        policy = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or system / "settings.json")
        return [project / ".gemini/settings.json", own, policy, policy.with_name("system-defaults.json")]
    return {
        "codex": [project / ".codex/config.toml"],
        "cursor": [project / ".cursor/cli.json", own.with_name("cli-config.json")],
        "vscode": [server.file.with_name("settings.json"), own.with_name("settings.json")],
    }[server.client]


def _system_folder(linux: str, macos: str, windows: str) -> Path:
    folders = {"darwin": f"/Library/Application Support/{macos}", "win32": windows}
    return Path(folders.get(sys.platform, f"/etc/{linux}"))


def _server_blocks(server: Server, settings: Mapping[str, Any]) -> Iterator[str]:
    for key in (*_DENY_LISTS, *_ALLOW_LISTS):
        names = _list(settings, key)
        if names and any(_is_named(server, name) for name in names) == (key in _DENY_LISTS):
            yield key
    yield from (key for key in _SWITCHES if _setting(settings, key) in (False, "none"))
    if any(_matches(server, rule) for rule in _list(settings, "deniedMcpServers")):
        yield "deniedMcpServers"
    if _is_off(as_object(settings.get("mcp_servers")).get(server.name)):
        yield "mcp_servers"
    if any(_denied_tools(server, rule) == "*" for rule in _list(settings, "permissions.deny")):
        yield "permissions.deny"


def _denied_tools(server: Server, rule: Any) -> str | None:
    """The pattern of the server's tools in Claude Code's or Cursor's rule. Either part may have a `*`."""
    name = _in_tool_names(server)
    if found := re.fullmatch(rf"mcp__({name}|.+?)(?:__(.*))?", str(rule)):
        return (found[2] or "*") if fnmatchcase(name, found[1]) else None
    if found := re.fullmatch(r"Mcp\((.+):(.*)\)", str(rule)):
        return found[2] if fnmatchcase(server.name, found[1]) else None
    return "*" if rule == "*" else None


def _not_allowed(server: Server, sections: list[tuple[str, Mapping[str, Any]]]) -> str:
    """Claude Code joins the lists of all its files. Rules by command or URL outrank those by name."""
    lists = {
        where: settings["allowedMcpServers"]
        for where, settings in sections
        if isinstance(settings.get("allowedMcpServers"), list)
    }
    for where, settings in sections:
        if settings.get("allowManagedMcpServersOnly") and where in lists:
            lists = {where: lists[where]}
    rules = [as_object(rule) for found in lists.values() for rule in found]
    exact = [rule for rule in rules if ("serverUrl" if server.urls else "serverCommand") in rule]
    if not lists or any(_matches(server, rule) for rule in exact or rules):
        return ""
    return f"allowedMcpServers in {next(iter(lists))}"


def _matches(server: Server, rule: Any) -> bool:
    entry, wanted = as_object(server.entry), as_object(rule)
    pattern = str(wanted.get("serverUrl", "")).lower().replace("[", "[[]")
    return (
        _is_named(server, wanted.get("serverName", rule))
        or wanted.get("serverCommand") == [entry.get("command"), *as_list(entry.get("args"))]
        or any(fnmatchcase(str(url).lower() + end, pattern) for url in server.urls for end in ("", "/"))
    )


def _tool_limits(entry: Mapping[str, Any]) -> Iterator[str]:
    yield from (key for key in ("disabledTools", "excludeTools", "disabled_tools") if entry.get(key))
    # An empty list of the tools to offer blocks them all.
    for key in ("includeTools", "enabled_tools", "tools"):
        if isinstance(entry.get(key), list) and entry[key] != ["*"]:
            yield key
    if any(map(_is_off, as_object(entry.get("tools")).values())):
        yield "tools"


def _tool_blocks(server: Server, settings: Mapping[str, Any]) -> Iterator[str]:
    name = _in_tool_names(server)
    prefixes = (f"mcp_{name}_", f"{name}__")
    for key in _TOOL_RULES:
        if any(
            str(rule).startswith(prefixes) or _denied_tools(server, rule) for rule in _list(settings, key)
        ):
            yield key
    yield from _tool_limits(as_object(as_object(settings.get("mcp_servers")).get(server.name)))


def _setting(settings: Mapping[str, Any], key: str) -> Any:
    """VS Code's keys have dots in them; the others nest."""
    value: Any = settings
    for part in key.split("."):
        value = as_object(value).get(part)
    return settings.get(key, value)


def _list(settings: Mapping[str, Any], key: str) -> list[Any]:
    value = _setting(settings, key)
    return [value] if isinstance(value, str) else as_list(value)


def _is_off(entry: Any) -> bool:
    disabled, enabled = (str(as_object(entry).get(key)).lower() for key in ("disabled", "enabled"))
    return disabled == "true" or enabled == "false"


def _is_named(server: Server, name: Any) -> bool:
    return isinstance(name, str) and name.strip().lower() == server.name.strip().lower()


def _is_within(workspace: Path, folder: str) -> bool:
    root = Path(os.path.realpath(folder))
    return workspace == root or (workspace.is_relative_to(root) and os.path.lexists(root / ".git"))


def _in_tool_names(server: Server) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", server.name)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())
