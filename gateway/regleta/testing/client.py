"""The SDK's client, with a way to the two hooks that MCP does not reach: routes and health."""

from functools import cached_property
from typing import Any, cast

import httpx2
from mcp import Client

from regleta.app.gateway import Gateway, in_memory_server
from regleta.mounts.plugin import PluginMount


class PluginClient(Client):
    def __init__(self, gateway: Gateway, mount: str, agent: str, **options: Any) -> None:
        super().__init__(in_memory_server(gateway, agent), **options)
        self._gateway = gateway
        self._mount = mount
        self._key = gateway.settings.keys().get(agent)

    @cached_property
    def http(self) -> httpx2.AsyncClient:
        """Requests to the gateway's routes, such as `/plugins/<mount>/...`, as the agent and in memory."""
        # FastAPI is slow to import, and most plugins have no routes.
        from regleta.app.web import build_web_app

        app = build_web_app(self._gateway)
        return httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app),
            base_url="http://localhost",
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
        )

    async def health_problem(self) -> str | None:
        """Run the plugin's health check now, and give what the gateway reports: None if it passes."""
        return await cast(PluginMount, self._gateway.mounts[self._mount]).check_health()
