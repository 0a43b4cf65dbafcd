"""The hooks that a plugin may implement, and what they are given.

Hooks are synchronous factories that run once for each mount, so pluggy is never on a call's path.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

import pluggy

from regleta.calls import Middleware
from regleta.errors import RegletaError

if TYPE_CHECKING:
    from fastapi import APIRouter
    from mcp.server.mcpserver import MCPServer
    from pydantic import BaseModel
    from typer import Typer

hookspec = pluggy.HookspecMarker("regleta")
hookimpl = pluggy.HookimplMarker("regleta")

MountState = Literal["starting", "ready", "failed", "disabled"]
SettingsT = TypeVar("SettingsT")


class MountStatus(NamedTuple):
    name: str
    state: MountState


@dataclass(frozen=True)
class MountContext(Generic[SettingsT]):
    """What a plugin knows of the mount that it serves."""

    name: str
    settings: SettingsT = field(repr=False)
    """An instance of the model that `regleta_settings` returned, or None without that hook."""
    data_dir: Path
    """A folder that exists and belongs to this mount. Several processes may share it."""
    base_dir: Path
    """Where relative paths start. Settings of type `Path` have been resolved against it already."""
    mounts: Callable[[], list[MountStatus]]
    """Each mount's name and state, as they are now."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The environment, over the `.env` file beside the config."""


def wrong_return(hook: str, value: object, wanted: str) -> RegletaError:
    return RegletaError(f"{hook} returned {type(value).__name__}, not {wanted}.")


class Hooks:
    @hookspec(firstresult=True)
    def regleta_server(self, context: MountContext[Any]) -> MCPServer[Any] | None:
        """The server for one mount. Runs in a worker thread; open connections in its lifespan."""

    @hookspec(firstresult=True)
    def regleta_settings(self) -> type[BaseModel] | None:
        """The model that checks a mount's `settings`."""

    @hookspec(firstresult=True)
    def regleta_middleware(self, context: MountContext[Any]) -> Middleware | Sequence[Middleware] | None:
        """Async `(call, next)` steps around the calls to every mount, after policy, in mount order."""

    @hookspec(firstresult=True)
    def regleta_health(self, context: MountContext[Any]) -> Callable[[], Awaitable[object]] | None:
        """An async check. While it raises or returns False, the mount's state is `failed`."""

    @hookspec(firstresult=True)
    def regleta_routes(self, context: MountContext[Any]) -> APIRouter | None:
        """Routes to serve under `/plugins/<mount>/`, to the agents that are allowed the mount."""

    @hookspec(firstresult=True)
    def regleta_commands(self, context_for: Callable[[str | None], MountContext[Any]]) -> Typer | None:
        """Commands to run as `regleta <plugin> ...`.

        `context_for(mount)` gives that mount's context, and `context_for(None)` that of the plugin's
        only mount.
        """
