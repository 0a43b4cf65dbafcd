"""What the admin API and `regleta plugins` say about the installed plugins."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import anyio.to_thread

from regleta.loading import Contested, Listing, Plugins
from regleta.logs import Secrets
from regleta.mounts.base import Mount
from regleta.runtime.settings_schema import settings_schema

IMPORT_WAIT = 5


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

    def _on(self, found: Listing, mounts: Mapping[str, Mount]) -> PluginReport:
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
