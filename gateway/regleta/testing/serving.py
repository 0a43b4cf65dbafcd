"""Serves a plugin through the real gateway, in memory, to one agent."""

import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regleta.calls import ANONYMOUS
from regleta.errors import ConfigError, RegletaError
from regleta.testing.client import PluginClient
from regleta.testing.gateways import build_gateway, mount_name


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
