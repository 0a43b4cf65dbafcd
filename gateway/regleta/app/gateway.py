"""A gateway put together."""

from regleta.app.memory import in_memory_server
from regleta.runtime.gateway import Gateway

__all__ = ["Gateway", "in_memory_server"]
