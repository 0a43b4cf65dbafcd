"""`regleta connect`: chooses how a client reaches the gateway, and merges that entry into its file."""

import json
import os
import re
import shutil
import sys
import sysconfig
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from regleta.auth import Agents, ApiKeys
from regleta.calls import ANONYMOUS
from regleta.errors import RegletaError, suggestion
from regleta.features.clients import jsonc
from regleta.features.clients.files import appended, replace_files
from regleta.features.clients.known import KEY_VARIABLE, SERVER_NAME, Client, Entry
from regleta.features.relocation.detection import Relocation
from regleta.mounts.loading import Plugins
from regleta.settings import Settings, files
from regleta.settings.data_folder import DataFolder
from regleta.settings.files import BOM, parse_toml, read_text
from regleta.store.database import Store
from regleta.system import is_loopback
from regleta.transports.paths import checked_mounts

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}

_DESTINATION = ("url", "httpUrl", "args")
# These hold credentials, or go with one transport only.
_FOR_ONE_DESTINATION = (
    *("type", "command", "cwd", "env", "envFile", "env_vars", "auth", "oauth"),
    *("headers", "headersHelper", "http_headers", "env_http_headers", "bearer_token", "bearer_token_env_var"),
)


class Planner:
    def __init__(
        self, client: Client, settings: Settings, agent: str | None, mounts: str | None = None
    ) -> None:
        self.hints: list[str] = []
        self._client = client
        self._settings = settings
        self._agents = _agents_of(settings)
        self._keys = settings.keys()
        self._agent = agent
        self._mounts = None if mounts is None else ",".join(sorted(checked_mounts(mounts)))

    def entry(self, url: str | None, stdio: bool, sign_in: bool = False) -> Entry:
        if url and urlsplit(url).password:
            raise RegletaError(f"--url holds a password. Leave it out: the key goes in {KEY_VARIABLE}.")
        # Without its config, nothing here knows the agents of a shared gateway.
        if self._agent and (self._settings.file or not url):
            self._agents.named(self._agent)
        public = f"{self._settings.public_url}/mcp" if self._settings.signs_in else None
        over_stdio = stdio or not self._client.url_key
        is_public = public and (url is None or url == public or url.startswith(f"{public}/"))
        if self._mounts and (self._settings.file or not url):
            self._note_unknown(self._mounts.split(","))
        url, public = url and self._narrowed(url), public and self._narrowed(public)
        if sign_in or (is_public and not (self._agent or over_stdio)):
            return self._signing_in(url or public, over_stdio)
        if public:
            self.hints.append(f"A client that is given only the URL {public} signs in, and stores no key.")
        if over_stdio:
            return self._bridge(url) if url else self._own_gateway()
        if not (url := url or public):
            url = self._narrowed(self._own_url())
            self.hints.append(
                "The gateway must be running: `regleta serve`. With --stdio the client starts one."
            )
        return self._client.over_http(url, self._ask_for_key(url))

    def _narrowed(self, url: str) -> str:
        if not self._mounts:
            return url
        parts = urlsplit(url)
        if not (path := parts.path.rstrip("/") or "/mcp").endswith("/mcp"):
            raise RegletaError("With --mounts, --url must end in /mcp: the mounts are added after that.")
        return parts._replace(path=f"{path}/{self._mounts}").geturl()

    def _note_unknown(self, mounts: list[str]) -> None:
        """The gateway will not tell of a misspelt one."""
        known = Plugins().plan(self._settings)
        for name in (it for it in mounts if it not in known):
            self.hints.append(
                f"This config has no mount {name!r}, so it adds nothing.{suggestion(name, known)}"
            )

    def _signing_in(self, url: str | None, over_stdio: bool) -> Entry:
        title = self._client.title
        if self._agent:
            raise RegletaError("--sign-in does not go with --agent: whoever signs in is the caller.")
        if not url:
            raise RegletaError("This config signs nobody in. Set public_url, or pass the gateway's --url.")
        if over_stdio:
            raise RegletaError(f"Nobody can sign in over stdio. Add {url} in {title} as a remote connector.")
        self.hints.append(f"{title} needs no key: it opens a browser for you to sign in.")
        return self._client.over_http(url, False)

    def _own_gateway(self) -> Entry:
        self._agents.named(self._agent or ANONYMOUS.name)
        narrowing = ["--mounts", self._mounts] if self._mounts else []
        return self._client.over_stdio(
            [*_program(), "serve", "--stdio", *self._config_and_agent(), *narrowing]
        )

    def _bridge(self, url: str) -> Entry:
        command = [*_program(), "serve", "--stdio", "--url", url]
        if self._settings.file and self._agent in self._keys:
            return self._client.over_stdio([*command, *self._config_and_agent()])
        return self._client.over_stdio(command, self._ask_for_key(url))

    def _own_url(self) -> str:
        settings = self._settings
        if not settings.port:
            raise RegletaError("The port is 0, so it changes at every start. Set one, or pass --url.")
        host = _WILDCARDS.get(settings.host, settings.host)
        if settings.allowed_hosts and not settings.on_loopback:
            spellings = (f"[{host}]", host, "localhost") if is_loopback(host) else (f"[{host}]", host)
            allowed = {name.removesuffix(f":{settings.port}") for name in settings.allowed_hosts}
            host = next((name.strip("[]") for name in spellings if name.lower() in allowed), "")
        if not host:
            raise RegletaError(
                "This gateway answers only to its allowed_hosts. "
                f"Pass its address, such as --url https://{settings.allowed_hosts[0]}/mcp."
            )
        if host != settings.host:
            self.hints.append("That address is for this machine. For another, pass the gateway's --url.")
        return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}/mcp"

    def _config_and_agent(self) -> list[str]:
        if missing := ", ".join(self._set_only_in_this_shell()):
            where = "in .env, beside the config" if self._settings.file else "in a config's .env"
            self.hints.append(
                f"{self._client.title} may not see what this shell sets. Put {where}: {missing}."
            )
        flags = {"--config": self._settings.file, "--agent": self._agent}
        return [word for flag, value in flags.items() if value for word in (flag, str(value))]

    def _set_only_in_this_shell(self) -> list[str]:
        used = {f"REGLETA_{name.upper()}" for name in Settings.model_fields}
        if file := self._settings.file:
            used.update(re.findall(r"\$\{(\w+)", read_text(file)))
            if (dotenv := file.parent / ".env").is_file() or dotenv.is_fifo():
                used.difference_update(files.parse(read_text(dotenv), dotenv))
        return sorted((used & os.environ.keys()) - {"HOME", "PATH"})

    def _ask_for_key(self, url: str) -> bool:
        """Whether the client needs a key. If so, a hint says where to get it and where to put it."""
        agent, title = self._agent, self._client.title
        # Only a gateway on this machine can be open, so one elsewhere is taken to want a key.
        local = is_loopback(urlsplit(url).hostname or "")
        takes_anyone = ANONYMOUS.name in self._settings.agents or (local and self._agents.is_open)
        if agent == ANONYMOUS.name or (takes_anyone and not agent):
            return False
        if agent in self._keys:
            key = f"the key that the config gives to {agent}"
        else:
            key = f"a key, which `regleta keys create {agent or 'AGENT'}` issues where the gateway runs"
        if self._client.url_key:
            self.hints.append(f"In the environment that {title} starts in, set {KEY_VARIABLE} to {key}.")
        else:
            self.hints.append(f'Add "env": {{"{KEY_VARIABLE}": "..."}} to the entry, with {key}.')
        return True


def _agents_of(settings: Settings) -> Agents:
    """The store has a say too: a key that was once issued closes the gateway."""
    Relocation(settings).check()
    folder = DataFolder(settings.data_folder)
    with closing(Store(folder.store_file, settings.database_url)) as store:
        return Agents(settings, folder, ApiKeys(store))


def _program() -> list[str]:
    """What runs this very installation, whatever the client's PATH and working folder."""
    started = Path(sys.argv[0]).absolute()
    folder = started.parent if started.stem == "regleta" else sysconfig.get_path("scripts")
    script = shutil.which(str(Path(folder, "regleta"))) or shutil.which(str(Path(folder, "regleta.exe")))
    # -P, or a file in the client's working folder could stand in for a module.
    return [script] if script else [sys.executable, "-P", "-m", "regleta"]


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
        text = _with_table(text, client.section, new) if client.is_toml else jsonc.with_value(text, path, new)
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
