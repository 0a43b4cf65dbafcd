"""A mount that starts its server for a call, stops it when idle, and is ready all the while."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from regleta.calls import Result, outer_call
from regleta.catalogue import Catalogue, Section
from regleta.errors import CallFailed
from regleta.extensions import Extension, Jobs
from regleta.features.on_demand.listings import TOPIC, StoredListings
from regleta.mounts.base import STOP_GRACE, Mount, Observer, start_failed
from regleta.mounts.listing import Kind, Listing
from regleta.pipeline.steps import delivery_of
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig

MOST_STARTING = 4
"""Of the servers that start with no call waiting, in all workers together."""
FIRST_RETRY = 1.0
LONGEST_RETRY = 60.0

_LONGEST_TURN = 10
_MOST_QUESTIONS = 4096

logger = logging.getLogger(__name__)


class OnDemand(Extension):
    """What the on-demand mounts of one process share."""

    def __init__(self, listings: StoredListings, workers: int) -> None:
        self.listings = listings
        self.turns = asyncio.Semaphore(max(MOST_STARTING // workers, 1))
        self.made_from: WeakKeyDictionary[Section, Listing] = WeakKeyDictionary()
        """The server's own listing behind each section by which a call may have been allowed."""
        self._mounts: dict[str, OnDemandMount] = {}

    def jobs(self) -> Jobs:
        return Jobs(follow={TOPIC: self._follow}, write=[self.listings.save, self.listings.prune])

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        self.listings.keep({name for name, it in new.sections.items() if it.mount.config.start != "always"})
        self._mounts = {}
        for name, section in new.sections.items():
            if isinstance(mount := section.mount, OnDemandMount):
                self._mounts[name], self.made_from[section] = mount, mount.listing

    async def _follow(self) -> None:
        mounts = self._mounts
        for name in await self.listings.changed(list(mounts)):
            if mounts[name].idle:
                await mounts[name].recall()


