"""The one interface of all mounts: a life cycle, a listing that is kept current, and requests."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Protocol

from mcp import MCPError
from mcp.shared.subscriptions import (
    PromptsListChanged,
    ResourcesListChanged,
    ResourceUpdated,
    ServerEvent,
    ToolsListChanged,
)
from mcp.types import INTERNAL_ERROR

from regleta.calls import Middleware, Result
from regleta.errors import DENIED, LIMITED, CallFailed, Refused, RegletaError, reason
from regleta.hookspecs import MountState
from regleta.masking import Secrets
from regleta.mounts.listing import (
    Definition,
    Kind,
    Listing,
    MaskedListings,
    RepairSchema,
    check_lists,
    read_list,
    updated_listing,
)
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig
from regleta.tasks import background

if TYPE_CHECKING:
    from fastapi import APIRouter

MOST_WAITING = 4_096

CHANGED_LISTS: dict[ServerEvent, tuple[Kind, ...]] = {
    ToolsListChanged(): (Kind.TOOL,),
    PromptsListChanged(): (Kind.PROMPT,),
    ResourcesListChanged(): (Kind.RESOURCE, Kind.TEMPLATE),
}

STOP_GRACE = 3

_SHORTEST_START_TIMEOUT = 30
_RELIST_WAIT = 1
_RELIST_PAUSE = 0.1

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    time: datetime
    message: str


class Observer(Protocol):
    """All that a mount knows of the gateway."""

    secrets: Secrets
    repair_schema: RepairSchema

    def mount_changed(self, mount: "Mount") -> None: ...

    def resource_updated(self, mount: "Mount", uri: str, agent: str | None = None) -> None:
        """With `agent`, a `Caller.identity`, the update is that caller's alone."""

    def lists_announced(self, mount: "Mount", kinds: Iterable[Kind]) -> None:
        """The server itself said that these had changed, and they have been read again."""


