"""Puts the gateway's entry into a client's file, and keeps all else that is there."""

import json
import os
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from regleta.errors import RegletaError
from regleta.features.clients.connecting.clients import SERVER_NAME, Client, Entry
from regleta.features.clients.connecting.json_editing import with_value
from regleta.features.clients.importing import jsonc
from regleta.features.clients.importing.files import appended, replace_files
from regleta.settings.files import BOM, parse_toml, read_text

_DESTINATION = ("url", "httpUrl", "args")
# These hold credentials, or go with one transport only.
_FOR_ONE_DESTINATION = (
    *("type", "command", "cwd", "env", "envFile", "env_vars", "auth", "oauth"),
    *("headers", "headersHelper", "http_headers", "env_http_headers", "bearer_token", "bearer_token_env_var"),
)


def rendered(client: Client, entry: Entry) -> str:
    document = {client.section: {SERVER_NAME: entry}}
    return (
        tomlkit.dumps(document)
        if client.is_toml
        else json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    )


def merge_into(file: Path, client: Client, entry: Entry) -> str:
    """Gives a sentence on what was done."""
    exists = os.path.exists(file)  # noqa: PTH110 - Path.exists raises in a folder that may not be read
    saved = read_text(file) if exists else ""
    text = saved.removeprefix(BOM)
    crlf = 0 < text.count("\r\n") == text.count("\n")
    merged = _merged(text.replace("\r\n", "\n") if crlf else text, file, client, entry)
    if merged is None:
        return f"{file} has this entry already."
    if exists and not os.access(file, os.W_OK):
        raise RegletaError(f"{file} is read-only. Leave --write out, and add the entry yourself.")
    merged = BOM * saved.startswith(BOM) + (merged.replace("\n", "\r\n") if crlf else merged)
    names = (file.with_name(f"{file.name}.bak{number or ''}") for number in count())
    backup = next(name for name in names if not os.path.lexists(name))
    replace_files({backup: saved, file: merged} if exists else {file: merged}, private=backup)
    kept = f" What it held is in {backup.name}." if exists else ""
    return f"Wrote {file}.{kept} Restart {client.title}."


def _merged(text: str, file: Path, client: Client, entry: Entry) -> str | None:
    """None if there is nothing to change."""
    if not client.is_toml and not jsonc.without_comments(text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    document = _parse(text, file, client)
    if not isinstance(document, dict):
        raise RegletaError(f"{file} does not hold a JSON object.")
    if not isinstance(servers := document.get(client.section) or {}, dict):
        raise RegletaError(f"In {file}, {client.section} does not hold servers by their names.")
    old = servers.get(SERVER_NAME)
    new = _updated(old, entry) if isinstance(old, dict) else entry
    if new == old:
        return None
    path = (client.section, SERVER_NAME)
    try:
        text = _with_table(text, client.section, new) if client.is_toml else with_value(text, path, new)
        if _parse(text, file, client) == document | {client.section: servers | {SERVER_NAME: new}}:
            return text
    except (RegletaError, TOMLKitError, TypeError, ValueError):
        pass
    raise RegletaError(
        f"Cannot edit {file} without changing more. Leave --write out, and add the entry yourself."
    )


def _updated(old: Entry, entry: Entry) -> Entry:
    """What the user added to the entry stays, but a key never follows it to another gateway."""
    if any(old.get(name) != entry.get(name) for name in _DESTINATION):
        dropped = (*_DESTINATION, *_FOR_ONE_DESTINATION)
        return entry | {name: value for name, value in old.items() if name not in dropped}
    new = old | entry
    for name, value in entry.items():
        if isinstance(value, dict) and isinstance(old.get(name), dict):
            new[name] = old[name] | value
    return new


def _parse(text: str, file: Path, client: Client) -> Any:
    return parse_toml(text, file) if client.is_toml else jsonc.parse(text, file)


def _with_table(text: str, section: str, entry: Entry) -> str:
    document: Any = tomlkit.parse(text)
    servers = document.get(section, {})
    if SERVER_NAME not in servers and not isinstance(servers, InlineTable):
        # After dotted keys, tomlkit would put the new table before keys that are not its own.
        return appended(text, tomlkit.dumps({section: {SERVER_NAME: entry}}))
    if not isinstance(table := servers.get(SERVER_NAME), dict):
        servers[SERVER_NAME] = entry
    else:
        for name in table.keys() - entry.keys():
            del table[name]
        for name, value in entry.items():
            if table.get(name) != value:
                table[name] = value
    return tomlkit.dumps(document)