class OnDemandMount(Mount):
    """Each run of the server is a mount of its own, made by `build`, and this is its `Observer`."""

    def __init__(
        self,
        name: str,
        config: MountConfig,
        observer: Observer,
        build: Callable[[Observer], Mount],
        shared: OnDemand,
    ) -> None:
        super().__init__(name, config, observer)
        self.repair_schema = observer.repair_schema
        self._build = build
        self._shared = shared
        self._latest: Mount | None = None
        self._awake: Mount | None = None
        """The latest, from when it has listed until it is told to stop."""
        self._wanted = False
        self._pause: anyio.CancelScope | None = None
        self._attempt_over = asyncio.Event()
        self._last_used = -math.inf
        self._users = 0
        self._watched = False
        self._questions: dict[tuple[str, int], ExitStack] = {}

    @property
    def idle(self) -> bool:
        return self.state == "ready" and self._awake is None

    @property
    def busy(self) -> bool:
        return super().busy or bool(self._awake and self._awake.busy)

    @property
    def tells_every_process(self) -> bool:
        return bool(self._awake and self._awake.tells_every_process)

    def stderr(self) -> list[str]:
        return self._latest.stderr() if self._latest else []

    # What needs the server.

    async def request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        return await self._request(method, params, peer, agent)  # The server's own mount masks it.

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        with self._in_use():
            server = self._awake or await self._wake()
            if method == "tools/call":
                self._check_tool(params["name"])
            if "requestState" in params:
                self._end_question(_question(agent, params))
            result = await server.request(method, params, peer, agent)
            if "requestState" in result:
                self._keep_for_answer(agent, _question(agent, result))
            return result

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        with self._in_use():
            return await (self._awake or await self._wake())._own_request(method, params)

    async def watch(self, uris_by_agent: Mapping[str, frozenset[str]]) -> None:
        self._watched = any(uris_by_agent.values())
        # This is asked again at each change of state, so a server that failed is left to its retries.
        if self._watched and self.idle:
            with suppress(CallFailed):
                await self._wake()
        if self._awake:
            await self._awake.watch(uris_by_agent)

    @contextmanager
    def keeping(self, identity: str) -> Iterator[None]:
        with self._in_use(), (self._awake and self._awake.keeping(identity)) or nullcontext():
            yield

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._last_used = time.monotonic()

    async def _wake(self) -> Mount:
        self._wanted = True
        if self._pause:
            self._pause.cancel()
        if not self._stopping.is_set():
            await self._attempt_over.wait()
        if self._awake is None:
            raise start_failed(self)
        return self._awake

    def _check_tool(self, name: str) -> None:
        """Pins and policy went by the listing of when the call came, which another may have replaced."""
        delivering = outer_call.get()
        assert delivering, "A tool is called only by the pipeline."
        allowed = self._shared.made_from[delivery_of(delivering.call).matches[0].section]
        if allowed is not self.listing:
            self.check_unchanged(name, allowed.tools[name], exact=True)

    def _keep_for_answer(self, agent: str, question: tuple[str, int]) -> None:
        """The call has returned, but its state may mean nothing to the server's next process."""
        self._end_question(question)
        if len(self._questions) >= _MOST_QUESTIONS:
            self._end_question(next(iter(self._questions)))
        kept = self._questions[question] = ExitStack()
        kept.enter_context(self.keeping(agent))
        expiry = asyncio.get_running_loop().call_later(self.config.timeout, self._end_question, question)
        kept.callback(expiry.cancel)

    def _end_question(self, question: tuple[str, int]) -> None:
        if kept := self._questions.pop(question, None):
            kept.close()

    # The life cycle.

    async def _serve(self) -> None:
        # A restart hands over the old mount's listing, and is how an admin asks for a new one.
        self.must_connect |= self.listing != Listing()
        delay = math.inf if await self._starts_idle() else 0
        while True:
            with ExitStack() as turn:
                if not self._wanted:
                    await self._wait_for_turn(delay, turn)
                # Another process may have learned the lists while this one waited.
                if self._wanted or not await self._starts_idle():
                    await self._run_server()
            # No call may come to try again: its tools may be unknown, or the gateway not ready without it.
            retry = FIRST_RETRY if delay in (0, math.inf) else min(2 * delay, LONGEST_RETRY)
            delay = retry if self.state == "failed" else math.inf

    async def _starts_idle(self) -> bool:
        return self.state == "starting" and not self.must_connect and await self.recall()

    async def recall(self) -> bool:
        """List what the store has, if it has anything and the server has not answered meanwhile."""
        before = self.listing
        listing = await self._shared.listings.get(self.name, self.config)
        if listing is None or self._awake or self.listing is not before or self.state == "failed":
            return False
        self.listing = _keeping_equal_lists(before, listing)
        if self.listing is not before or self.state != "ready":
            self._publish("ready", None)
        return True

    async def _wait_for_turn(self, delay: float, turn: ExitStack) -> None:
        """A call ends the wait. A turn ends by itself, so that servers which hang hold up no others."""
        with anyio.CancelScope() as self._pause:
            await anyio.sleep(delay)
            await self._shared.turns.acquire()
            turn.callback(self._shared.turns.release)
            turn.callback(asyncio.get_running_loop().call_later(_LONGEST_TURN, turn.close).cancel)

    async def _run_server(self) -> None:
        server = self._latest = self._build(self)
        server.slots, server.withheld = self.slots, self.withheld
        server.listing, server.error = self.listing, self.error  # What has been logged is not logged again.
        server.start()
        await server.settled()
        self._end_attempt()
        if self._awake:
            await self._until_idle()
            self._awake = None
            logger.info("Mount %s is idle, so its server is stopped.", self.name)
        # A call that comes now waits for the next process, which then finds this one's locks free.
        await server.stop(STOP_GRACE)

    def _end_attempt(self) -> None:
        self._wanted = False
        self._attempt_over.set()
        self._attempt_over = asyncio.Event()

    async def _until_idle(self) -> None:
        """At once, if the server was started only for its lists."""
        while True:
            if self._users or self._watched or self.busy:
                self._last_used = time.monotonic()
            elif time.monotonic() - self._last_used >= self.config.idle_timeout:
                return
            await asyncio.sleep(min(max(self.config.idle_timeout / 4, 0.01), 10))

    async def stop(self, grace: float) -> None:
        self._stopping.set()
        self._awake = None
        self._end_attempt()
        if self._task:
            self._task.cancel()
        await asyncio.gather(super().stop(grace), *([self._latest.stop(grace)] if self._latest else []))

    # The server's `Observer`.

    def mount_changed(self, mount: Mount) -> None:
        is_starting = not mount._settled.is_set()  # Its first report comes just before that.
        if self._stopping.is_set() or not (is_starting or mount is self._awake):
            return
        if mount.state == "ready":
            self._awake = mount
            listing = _keeping_equal_lists(self.listing, mount.listing)
            if listing is not self.listing or self.state != "ready":
                self._shared.listings.put(self.name, self.config, listing)
            elif not self._watched:  # A `watch` may have given up waiting, and publishing repeats it.
                return  # A new catalogue would cost every caller its view and its cached lists.
            self.listing = listing
        self._publish(mount.state, mount.error)

    def resource_updated(self, mount: Mount, uri: str, agent: str | None = None) -> None:
        self._observer.resource_updated(self, uri, agent)

    def lists_announced(self, mount: Mount, kinds: Iterable[Kind]) -> None:
        self._observer.lists_announced(self, kinds)

    def relist(self, kinds: Iterable[Kind]) -> None:
        if self._awake:
            self._awake.relist(kinds)


def _question(agent: str, message: Params) -> tuple[str, int]:
    return agent, hash(str(message["requestState"]))


def _keeping_equal_lists(old: Listing, new: Listing) -> Listing:
    """Clients are told of each list that is another object, and a server's start is no news."""
    if new == old:
        return old
    if new.originals != old.originals:
        return new
    return replace(new, lists={it: (old if old.lists[it] == new.lists[it] else new).lists[it] for it in Kind})
