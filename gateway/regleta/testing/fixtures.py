"""What pytest loads through the `pytest11` entry point. It touches only the tests that use `serve_plugin`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from regleta.testing.serving import ServePlugin


@pytest.fixture
def serve_plugin(tmp_path_factory: pytest.TempPathFactory) -> ServePlugin:
    """`async with serve_plugin(plugin) as client`: an MCP client on a gateway in memory that mounts it."""
    from regleta.testing.serving import ServePlugin

    return ServePlugin(tmp_path_factory.mktemp("regleta"))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    # Overriding `anyio_backend` would be shorter, but would take Trio from every other test too.
    items[:] = [item for item in items if not _serves_on_trio(item)]


def _serves_on_trio(item: pytest.Item) -> bool:
    """anyio repeats each test on Trio where that is installed, and the gateway runs on asyncio."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    backend = parameters.get("anyio_backend")
    return "serve_plugin" in getattr(item, "fixturenames", ()) and backend == "trio"
