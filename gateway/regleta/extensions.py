"""The private hooks through which a feature joins the gateway. Plugins have theirs in `hookspecs`.

A feature subclasses `Extension`, overrides the hooks that it needs, and gets its collaborators from `app`.
The kernel's own audit, required mounts and notifications use the same hooks.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import Any, Literal, NamedTuple

from starlette.types import ASGIApp

from regleta.auth.authentication import Agents, Login
from regleta.auth.policy import Policy
from regleta.calls import Caller, Grants, Middleware, Result
from regleta.catalogue import Catalogue, Entry, Presenter, Section, View
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition, Kind, Listing
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig, Settings
from regleta.tasks import Job


class Stage(IntEnum):
    """The order of a call's steps, outermost first."""

    REDIRECT = auto()
    TRACE = auto()
    TRUNCATE = auto()
    AUDIT = auto()
    REDACT = auto()
    ERRORS = auto()
    POLICY = auto()
    RATE = auto()
    ARGUMENTS = auto()
    FIXED = auto()
    RULES = auto()
    REQUIRED = auto()
    APPROVAL = auto()
    TIMEOUT = auto()
    VERSION = auto()
    MIDDLEWARE = auto()
    RECHECK = auto()
    TASKS = auto()


Steps = Iterable[tuple[Stage, Middleware]]


class Jobs(NamedTuple):
    """Work on the store, which `runtime.sync` does four times a second."""

    follow: Mapping[str, Job] = {}
    """By topic: run whenever any process has changed it."""
    read: Sequence[Job] = ()
    write_first: Sequence[Job] = ()
    """What takes access away. It goes first, because a round ends at its first failure."""
    write: Sequence[Job] = ()


class Check(NamedTuple):
    """A part of `/ready`."""

    name: Literal["redis", "config"]
    problem: str | None
    fatal: bool = True


class Config(NamedTuple):
    """What a gateway serves between two reloads."""

    settings: Settings
    agents: Agents
    mounts: Mapping[str, Mount]


Event = Literal["reload", "restart", "revocation"]


class Extension:
    """Each hook does nothing by default. Only the steps are on a call's path."""

    # Calls and callers.

    def steps(self, config: Config) -> Steps:
        """Asked whenever the catalogue is replaced. Leave out a step that has nothing to do."""
        return ()

    async def answer(self, caller: Caller, method: str, params: Params, peer: Peer) -> Result | None:
        """The result of a request that belongs to an extension of the protocol."""
        return None

    def declared(self, view: View) -> Mapping[str, Any]:
        """The extensions of the protocol that callers with this view are told of."""
        return {}

    async def identify(self, token: str) -> Login | None:
        """The holder of a bearer token that is no API key. To say why it is refused, raise `AuthError`."""
        return None

    def challenge(self, host: str, path: str, *, had_token: bool) -> Iterable[str]:
        """Parameters for the `WWW-Authenticate` header of a 401."""
        return ()

    def keyless_route(self, path: str) -> ASGIApp | None:
        """What serves this path to anyone."""
        return None

    def wrap_route(self, grants: Grants, mount: Mount, app: ASGIApp) -> ASGIApp:
        """What serves a plugin's routes to a caller with these grants."""
        return app

    # The catalogue.

    def screen(self, mount: Mount, listing: Listing) -> Listing:
        """What is served of a mount's listing. Return the same object while nothing has changed."""
        return listing

    def adapt(self, mount: Mount, config: MountConfig, listing: Listing) -> Listing:
        """What `config` makes of a screened listing. Return the same object while nothing has changed."""
        return listing

    def amend_policy(self, policy: Policy, catalogue: Catalogue) -> Policy:
        """The policy to apply to this catalogue. Any thread may ask."""
        return policy

    def own_tools(self, view: View, grants: Grants) -> list[Entry]:
        """Tools of the gateway's own. They are listed beside the mounts', unless the caller searches."""
        return []

    def presenter(self, grants: Grants) -> Presenter | None:
        """What changes the definitions that callers with these grants are shown. Asked once for a view."""
        return None

    async def filter_resources(
        self, grants: Grants, entries: Sequence[Entry], definitions: list[Definition]
    ) -> list[Definition]:
        """A list of resources or templates on its way to a caller. To refuse it, raise `CallFailed`."""
        return definitions

    # Events.

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        """A mount, the config or an agent's grants have changed."""

    def resource_updated(self, section: Section, own_uri: str, agent: str | None) -> None:
        """With `agent`, the update is that agent's alone."""

    def lists_announced(self, mount: Mount, kinds: Collection[Kind]) -> None:
        """The server itself said that these had changed, and they have been read again."""

    async def before_reload(self) -> None:
        """The config file is about to be read."""

    def after_reload(self, old: Config, *, followed: bool) -> None:
        """No request has come since the swap. A reload that is `followed` began in another process."""

    async def announce(self, event: Event, detail: Any = None) -> bool:
        """Tell the gateway's other processes what an admin has done here. Says whether they were told."""
        return False

    # The life cycle.

    def start(self) -> None:
        """On the event loop: as the gateway starts, or in the reload that turns the feature on."""

    def jobs(self) -> Jobs:
        """Asked once, at the start."""
        return Jobs()

    def health(self) -> Iterable[Check]:
        return ()

    def begin_closing(self) -> None:
        """The gateway takes no more requests, so end any wait that would hold up its stop."""

    async def drain(self, seconds: float) -> None:
        """Before the mounts stop. Calls have `seconds` left."""

    async def stop(self, by: float) -> None:
        """After the mounts have stopped. The process may be ended at the monotonic time `by`."""


class Extensions:
    """A gateway's extensions, in the order in which they were added. None is ever removed."""

    def __init__(self) -> None:
        self.jobs: list[Jobs] = []
        """Of those that have started."""
        self._all: tuple[Extension, ...] = ()

    def __iter__(self) -> Iterator[Extension]:
        return iter(self._all)

    def add(self, *extensions: Extension) -> None:
        self._all += extensions

    def start(self) -> None:
        """Start those that have been added since the last call."""
        for extension in self._all[len(self.jobs) :]:
            self.jobs.append(extension.jobs())
            extension.start()

    async def identify(self, token: str) -> Login | None:
        for extension in self._all:
            if login := await extension.identify(token):
                return login
        return None

    async def announce(self, event: Event, detail: Any = None) -> bool:
        told = [await extension.announce(event, detail) for extension in self._all]
        return any(told)
