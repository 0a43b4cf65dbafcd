"""What the admin API and the commands say about mounts and plugins, with no secret in it."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import anyio.to_thread
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from regleta.catalogue import Catalogue
from regleta.hookspecs import MountState
from regleta.masking import MASK, Secrets, keepable, masked_data
from regleta.mounts.base import Failure, Mount
from regleta.mounts.listing import Kind, LeftOut
from regleta.mounts.loading import Contested, InstalledPlugin, Plugins
from regleta.settings import MountConfig
from regleta.settings.credentials import (
    names_a_secret,
    shown_arguments,
    shown_text,
)

_MAX_LEFT_OUT = 1000
_LONGEST_TEXT = 500

_VALUES = ("default", "examples")

IMPORT_WAIT = 5

logger = logging.getLogger(__name__)


def masked_config(config: MountConfig, secrets: Secrets) -> dict[str, Any]:
    table = config.model_dump(mode="json", exclude_unset=True)
    if not config.enabled:
        table.pop("url", None)  # It is a stand-in, as a disabled mount's own is never read.
    for key, value in table.items():
        if key in ("env", "headers"):
            table[key] = dict.fromkeys(value, MASK)
        elif key == "tools":
            for tool in value.values():
                if "fixed" in tool:
                    tool["fixed"] = dict.fromkeys(tool["fixed"], MASK)
        elif key == "args":
            table[key] = list(shown_arguments(value))
        elif key in ("url", "settings", "oauth", "command"):
            table[key] = masked_value(value)
    return {key: masked_data(value, secrets.mask) for key, value in table.items()}


def masked_value(value: object, name: str = "") -> object:
    if names_a_secret(name):
        return MASK
    if isinstance(value, dict):
        return {key: masked_value(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked_value(inner, name) for inner in value]
    return shown_text(value, name) if isinstance(value, str) else value


@dataclass(frozen=True)
class MountReport:
    name: str
    kind: Literal["plugin", "stdio", "http", "sse"]
    plugin: str | None
    state: MountState
    idle: bool
    error: str | None
    tools: int
    withheld: int
    resources: int
    prompts: int
    left_out: list[LeftOut]
    hidden: list[str]
    warnings: list[str]
    stderr: list[str]
    last_error: Failure | None
    config: dict[str, Any]

    @property
    def summary(self) -> str:
        counts = {"tool": self.tools, "resource": self.resources, "prompt": self.prompts}
        counts["withheld tool"] = self.withheld
        counts["hidden tool"] = len(self.hidden)
        listed = (f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items() if count)
        left_out = [f"{len(self.left_out)} left out"] if self.left_out else []
        return self.error or ", ".join([*listed, *left_out, *(["idle"] if self.idle else [])])


def error_of(mount: Mount, catalogue: Catalogue, secrets: Secrets) -> str | None:
    error = catalogue.conflicts.get(mount.name) or mount.error
    return error and secrets.mask(error)


def report_on(mount: Mount, catalogue: Catalogue, secrets: Secrets) -> MountReport:
    conflict, section = catalogue.conflicts.get(mount.name), catalogue.sections.get(mount.name)
    last = mount.last_error
    counts = {kind: len(section.entries[kind]) if section else 0 for kind in Kind}

    def shown(text: str) -> str:
        return keepable(secrets.mask(text)[:_LONGEST_TEXT])

    return MountReport(
        name=mount.name,
        kind=mount.config.kind,
        plugin=mount.config.plugin,
        state="failed" if conflict else mount.state,
        idle=mount.idle and not conflict,
        error=error_of(mount, catalogue, secrets),
        tools=counts[Kind.TOOL],
        withheld=len(mount.withheld & mount.listing.tools.keys()),
        resources=counts[Kind.RESOURCE] + counts[Kind.TEMPLATE],
        prompts=counts[Kind.PROMPT],
        left_out=[
            LeftOut(it.kind, shown(it.name), shown(it.reason))
            for it in mount.listing.left_out[:_MAX_LEFT_OUT]
        ],
        hidden=list(map(shown, section.hidden)) if section else [],
        warnings=list(map(shown, section.listing.warnings)) if section else [],
        stderr=secrets.mask("\n".join(mount.stderr())).splitlines(),
        last_error=last and Failure(last.time, secrets.mask(last.message)),
        config=masked_config(mount.config, secrets),
    )


class _Lenient(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012 - pydantic's own

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        """One field that JSON cannot describe should not hide the others."""
        return {}


def settings_schema(model: type[BaseModel], secrets: Secrets) -> dict[str, Any] | None:
    try:
        schema = model.model_json_schema(schema_generator=_Lenient)
        shown: dict[str, Any] = masked_data(_without_secrets(schema), secrets.mask)
    except Exception:
        logger.debug("%s has no JSON schema.", model, exc_info=True)
        return None
    return shown


def _without_secrets(node: Any, secret: bool = False) -> Any:
    if isinstance(node, list):
        return [_without_secrets(inner) for inner in node]
    if not isinstance(node, dict):
        return node
    shown: dict[str, Any] = {}
    for key, value in node.items():
        if key in ("properties", "$defs"):
            shown[key] = {
                name: _without_secrets(field, _is_secret(name, field)) for name, field in value.items()
            }
        elif key not in _VALUES:
            shown[key] = _without_secrets(value)
        elif not secret:
            shown[key] = masked_value(value)
    return shown


def _is_secret(name: str, field: object) -> bool:
    return name in ("env", "headers") or names_a_secret(name) or _is_write_only(field)


def _is_write_only(node: object) -> bool:
    """How pydantic marks a `SecretStr`, which may be deep in a union or a list."""
    if isinstance(node, dict):
        return node.get("writeOnly") is True or any(map(_is_write_only, node.values()))
    return isinstance(node, list) and any(map(_is_write_only, node))


@dataclass(frozen=True)
class PluginReport:
    name: str
    version: str
    distribution: str
    mounts: list[str]
    error: str | None
    settings_schema: dict[str, Any] | None


class PluginReporter:
    def __init__(self, plugins: Plugins, secrets: Secrets) -> None:
        self._plugins = plugins
        self._secrets = secrets
        self._importing: asyncio.Future[None] | None = None

    async def reports(self, mounts: Mapping[str, Mount]) -> list[PluginReport]:
        """Imports the plugins that no mount has needed. One that hangs costs a wait, and one thread."""
        if self._importing is None or self._importing.done():
            importing = anyio.to_thread.run_sync(self._plugins.load_all, abandon_on_cancel=True)
            self._importing = asyncio.ensure_future(importing)
        await asyncio.wait([self._importing], timeout=IMPORT_WAIT)
        return await asyncio.to_thread(lambda: [self._on(it, mounts) for it in self._plugins.installed()])

    def _on(self, found: InstalledPlugin, mounts: Mapping[str, Mount]) -> PluginReport:
        plugin = self._plugins.known(found.name)
        error = plugin.error if plugin else f"Importing the plugins has taken more than {IMPORT_WAIT} s."
        own = []
        for name, mount in mounts.items():
            if isinstance(mount.config, Contested) and found.name in mount.config.rivals:
                own.append(name)
                error = error or mount.config.problem()
            elif mount.config.plugin == found.name:
                own.append(name)
        model = plugin.settings_model if plugin else None
        return PluginReport(
            name=found.name,
            version=found.version,
            distribution=found.distribution,
            mounts=own,
            error=error and self._secrets.mask(error),
            settings_schema=settings_schema(model, self._secrets) if model else None,
        )