class Mount(ABC):
    """A kind of mount implements `_serve`, `_request` and `_own_request`."""

    stands_in = False
    """Whether its listing only stands in for those that callers have of their own."""

    def __init__(self, name: str, config: MountConfig, observer: Observer) -> None:
        self.name = name
        self.config = config
        self.state: MountState = "starting" if config.enabled else "disabled"
        self.error: str | None = None
        self.last_error: Failure | None = None
        """It stays once the mount has recovered."""
        self.listing = Listing()
        self.middleware: Sequence[Middleware] = ()
        self.router: APIRouter | None = None
        self.calls = 0
        """How many calls are on their way to this mount or in it."""
        self.slots = FairSemaphore(config.max_concurrency)
        self.withheld: set[str] = set()
        """The tools, by their own names, that its pin keeps from agents."""
        self.must_connect = False
        """Whether its start has to reach the server, even if its lists are remembered."""
        self.lister = self
        """The mount whose lists agents are shown: another, if this is one agent's instance."""
        self.secrets = observer.secrets
        """What is masked in all that it brings: the config's, and in a person's instance their tokens."""
        self._observer = observer
        self._for_whom = ""
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._stopping = asyncio.Event()
        self._reading = asyncio.Lock()
        self._stale: set[Kind] = set()
        self._announced: set[Kind] = set()
        self._relisting: asyncio.Task[None] | None = None
        self._next_relist = 0.0
        self._masked_listings = MaskedListings()

    @property
    def start_timeout(self) -> float:
        return max(self.config.timeout, _SHORTEST_START_TIMEOUT)

    @property
    def busy(self) -> bool:
        return self.calls > 0

    @property
    def idle(self) -> bool:
        """Whether it is ready with its server stopped, which a call would start."""
        return False

    @property
    def has_ended(self) -> bool:
        return self._task is not None and self._task.done()

    @property
    def tells_every_process(self) -> bool:
        """Whether the gateway's other processes hear of a change from the server itself."""
        return False

    def stderr(self) -> list[str]:
        """The last lines that the server printed."""
        return []

    async def watch(self, uris_by_agent: Mapping[str, frozenset[str]]) -> None:  # noqa: B027
        """Have the server report updates of these URIs. A plugin reports all of its own accord."""

    def keeping(self, identity: str) -> AbstractContextManager[None] | None:
        """Within it, the server that this caller reaches is not stopped as idle. None if it never is."""
        return None

    def masked(self, listing: Listing) -> Listing:
        """Its listing, or what its pin leaves of it, without the config's secrets."""
        return self._masked_listings.of(listing, self._observer.secrets)

    def become_instance_of(self, mount: "Mount", lister: "Mount") -> None:
        """Serve one agent for `mount`, under its concurrency limit and its pin."""
        self.slots, self.withheld, self.lister = mount.slots, mount.withheld, lister
        self._for_whom = " for one caller"

    def start(self) -> None:
        if self.config.enabled and self._task is None:
            self._task = background(self._run(), name=f"mount {self.name}")

    async def settled(self) -> None:
        """Return once the mount is ready or has failed."""
        if self.config.enabled:
            await self._settled.wait()

    async def stop(self, grace: float) -> None:
        self._stopping.set()
        if self._relisting:
            self._relisting.cancel()
        if self._task is None:
            return
        if not self._settled.is_set():
            self._task.cancel()
        try:
            await asyncio.wait([self._task], timeout=grace)
        finally:
            self._task.cancel()
            self._settled.set()
        await asyncio.wait([self._task], timeout=0.2)

    async def request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        """Send a request under the mount's own names, and mask the config's secrets in all that it brings.

        `agent` is the caller's identity.
        """
        before = self._relisting
        secrets = peer.secrets = self.secrets
        shown = await masked_answer(self._request(method, params, peer, agent), secrets)
        if self._relisting is not before and self._relisting:
            # A caller whose call added a tool expects to find it in its next listing.
            await asyncio.wait([self._relisting], timeout=_RELIST_WAIT)
        return shown

    @abstractmethod
    async def _serve(self) -> None:
        """Start the server, report it ready and hold it until `_stopping` is set."""

    @abstractmethod
    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result: ...

    @abstractmethod
    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        """A request that the gateway makes for itself."""

    def _check_pin(self, method: str, params: Params) -> None:
        """For after a call has waited, as the server may have come back with another tool by that name."""
        if method == "tools/call" and params["name"] in self.withheld:
            raise Refused("The tool is no longer available, so this call has not run.", DENIED)

    def _check_new_listing(self, method: str, params: Params, before: Listing) -> None:
        """For a call that has waited while `before`, by which policy let it through, was replaced."""
        self._check_pin(method, params)
        if method == "tools/call" and (allowed := before.tools.get(params["name"])):
            self.check_unchanged(params["name"], allowed, exact=self.config.start == "on-demand")

    def check_unchanged(self, name: str, allowed: Definition, *, exact: bool = False) -> None:
        """`allowed` is the tool as it was when pins and policy let a call through."""
        tool = self.listing.tools.get(name)
        judged = {*allowed, *(tool or ())} if exact or self.config.pin else ("annotations", "_meta")
        if tool is None or any(tool.get(field) != allowed.get(field) for field in judged):
            raise CallFailed(
                f"The mount {self.name!r} has changed this tool, so the call has not run. List tools again."
            )

    async def _run(self) -> None:
        try:
            await self._serve()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # Only a stop cancels this task. Any other cancellation leaked from the server's own code.
            if self._stopping.is_set() and isinstance(error, asyncio.CancelledError):
                raise
            logger.debug("Mount %s raised.", self.name, exc_info=True)
            self.listing, self.middleware, self.router = Listing(), (), None
            self._report("failed", reason(error))

    def _report(self, state: MountState, error: str | None = None) -> None:
        if state == "failed" and error != self.error:
            logger.error("Mount %s failed%s: %s", self.name, self._for_whom, error)
        elif state == "ready" and (self.state == "failed" or self.config.plugin is None):
            logger.info("Mount %s is ready%s.", self.name, self._for_whom)
        self._publish(state, error)

    def _publish(self, state: MountState, error: str | None) -> None:
        if error and error != self.error:
            self.last_error = Failure(datetime.now(UTC), error)
        self.state, self.error = state, error
        self._observer.mount_changed(self)
        self._settled.set()

    async def _read_lists(self, kinds: Iterable[Kind], *, announced: bool = True) -> None:
        async with self._reading:  # Or a slow reading could overwrite a later one.
            lists = {kind: await read_list(self.name, kind, self._own_request) for kind in kinds}
            checked = await asyncio.to_thread(
                check_lists, lists, self._observer.repair_schema, self.listing.extensions
            )
        self.listing = updated_listing(self.name, self.listing, checked, keep_equal=not announced)

    async def _read_again(self, kinds: Iterable[Kind], *, announced: bool) -> bool:
        try:
            async with asyncio.timeout(self.start_timeout):
                await self._read_lists(kinds, announced=announced)
        except Exception as error:
            logger.warning(
                "Mount %s keeps its old lists: %s", self.name, self.secrets.mask_known(reason(error))
            )
            return False
        return True

    async def refresh(self, kinds: Iterable[Kind]) -> bool:
        """Read lists that may have changed unannounced, and say whether they had."""
        before = self.listing
        await self._read_again(kinds, announced=False)
        if changed := self.listing is not before:
            self._observer.mount_changed(self)
        return changed

    def _on_change(self, event: ServerEvent) -> None:
        if isinstance(event, ResourceUpdated):
            self._observer.resource_updated(self, self.secrets.mask_outgoing_now(event.uri))
        else:
            self._announced.update(CHANGED_LISTS[event])
            self.relist(CHANGED_LISTS[event])

    def relist(self, kinds: Iterable[Kind]) -> None:
        if not self._stopping.is_set():
            self._stale.update(kinds)
            if self._relisting is None or self._relisting.done():
                # In an empty context, so that the lists are not read as the agent who changed them.
                self._relisting = background(self._relist())

    async def _relist(self) -> None:
        await self._settled.wait()
        while self._stale:
            await asyncio.sleep(self._next_relist - time.monotonic())
            kinds, self._stale, announced, self._announced = self._stale, set(), self._announced, set()
            cpu_before = time.thread_time()
            if await self._read_again(kinds, announced=True):
                self._observer.mount_changed(self)
            self._observer.lists_announced(self, announced)
            # A server may announce changes without end, so costly lists are read less often.
            pause = min(10 * (time.thread_time() - cpu_before), _RELIST_WAIT / 2)
            self._next_relist = time.monotonic() + max(pause, _RELIST_PAUSE)


