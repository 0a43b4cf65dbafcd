"""For testing a plugin: the contract check, and the types of the `serve_plugin` fixture.

Every pytest run in the environment imports this package, so its parts load when they are asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["PluginClient", "ServePlugin", "check_plugin"]

if TYPE_CHECKING:
    from regleta.testing.contract import check_plugin
    from regleta.testing.serving import PluginClient, ServePlugin
else:
    _HOMES = {"PluginClient": "serving", "ServePlugin": "serving", "check_plugin": "contract"}

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
