"""A gateway that knows only what a test gives it: no config file, no `.env`, no `REGLETA_` variable."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from mcp.server.mcpserver import MCPServer

from regleta.app.gateway import Gateway
from regleta.masking import Secrets
from regleta.mounts.loading import Plugins
from regleta.naming import as_mount_name
from regleta.settings.sources import validate_settings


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
    """`mounts` gives each mount's plugin and settings, and `more` any other keys of the config."""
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
