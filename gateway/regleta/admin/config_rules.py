"""A config as a set of rules, and the file that it came from, to store and to compare later."""

import asyncio
import hmac
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from regleta.settings import Settings
from regleta.settings.tables import AgentConfig, GrantConfig

MOST_FILES = 20


class Rule(NamedTuple):
    """One entry of a setting. It binds only a process that has its `agent` or `mount`, if it names one."""

    setting: str
    digest: str = ""
    agent: str = ""
    mount: str = ""

    def __str__(self) -> str:
        table = f"agents.{self.agent}" if self.agent else self.mount and f"mounts.{self.mount}"
        return ".".join(filter(None, (table, self.setting)))


class ConfigFile(NamedTuple):
    path: str
    saved_at: float
    is_copy: bool
    """Whether other machines may hold another version under the same path."""

    def is_newer(self, than: float) -> bool:
        return not self.is_copy or self.saved_at > than


async def config_file(settings: Settings, data_folder: Path, *, is_copy: bool) -> ConfigFile:
    return await asyncio.to_thread(_config_file, settings.file, data_folder, is_copy)


def _config_file(file: Path | None, data_folder: Path, is_copy: bool) -> ConfigFile:
    if file is None:
        return ConfigFile("", time.time(), is_copy)
    times = []
    for each in (file, file.with_name(".env")):
        with suppress(OSError):
            # Unlike the modification time, this moves when a backup is put back.
            times.append(each.stat().st_ctime)
    path = str(file)
    if not is_copy:
        # The file stays the same one when it is moved together with its data folder.
        path = f"{os.path.relpath(file.parent.resolve(), data_folder.resolve())}/{file.name}"
    return ConfigFile(path, max(times, default=0), is_copy)


class AgentRules(NamedTuple):
    grants: set[Rule]
    limits: set[Rule]

    @classmethod
    def of(cls, name: str, table: GrantConfig) -> Self:
        groups = table.groups if isinstance(table, AgentConfig) else ()
        return cls(
            _rules(name, allow=table.allow, scopes=table.scopes, admin=[table.admin], groups=groups)
            | _rules(name, approves=table.approves),
            _rules(name, deny=table.deny, approve=table.approve, rate=[table.rate])
            | _rules(name, arguments=list(table.arguments.items()), read_only=[table.read_only])
            | _rules(name, redact=table.redact),
        )

    @property
    def digest(self) -> str:
        return digest(sorted(self.grants | self.limits))


def _rules(agent: str, **settings: Sequence[object]) -> set[Rule]:
    return {Rule(key, digest(value), agent) for key, values in settings.items() for value in values if value}


def digest(value: object, secret: bytes = b"") -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    return hmac.digest(secret, b"access " + text.encode(), "sha256")[:12].hex()
