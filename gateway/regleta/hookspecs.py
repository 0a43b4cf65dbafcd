"""The hooks that a plugin may implement, and what they are given.

Hooks are synchronous factories that run once for each mount, so pluggy is never on a call's path.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import pluggy

from regleta.calls import Middleware
from regleta.errors import CallError, RegletaError

if TYPE_CHECKING:
    from fastapi import APIRouter
    from mcp.server.mcpserver import MCPServer
    from pydantic import BaseModel
    from typer import Typer

    from regleta.ranking import Embeddings

hookspec = pluggy.HookspecMarker("regleta")
hookimpl = pluggy.HookimplMarker("regleta")

MountState = Literal["starting", "ready", "failed", "disabled"]
SettingsT = TypeVar("SettingsT")


class MountStatus(NamedTuple):
    name: str
    state: MountState


class Access(Protocol):
    """The current caller's rights, by mount."""

    def may_call(self, mount: str, name: str) -> bool: ...

    def forbids(self, mount: str, name: str) -> bool: ...

    def may_read(self, mount: str, uri: str) -> bool: ...

    def read_rules(self) -> Hashable | None: ...


class InnerCall(Protocol):
    async def __call__(self, name: str, arguments: Mapping[str, Any] | None, *, mount: str) -> Any: ...


class Memory(Protocol):
    """JSON values in the gateway's store."""

    def read(self, name: str) -> Any: ...

    def write(self, name: str, value: object) -> None: ...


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
    _access: Access | None = field(default=None, repr=False, compare=False)
    _call: InnerCall | None = field(default=None, repr=False, compare=False)
    embeddings: Embeddings | None = field(default=None, repr=False, compare=False)
    """Search by meaning, or None without `[embeddings]`."""
    _memory: Memory | None = field(default=None, repr=False, compare=False)

    def remember(self, name: str, value: object) -> None:
        """Keep a small JSON value in the gateway's own store, where it outlives `data_dir`. Blocks."""
        if self._memory is not None:
            self._memory.write(f"mount:{self.name}:{name}", value)

    def recall(self, name: str) -> Any:
        """What this mount has remembered under that name, or None. Blocks."""
        return None if self._memory is None else self._memory.read(f"mount:{self.name}:{name}")

    async def call(self, name: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """Call any mount's tool as the present caller. Gives its `structuredContent`, else its text.

        Raises `CallError` if the call fails or is refused.
        """
        if self._call is None:
            raise CallError(f"{name!r} has not run: this context belongs to no gateway.")
        return await self._call(name, arguments, mount=self.name)

    def may_call(self, name: str) -> bool:
        """Whether the caller could use this mount's tool or prompt now, with no approval or argument rule."""
        return self._access is None or self._access.may_call(self.name, name)

    def forbids(self, name: str) -> bool:
        """Whether `deny`, `read_only`, or an approval or argument rule not yet passed, covers it."""
        return self._access is not None and self._access.forbids(self.name, name)

    def may_read(self, uri: str) -> bool:
        """False if `deny`, or an approval that this call does not have, keeps this URI from the caller."""
        return self._access is None or self._access.may_read(self.name, uri)

    def read_rules(self) -> Hashable | None:
        """None if `may_read` is true of every URI. Otherwise a key under which to cache its answers."""
        return self._access.read_rules() if self._access else None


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
    def regleta_is_sample(self, context: MountContext[Any]) -> bool | None:
        """Whether the mount would serve sample data. Production mounts none that its config does not name."""

    @hookspec(firstresult=True)
    def regleta_commands(self, context_for: Callable[[str | None], MountContext[Any]]) -> Typer | None:
        """Commands to run as `regleta <plugin> ...`.

        `context_for(mount)` gives that mount's context, and `context_for(None)` that of the plugin's
        only mount.
        """
