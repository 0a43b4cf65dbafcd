"""Turns a client's entry for one server into a mount's table."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from regleta.errors import RegletaError, quoted
from regleta.features.clients.importing.launching import (
    OUR_VARIABLE,
    inherited,
    relative_paths,
    split_command,
)
from regleta.features.clients.importing.servers import URL_KEYS, Server, as_object
from regleta.features.clients.importing.values import Values, literal
from regleta.settings import MountConfig, files
from regleta.settings.credentials import names_a_secret, secret_spans, with_flags
from regleta.settings.files import BACKSLASH_FIX, escaped_paths, read_text
from regleta.settings.sources import expand

_TIMEOUT_KEYS = ("timeout", "tool_timeout_sec", "startup_timeout_sec", "startup_timeout_ms")
_COMMON_KEYS = {"type", "transport", "disabled", "enabled", *_TIMEOUT_KEYS}
_LOCAL_KEYS = {"command", "args", "env", "env_vars", "envFile", "cwd"}
_REMOTE_KEYS = {
    *URL_KEYS,
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
}
_TRANSPORTS = {"": None, "stdio": None, "http": "http", "streamablehttp": "http", "sse": "sse"}
_PLAIN_HEADER = re.compile(r"accept.*|content-type|user-agent|.*-(?:version|region)", re.IGNORECASE)


class Translation:
    """Raises `RegletaError` for an entry that cannot be a mount."""

    def __init__(
        self, server: Server, mount: str, variables: Mapping[str, str], dotenv: Path, blocked: str | None
    ) -> None:
        if not isinstance(server.entry, dict):
            raise RegletaError("It is not a JSON object.")
        for key in escaped_paths(server.entry):
            raise RegletaError(f"The path in its {key} holds a tab or a line end. {BACKSLASH_FIX}")
        self.values = Values(server, mount, variables)
        self._server = server
        self._variables = variables
        self._dotenv = dotenv
        self._blocked = blocked
        self._entry = {key: value for key, value in server.entry.items() if value not in (None, "", [], {})}
        self.table = self._table()

    def _table(self) -> dict[str, Any]:
        entry, notes = self._entry, self.values.notes
        kind = _text(entry.get("type", entry.get("transport", "")), "type")
        spelling = re.sub(r"[-_ ]", "", kind.lower())
        if spelling not in _TRANSPORTS:
            raise RegletaError(f"Its type is {quoted(kind)}; Regleta mounts stdio, http and sse servers.")
        transport = _TRANSPORTS[spelling]
        if "command" in entry and not (transport and self._server.urls):
            table, used = self._local(), _LOCAL_KEYS
        elif self._server.urls:
            table, used = self._remote(transport), _REMOTE_KEYS
        else:
            raise RegletaError("It has neither a command nor a url.")
        if unused := [key for key in entry if key not in used | _COMMON_KEYS]:
            notes.append(f"Left out, with no counterpart here: {', '.join(map(quoted, unused))}.")
        table["timeout"] = self._timeout()
        if self._blocked:
            notes.append(self._blocked)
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
        assigned, (command, *words) = split_command(command, self._server.workspace or self._dotenv.parent)
        args = [*words, *(_text(argument, "args") for argument in args)]
        named = {
            name: self.values.rewrite(value, name, name=name, optional=True)
            for name, value in (self._pairs("env") | assigned).items()
        }
        env = dict(self._from_env_file(overridden=named)) | named
        passed = [*self._forwarded(), *inherited(self._server, command, args)]
        return {
            "command": self.values.rewrite_path(command),
            "args": list(self._arguments(args)),
            "cwd": self._folder(relative_paths(command, [*args, *self._pairs("env").values()])),
            "env": env,
            "inherit_env": [name for name in dict.fromkeys(passed) if name not in env],
        }

    def _forwarded(self) -> Iterator[str]:
        """Codex names the variables that a server gets from its environment."""
        if not isinstance(listed := self._entry.get("env_vars", []), list):
            raise RegletaError("Its env_vars must be a list.")
        for item in listed:
            name = _variable_name(as_object(item).get("name", item), "env_vars")
            if name not in self._variables:
                self.values.notes.append(f"Set {name} in .env, if the server needs it.")
            yield name

    def _remote(self, transport: str | None) -> dict[str, Any]:
        entry = self._entry
        given = self._pairs("headers") | self._pairs("http_headers")
        if "bearer_token" in entry:
            given["Authorization"] = f"Bearer {_text(entry['bearer_token'], 'bearer_token')}"
        url = self.values.rewrite(_text(self._server.urls[0], "url").strip(), "url")
        headers = {
            name: self.values.rewrite(
                value, name, name=name, private=not _PLAIN_HEADER.fullmatch(name), optional=True
            )
            for name, value in given.items()
        }
        for name, variable in self._pairs("env_http_headers").items():
            # Codex sends the fixed header, or none, while the variable is not set.
            if name not in headers or variable in self._variables:
                headers[name] = self.values.refer(_variable_name(variable, "env_http_headers"))
        if variable := entry.get("bearer_token_env_var", ""):
            token = self.values.refer(_variable_name(variable, "bearer_token_env_var"))
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {token}"
        return {"url": url, "transport": "http" if "httpUrl" in entry else transport, "headers": headers}

    def _timeout(self) -> float | None:
        """One limit covers the start and each call here, so the longer one is kept."""
        limits = {}
        # Gemini CLI and Claude Code count `timeout` in milliseconds; Cline and Roo in seconds, up to an hour.
        most_seconds = 999 if self._server.client in ("gemini", "claude-code") else 3600
        for key in filter(self._entry.__contains__, _TIMEOUT_KEYS):
            if not re.fullmatch(r"\d{1,12}(?:\.\d+)?", spelt := str(self._entry[key])):
                self.values.notes.append(f"Its {key} is left out, as it is not a positive number.")
                continue
            in_ms = key.endswith("_ms") or (key == "timeout" and float(spelt) > most_seconds)
            limits[key] = float(spelt) / (1000 if in_ms else 1)
        usual = MountConfig.model_fields["timeout"].default
        call = limits.get("tool_timeout_sec") or limits.get("timeout") or usual
        longest: float = max([call, *limits.values()])
        return None if longest == usual else int(longest) if longest % 1 == 0 else longest

    def _arguments(self, args: list[str]) -> Iterator[str]:
        for argument, flag in with_flags(args):
            # A custom header that a bridge such as mcp-remote sends is as private as one that we send.
            header = flag in ("-H", "--header") and re.fullmatch(r"([A-Za-z][\w-]*):[^$]+", argument)
            private = header and not (_PLAIN_HEADER.fullmatch(header[1]) or secret_spans(argument, flag))
            hint = flag if names_a_secret(flag) else "arg"
            yield self.values.rewrite(argument, hint, name=flag, private=bool(private))

    def _folder(self, relative: list[str]) -> str | None:
        """A client starts a project's servers in the project's folder; Regleta, in the config's."""
        workspace, here = self._server.workspace, self._dotenv.parent
        if "cwd" in self._entry:
            spelt = _text(self._entry["cwd"], "cwd")
            relative = [] if re.match(r"[/\\~$%]|[A-Za-z]:", spelt) else [spelt]
        if relative and not workspace:
            workspace = self._holder_of(relative)
            self.values.notes.append(
                f"Its relative paths start at {workspace}, not at the folder that the client has open. "
                "Set its `cwd` if that is wrong."
            )
        start = literal(str(workspace)) if workspace and workspace != here else None
        if "cwd" not in self._entry:
            return start
        folder = self.values.rewrite_path(_text(self._entry["cwd"], "cwd"))
        return str(Path(start, folder)) if start and not folder.startswith(("$", "~")) else folder

    def _holder_of(self, paths: list[str]) -> Path:
        """The likeliest start of paths that belong to no project."""
        folders = (self._dotenv.parent, Path.cwd(), self._server.file.parent)
        return max(folders, key=lambda folder: sum(os.path.lexists(folder / path) for path in paths))

    def _from_env_file(self, overridden: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        if "envFile" not in self._entry:
            return
        spelt = self.values.rewrite_path(_text(self._entry["envFile"], "envFile"))
        path = Path(expand(spelt, self._variables, self._server.file, ("envFile",))).expanduser()
        file = (self._server.workspace or self._server.file.parent) / path
        is_ours = file.resolve() == self._dotenv.resolve()
        if not is_ours:
            self.values.notes.append(f"The values of {file} were copied; later changes there do not apply.")
        for name, value in files.parse(read_text(file), file, interpolate=False).items():
            if name in overridden or (is_ours and OUR_VARIABLE.fullmatch(name)):
                continue
            shared = is_ours and name.isascii() and name.isidentifier()
            yield name, f"${{{name}:-}}" if shared else self.values.hide(_text(value, "envFile"), name)

    def _pairs(self, key: str) -> dict[str, str]:
        pairs = self._entry.get(key, {})
        if not isinstance(pairs, dict):
            raise RegletaError(f"Its {key} must be an object of names and values.")
        return {_text(name, key): _text(value, key) for name, value in pairs.items() if value is not None}


def _variable_name(value: object, key: str) -> str:
    # What is not a name may be the secret itself, so it is not repeated.
    if (
        not isinstance(value, str)
        or not (value.isascii() and value.isidentifier())
        or secret_spans(value, "")
    ):
        raise RegletaError(f"Its {key} must name a variable, not hold a value.")
    return value


def _text(value: object, key: str) -> str:
    if isinstance(value, int | float):
        return json.dumps(value)
    if not isinstance(value, str) or re.search(r"[\0\ud800-\udfff]", value):
        raise RegletaError(f"Its {key} holds something that is not text.")
    return value
