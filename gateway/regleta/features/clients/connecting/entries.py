"""Chooses how a client reaches the gateway, and says what is left for the user to do."""

import os
import re
import shutil
import sys
import sysconfig
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from regleta.auth.agents import Directory
from regleta.auth.keys import Keyring
from regleta.calls import ANONYMOUS
from regleta.errors import RegletaError
from regleta.features.clients.connecting.clients import KEY_VARIABLE, Client, Entry
from regleta.features.relocation.detection import Relocation
from regleta.hosts import is_loopback
from regleta.settings import Settings, files
from regleta.settings.data_folder import DataFolder
from regleta.settings.files import read_text
from regleta.store.database import Store

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Planner:
    def __init__(self, client: Client, settings: Settings, agent: str | None) -> None:
        self.hints: list[str] = []
        self._client = client
        self._settings = settings
        self._directory = _directory_of(settings)
        self._keys = settings.keys()
        self._agent = agent

    def entry(self, url: str | None, stdio: bool) -> Entry:
        if url and urlsplit(url).password:
            raise RegletaError(f"--url holds a password. Leave it out: the key goes in {KEY_VARIABLE}.")
        # Without its config, nothing here knows the agents of a shared gateway.
        if self._agent and (self._settings.file or not url):
            self._directory.named(self._agent)
        if stdio or not self._client.url_key:
            return self._bridge(url) if url else self._own_gateway()
        if not url:
            url = self._own_url()
            self.hints.append(
                "The gateway must be running: `regleta serve`. With --stdio the client starts one."
            )
        return self._client.over_http(url, self._ask_for_key(url))

    def _own_gateway(self) -> Entry:
        self._directory.named(self._agent or ANONYMOUS.name)
        return self._client.over_stdio([*_program(), "serve", "--stdio", *self._config_and_agent()])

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
        takes_anyone = ANONYMOUS.name in self._settings.agents or (local and self._directory.is_open)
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


def _directory_of(settings: Settings) -> Directory:
    """The store has a say too: a key that was once issued closes the gateway."""
    Relocation(settings).check()
    folder = DataFolder(settings.data_folder)
    with closing(Store(folder.store_file, settings.database_url)) as store:
        return Directory(settings, folder, Keyring(store))


def _program() -> list[str]:
    """What runs this very installation, whatever the client's PATH and working folder."""
    started = Path(sys.argv[0]).absolute()
    folder = started.parent if started.stem == "regleta" else sysconfig.get_path("scripts")
    script = shutil.which(str(Path(folder, "regleta"))) or shutil.which(str(Path(folder, "regleta.exe")))
    # -P, or a file in the client's working folder could stand in for a module.
    return [script] if script else [sys.executable, "-P", "-m", "regleta"]
