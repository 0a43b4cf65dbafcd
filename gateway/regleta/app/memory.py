"""The gateway inside another program, for the SDK's in-memory client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp.server import Server

from regleta.masking import Secrets
from regleta.runtime.gateway import Gateway
from regleta.settings import Settings
from regleta.transports.server import build_server
from regleta.transports.subscriptions import Subscriptions


def in_memory_server(gateway: Gateway, agent: str) -> Server[Any]:
    return build_server(gateway, Subscriptions(gateway), gateway.directory.named(agent).name)


@asynccontextmanager
async def in_process(settings: Settings, agent: str) -> AsyncIterator[Server[Any]]:
    """A gateway with every mount started, as `agent` sees it."""
    async with Gateway(settings, Secrets(settings.secrets())) as gateway:
        server = in_memory_server(gateway, agent)
        await gateway.start()
        yield server