NewMount = Callable[[str, MountConfig, Observer], Mount]
"""Makes the mounts of one kind."""


def start_failed(mount: Mount) -> CallFailed:
    """The mount's error quotes what its server printed, so only admins are told that."""
    return CallFailed(
        f"The server of the mount {mount.name!r} could not be started, so the call has not run. "
        "Try again, or ask an admin, who finds why in the log and the console.",
        reason=mount.error,
    )


async def masked_answer(answer: Awaitable[Result], secrets: Secrets) -> Result:
    """Its result or its error, without the config's secrets."""
    try:
        result = await answer
    except Exception as error:
        if masked := await _masked_error(error, secrets):
            raise masked from None
        raise
    shown = await secrets.mask_outgoing(result)
    if shown is not result and "requestState" in result:
        shown["requestState"] = result["requestState"]  # It leaves encrypted, and must come back whole.
    return shown


async def _masked_error(error: Exception, secrets: Secrets) -> MCPError | None:
    """What to raise instead, if the error holds a secret."""
    if isinstance(error, RegletaError):
        return None  # The pipeline masks the gateway's own messages.
    if isinstance(error, MCPError):
        told: dict[str, Any] = {"code": error.code, "message": error.message, "data": error.data}
    else:
        told = {"code": INTERNAL_ERROR, "message": str(error)}
    shown = await secrets.mask_outgoing(told)
    return None if shown is told else MCPError(**shown)


class FairSemaphore:
    """A mount's concurrency slots. A freed one goes to the waiting agent that holds the fewest."""

    def __init__(self, count: int) -> None:
        self.holders_await: Counter[FairSemaphore] = Counter()
        """The semaphores at which the inner calls of its holders wait."""
        self.free = count
        self._held: Counter[str] = Counter()
        # Both dictionaries keep their order: agents by their last turn, and each one's calls by arrival.
        self._waiting: dict[str, dict[asyncio.Future[None], None]] = {}

    async def acquire(self, agent: str) -> None:
        if self.free:
            self.free -= 1
            self._held[agent] += 1
            return
        queue = self._waiting.setdefault(agent, {})
        if len(queue) >= MOST_WAITING:
            raise Refused(
                f"{MOST_WAITING:,} of your calls already wait for this mount. Retry later.", LIMITED
            )
        turn = asyncio.get_running_loop().create_future()
        queue[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._leave(agent, turn)
            else:
                self.release(agent)
            raise

    def release(self, agent: str) -> None:
        self._held[agent] -= 1
        if not self._held[agent]:
            del self._held[agent]
        while self._waiting:
            chosen = min(self._waiting, key=self._held.__getitem__)
            self._waiting[chosen] = self._waiting.pop(chosen)
            turn = next(iter(self._waiting[chosen]))
            self._leave(chosen, turn)
            if not turn.cancelled():
                self._held[chosen] += 1
                turn.set_result(None)
                return
        self.free += 1

    def _leave(self, agent: str, turn: asyncio.Future[None]) -> None:
        queue = self._waiting.get(agent, {})
        queue.pop(turn, None)
        if not queue:
            self._waiting.pop(agent, None)
