"""Serves a plugin to one agent, through a real gateway in memory that knows only what the test gives it."""

import os
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import httpx2
from mcp import Client
from mcp.server.mcpserver import MCPServer

from regleta.app.asgi import build_web_app
from regleta.app.gateway import Gateway, in_memory_server
from regleta.calls import ANONYMOUS
from regleta.errors import ConfigError, RegletaError
from regleta.masking import Secrets
from regleta.mounts.loading import Plugins
from regleta.mounts.plugin import PluginMount
from regleta.naming import as_mount_name
from regleta.settings.sources import validate_settings


class PluginClient(Client):
    """The SDK's client, with a way to the two hooks that MCP does not reach: routes and health."""

    def __init__(self, gateway: Gateway, mount: str, agent: str, **options: Any) -> None:
        super().__init__(in_memory_server(gateway, agent), **options)
        self._gateway = gateway
        self._mount = mount
        self._key = gateway.settings.keys().get(agent)

    @cached_property
    def http(self) -> httpx2.AsyncClient:
        """Requests to the gateway's routes, such as `/plugins/<mount>/...`, as the agent and in memory."""
        app = build_web_app(self._gateway)
        return httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app),
            base_url="http://localhost",
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
        )

    async def health_problem(self) -> str | None:
        """Run the plugin's health check now, and give what the gateway reports: None if it passes."""
        return await cast(PluginMount, self._gateway.mounts[self._mount]).check_health()


@dataclass(frozen=True)
class ServePlugin:
    """The `serve_plugin` fixture. The gateways of one test share `data_dir`, as after a restart."""

    data_dir: Path

    @asynccontextmanager
    async def __call__(
        self,
        plugin: object,
        settings: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        agent: str = ANONYMOUS.name,
        beside: Mapping[str, object] | None = None,
        client_options: Mapping[str, Any] | None = None,
        **agent_table: Any,
    ) -> AsyncIterator[PluginClient]:
        """Mount an installed plugin's name, a module of hooks or an `MCPServer` as `name`.

        `beside` holds more plugins by their mounts' names, for a middleware to act on. Other keywords are
        those of an `[agents.NAME]` table; the agent is allowed everything unless `allow` says otherwise.
        """
        name = name or mount_name(plugin)
        others = {mount: (other, None) for mount, other in (beside or {}).items()}
        if name in others:
            raise ConfigError(f"The plugin is mounted as {name!r}, so beside must use another name.")
        mounts = {name: (plugin, settings), **others}
        running = AsyncExitStack()
        try:
            gateway = build_gateway(mounts, self.data_dir, **_declaring(agent, agent_table))
            await running.enter_async_context(gateway)
            await gateway.start()
            if failed := [report for report in gateway.reports() if report.state == "failed"]:
                raise RegletaError("\n".join(f"The mount {it.name!r} failed: {it.error}" for it in failed))
            client = PluginClient(gateway, name, agent, **(client_options or {}))
            await running.enter_async_context(client)
            yield client
        finally:
            # Not `async with`: the client's task groups would wrap a failed assertion in exception groups.
            await running.aclose()


def _declaring(agent: str, table: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a config that makes `agent` exist, with a key for its HTTP requests."""
    key = None if agent == ANONYMOUS.name else secrets.token_urlsafe()
    if agent == "admin" and not table:
        return {"admin_key": key}
    return {"agents": {agent: {"key": key, "allow": ["*"], **table}}}


def mount_name(plugin: object) -> str:
    """What the plugin would be mounted as: `regleta_notes.plugin` gives `notes`."""
    match plugin:
        case str():
            own = plugin
        case MCPServer():
            own = plugin.name
        case ModuleType():
            own = plugin.__name__.partition(".")[0].removeprefix("regleta_")
        case _:
            own = "plugin"
    return as_mount_name(own)


def build_gateway(
    mounts: Mapping[str, tuple[object, Mapping[str, Any] | None]], data_dir: Path, **more: Any
) -> Gateway:
    """With no config file, no `.env` and no `REGLETA_` variable.

    `mounts` gives each mount's plugin and settings, and `more` any other keys of the config.
    """
    tables = {
        name: {"plugin": plugin if isinstance(plugin, str) else name, "settings": dict(settings or {})}
        for name, (plugin, settings) in mounts.items()
    }
    given = {name: plugin for name, (plugin, _) in mounts.items() if not isinstance(plugin, str)}
    config = validate_settings({"the test": {"plugins": [], "mounts": tables, "data_dir": data_dir, **more}})
    # The rest of the environment stays, so that a test can set a variable that its plugin reads.
    config.variables.update(
        (name, value) for name, value in os.environ.items() if not name.startswith(("REGLETA_", "OTEL_"))
    )
    return Gateway(config, Secrets(config.secrets()), plugins=Plugins(given))
