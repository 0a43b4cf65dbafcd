"""Turns a client's entry for one server into a mount's table."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from regleta.cli.importing.clients import Server
from regleta.cli.importing.files import read_text
from regleta.cli.importing.values import Values, literal
from regleta.errors import RegletaError, quoted
from regleta.settings import env_file
from regleta.settings.credentials import names_a_secret, with_flags
from regleta.settings.expansion import expand

_COMMON_KEYS = {"type", "transport", "disabled", "enabled"}
_LOCAL_KEYS = {"command", "args", "env", "envFile", "cwd"}
_REMOTE_KEYS = {"url", "headers"}
_TOOL_LIMITS = {"disabledTools", "excludeTools", "includeTools"}
_TRANSPORTS = {"": None, "stdio": None, "http": "http", "streamablehttp": "http", "sse": "sse"}
_PLAIN_HEADER = re.compile(r"accept.*|content-type|user-agent|.*-(?:version|region)", re.IGNORECASE)
_OUR_VARIABLE = re.compile(r"REGLETA_.*|MCP_.*_(?:SECRET|SETTING)")


class Translation:
    """Raises `RegletaError` for an entry that cannot be a mount."""

    def __init__(self, server: Server, mount: str, variables: Mapping[str, str], dotenv: Path) -> None:
        if not isinstance(server.entry, dict):
            raise RegletaError("It is not a JSON object.")
        self.values = Values(server, mount, variables)
        self._server = server
        self._variables = variables
        self._dotenv = dotenv
        self._entry = {key: value for key, value in server.entry.items() if value not in (None, "", [], {})}
        self.table = self._table()

    def _table(self) -> dict[str, Any]:
        entry, notes = self._entry, self.values.notes
        kind = _text(entry.get("type", entry.get("transport", "")), "type")
        spelling = re.sub(r"[-_ ]", "", kind.lower())
        if spelling not in _TRANSPORTS:
            raise RegletaError(f"Its type is {quoted(kind)}; Regleta mounts stdio, http and sse servers.")
        transport = _TRANSPORTS[spelling]
        if "command" in entry and not (transport and "url" in entry):
            table, used = self._local(), _LOCAL_KEYS
        elif "url" in entry:
            table, used = self._remote(transport), _REMOTE_KEYS
        else:
            raise RegletaError("It has neither a command nor a url.")
        if unused := [key for key in entry if key not in used | _COMMON_KEYS]:
            notes.append(f"Left out, with no counterpart here: {', '.join(map(quoted, unused))}.")
        disabled, enabled = (str(entry.get(key)).lower() for key in ("disabled", "enabled"))
        if self._server.switched_off or disabled == "true" or enabled == "false":
            notes.append("It is disabled, as in the client.")
            table["enabled"] = False
        elif limits := sorted(_TOOL_LIMITS & entry.keys()):
            notes.append(
                f"Its {limits[0]} blocks some tools, so it is disabled: "
                "put those in your agents' `deny`, then remove its `enabled = false`."
            )
            table["enabled"] = False
        elif self.values.incomplete:
            notes.append(
                "It cannot start without that, so it is disabled: then remove its `enabled = false`."
            )
            table["enabled"] = False
        return {key: value for key, value in table.items() if value not in (None, [], {})}

    def _local(self) -> dict[str, Any]:
        command, args = _text(self._entry["command"], "command"), self._entry.get("args", [])
        if not isinstance(args, list):
            raise RegletaError("Its args must be a list.")
        if not args and re.match(r"[\w.-]+ ", command):  # Cursor takes a whole command line here.
            words = re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", command)
            command, *args = (re.sub(r"""(["'])(.*?)\1""", r"\2", word) for word in words)
        named = {
            name: self.values.rewrite(value, name, name=name, optional=True)
            for name, value in self._pairs("env").items()
        }
        return {
            "command": self.values.rewrite_path(command),
            "args": list(self._arguments([_text(argument, "args") for argument in args])),
            "cwd": self._folder(),
            "env": dict(self._from_env_file(overridden=named)) | named,
        }

    def _remote(self, transport: str | None) -> dict[str, Any]:
        return {
            "url": self.values.rewrite(_text(self._entry["url"], "url").strip(), "url"),
            "transport": transport,
            "headers": {
                name: self.values.rewrite(
                    value, name, name=name, private=not _PLAIN_HEADER.fullmatch(name), optional=True
                )
                for name, value in self._pairs("headers").items()
            },
        }

    def _arguments(self, args: list[str]) -> Iterator[str]:
        for argument, flag in with_flags(args):
            yield self.values.rewrite(argument, flag if names_a_secret(flag) else "arg", name=flag)

    def _folder(self) -> str | None:
        """A client starts a project's servers in the project's folder; Regleta, in the config's."""
        workspace = self._server.workspace
        start = literal(str(workspace)) if workspace and workspace != self._dotenv.parent else None
        if "cwd" not in self._entry:
            return start
        folder = self.values.rewrite_path(_text(self._entry["cwd"], "cwd"))
        return str(Path(start, folder)) if start and not folder.startswith(("$", "~")) else folder

    def _from_env_file(self, overridden: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        if "envFile" not in self._entry:
            return
        spelt = self.values.rewrite_path(_text(self._entry["envFile"], "envFile"))
        path = Path(expand(spelt, self._variables, self._server.file, ("envFile",))).expanduser()
        file = (self._server.workspace or self._server.file.parent) / path
        is_ours = file.resolve() == self._dotenv.resolve()
        if not is_ours:
            self.values.notes.append(f"The values of {file} were copied; later changes there do not apply.")
        for name, value in env_file.parse(read_text(file), file, interpolate=False).items():
            if name in overridden or (is_ours and _OUR_VARIABLE.fullmatch(name)):
                continue
            shared = is_ours and name.isascii() and name.isidentifier()
            yield name, f"${{{name}:-}}" if shared else self.values.hide(_text(value, "envFile"), name)

    def _pairs(self, key: str) -> dict[str, str]:
        pairs = self._entry.get(key, {})
        if not isinstance(pairs, dict):
            raise RegletaError(f"Its {key} must be an object of names and values.")
        return {_text(name, key): _text(value, key) for name, value in pairs.items() if value is not None}


def _text(value: object, key: str) -> str:
    if isinstance(value, int | float):
        return json.dumps(value)
    if not isinstance(value, str) or re.search(r"[\0\ud800-\udfff]", value):
        raise RegletaError(f"Its {key} holds something that is not text.")
    return value
