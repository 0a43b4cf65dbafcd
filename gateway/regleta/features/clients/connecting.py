"""See `commands`."""

from regleta.features.clients.commands import connect

__all__ = ["connect"]
