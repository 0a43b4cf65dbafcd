"""What a plugin imports from Regleta. Every name that is not in `__all__` is private."""

from regleta.calls import Agent, Call, Middleware, Next, Result, current_agent
from regleta.errors import CallError, RegletaError
from regleta.hookspecs import MountContext, MountStatus, hookimpl

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "Call",
    "CallError",
    "Middleware",
    "MountContext",
    "MountStatus",
    "Next",
    "RegletaError",
    "Result",
    "__version__",
    "current_agent",
    "hookimpl",
]
