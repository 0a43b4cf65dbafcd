"""The gateway put together with a transport: in memory, on stdio or on HTTP."""

from regleta.app.memory import in_memory_server, in_process

__all__ = ["in_memory_server", "in_process"]
