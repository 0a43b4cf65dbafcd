"""Joins a gateway to its other processes, through Redis."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from mcp import MCPError, types

from regleta.calls import Result
from regleta.catalogue import Section
from regleta.errors import CallFailed, reason
from regleta.extensions import Check, Event, Extension
from regleta.features.cluster.pubsub import PubSub, RedisUnavailable, TooLarge
from regleta.features.cluster.rates import SharedRates
from regleta.features.cluster.rpc import Gone, Lost, Rpc, Tell
from regleta.mounts.base import Mount
from regleta.mounts.listing import Kind
from regleta.runtime.notifications import Notifications, ResourceSubscriptions, Wanted
from regleta.runtime.registry import Registry
from regleta.sdk import Params, Peer, StatelessRequest
from regleta.tasks import PeriodicTask, background
from regleta.transports.exchange import Cancellations
from regleta.upstream.pending_calls import PendingCalls, ended
from regleta.upstream.transport import TransportError

_REPEAT = 20
_FORGET = 3 * _REPEAT

# Every process may report the same change, as when each watches one folder. Those reports are merged.
_GATHERING = 0.1
_RETRY = 0.5
_MOST_CHANGES = 10_000

_LAST_WORDS = 0.5
_MOST_CANCELLATIONS = 1000


class Answers:
    """Carries a caller's answer to the process in which its call is pending."""

    def __init__(self, pubsub: PubSub, pending_calls: PendingCalls) -> None:
        self.rpc = Rpc(pubsub, self._go_on)
        self._pending_calls = pending_calls
        pending_calls.share(pubsub.process, self._carry)

    async def _carry(self, owner: str, peer: Peer, params: Params) -> Result:
        capabilities = peer.capabilities or types.ClientCapabilities()
        request = {
            "params": {name: params.get(name) for name in ("requestState", "inputResponses")},
            "version": peer.version,
            "capabilities": capabilities.model_dump(mode="json", by_alias=True, exclude_none=True),
            "log_level": peer.log_level,
            "progress_token": peer.progress_token,
        }
        try:
            reply = await self.rpc.ask(owner, request, lambda event: peer.notify(*event))
        except Gone:
            raise ended() from None
        except Lost as error:
            raise TransportError(str(error)) from None
        except TooLarge as error:
            raise CallFailed(f"The answer is too large. {error}") from None
        except RedisUnavailable:
            raise CallFailed(
                "The call waits in another gateway process, which cannot be reached while Redis is "
                "unavailable. Send the answer again shortly."
            ) from None
        if "error" in reply:
            raise MCPError(**reply["error"])
        if "broken" in reply:
            raise TransportError(reply["broken"])
        result: Result = reply["result"]
        return result

    async def _go_on(self, request: Any, tell: Tell) -> dict[str, Any]:
        peer = Peer(
            request["version"],
            None,
            types.ClientCapabilities.model_validate(request["capabilities"]),
            request["log_level"],
            StatelessRequest({}, 0, request["progress_token"]),
            lambda method, params: tell([method, params]),
        )
        try:
            upstream_call = self._pending_calls.take(request["params"]["requestState"])
            # The asker's own timeout comes first, unless the asker is stuck.
            async with asyncio.timeout(upstream_call.timeout + 1):
                return {"result": await upstream_call.resume(peer, request["params"], self._pending_calls)}
        except MCPError as error:
            return {"error": {"code": error.code, "message": error.message, "data": error.data}}
        except TransportError as error:
            return {"broken": str(error)}
        except Exception as error:
            return {"broken": reason(error)}


class TaskRequests:
    """Carries a request about a task to the process whose own server has it."""

    def __init__(self, pubsub: PubSub) -> None:
        self.process = pubsub.process
        self.rpc = Rpc(pubsub, self._reply, "task-")
        self._answer: Callable[[Any], Awaitable[Result]] | None = None

    def serve(self, answer: Callable[[Any], Awaitable[Result]]) -> None:
        self._answer = answer

    async def ask(self, process: str, request: object) -> Result | None:
        try:
            reply = await self.rpc.ask(process, request, lambda _: asyncio.sleep(0))
        except Gone:
            return None
        except (Lost, TooLarge, RedisUnavailable) as error:
            why = "Redis is unavailable. Ask again shortly." if isinstance(error, RedisUnavailable) else error
            raise CallFailed(f"The task is in another gateway process, which did not answer. {why}") from None
        if "error" in reply:
            raise MCPError(**reply["error"])
        if "failure" in reply:
            raise CallFailed(reply["failure"])
        result: Result = reply["result"]
        return result

    async def _reply(self, request: Any, _: Tell) -> dict[str, Any]:
        assert self._answer, "A task's id names this process, so it serves tasks."
        try:
            return {"result": await self._answer(request)}
        except MCPError as error:
            return {"error": error.error.model_dump()}
        except Exception as error:
            return {"failure": str(error) if isinstance(error, CallFailed) else "Internal server error"}


class SharedSubscriptions:
    """Has each process's servers report the resources that any process's clients have subscribed to."""

    def __init__(self, pubsub: PubSub, registry: Registry, subscriptions: ResourceSubscriptions) -> None:
        self._pubsub = pubsub
        self._registry = registry
        self._subscriptions = subscriptions
        self._own: Wanted = {}
        self._due = 0.0
        self._new_here = False
        self._heard_at: dict[str, float] = {}
        self._task = PeriodicTask("share subscriptions", [self._forget_the_silent, self._announce_when_due])
        subscriptions.share_through(self._share)
        pubsub.on("watching", self._on_watching)
        pubsub.on_connect(self._on_connected)

    def start(self) -> None:
        self._task.start()

    def stop(self) -> None:
        self._task.abandon()

    async def _share(self, wanted: Wanted) -> None:
        mounts = self._registry.mounts.values()
        asked = {m.name for m in mounts if m.config.plugin is None and not m.tells_every_process}
        if (own := {name: wanted[name] for name in wanted.keys() & asked}) != self._own:
            self._own, self._due = own, 0
            await self._task.now()

    async def _announce_when_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, new_here, self._new_here = time.monotonic() + _REPEAT, self._new_here, False
        own = [[name, agent, list(uris)] for name, by in self._own.items() for agent, uris in by.items()]
        with suppress(RedisUnavailable):  # It is announced again on reconnecting.
            await self._pubsub.send("watching", [new_here, own])

    def _on_connected(self, _: bool) -> None:
        self._due, self._new_here = 0, True

    def _on_watching(self, process: str, message: Any) -> None:
        is_new, rows = message
        if is_new:
            self._due = 0
        wanted: Wanted = {}
        for name, agent, uris in rows:
            wanted.setdefault(name, {})[agent] = frozenset(uris)
        self._heard_at[process] = time.monotonic()
        self._subscriptions.hold_for(process, wanted)

    async def _forget_the_silent(self) -> None:
        for process in [it for it, at in self._heard_at.items() if time.monotonic() - at > _FORGET]:
            del self._heard_at[process]
            self._subscriptions.hold_for(process, {})


class Change(NamedTuple):
    mount: str
    list_of: str | None = None
    uri: str | None = None
    agent: str | None = None


_ANYTHING = Change("")


class NotificationRelay:
    """Passes on the changes that a server has reported to this process alone."""

    def __init__(
        self,
        pubsub: PubSub,
        registry: Registry,
        notifications: Notifications,
        subscriptions: ResourceSubscriptions,
    ) -> None:
        self._pubsub = pubsub
        self._registry = registry
        self._notifications = notifications
        self._subscriptions = subscriptions
        self._unsent: set[Change] = set()
        self._heard: set[Change] = set()
        self._sending: asyncio.Task[None] | None = None
        self._acting: asyncio.TimerHandle | None = None
        pubsub.on("changes", self._on_changes)
        pubsub.on_connect(self._on_connected)

    def resource_updated(self, mount: Mount, uri: str, agent: str | None) -> None:
        change = Change(mount.name, None, uri, agent)
        self._heard.discard(change)  # The listeners here have just been told.
        self._pass_on(mount, [change])

    def lists_announced(self, mount: Mount, kinds: Iterable[Kind]) -> None:
        self._pass_on(mount, [Change(mount.name, kind.name) for kind in kinds])

    async def finish(self, seconds: float) -> None:
        if self._sending:
            await asyncio.wait([self._sending], timeout=seconds)
            self._sending.cancel()

    def _pass_on(self, mount: Mount, changes: Iterable[Change]) -> None:
        if not mount.tells_every_process:
            _gather(self._unsent, changes)
        if self._unsent and (self._sending is None or self._sending.done()):
            self._sending = background(self._send())

    async def _send(self) -> None:
        while changes := self._unsent:
            self._unsent = set()
            try:
                await self._pubsub.send("changes", list(changes))
            except TooLarge:
                self._unsent.add(_ANYTHING)
            except RedisUnavailable:
                # The others may still have Redis, and would not know that they have missed something.
                _gather(self._unsent, changes)
                await asyncio.sleep(_RETRY)

    def _on_connected(self, missed: bool) -> None:
        if missed:
            self._on_changes("", [_ANYTHING])

    def _on_changes(self, _: str, changes: Any) -> None:
        _gather(self._heard, (Change(*change) for change in changes))
        self._acting = self._acting or asyncio.get_running_loop().call_later(_GATHERING, self._act)

    def _act(self) -> None:
        changes = self._heard
        self._heard, self._acting = set(), None
        for name, list_of, uri, agent in self._everything() if _ANYTHING in changes else changes:
            if section := self._registry.catalogue.sections.get(name):
                if uri is not None:
                    self._notifications.resource_updated(section, uri, agent)
                elif list_of and section.mount.state == "ready":
                    # Listeners are told once the list is read, as for a change that was announced here.
                    section.mount.relist([Kind[list_of]])

    def _everything(self) -> list[Change]:
        changes = [Change(name, kind.name) for name in self._registry.mounts for kind in Kind]
        for name, by_agent in self._subscriptions.wanted().items():
            changes += (Change(name, None, uri, agent) for agent, uris in by_agent.items() for uri in uris)
        return changes


def _gather(changes: set[Change], more: Iterable[Change]) -> None:
    changes.update(more)
    if len(changes) > _MOST_CHANGES:
        changes.clear()
        changes.add(_ANYTHING)


class Replicas(Extension):
    def __init__(
        self,
        url: str,
        registry: Registry,
        notifications: Notifications,
        subscriptions: ResourceSubscriptions,
        pending_calls: PendingCalls,
        cancellations: Cancellations,
        *,
        on_revocation: Callable[[dict[str, str]], None],
        on_reload: Callable[[], None],
        serving: bool,
    ) -> None:
        self._pubsub = pubsub = PubSub(url, registry.secrets)
        self.rates = SharedRates(pubsub)
        self._relay = NotificationRelay(pubsub, registry, notifications, subscriptions)
        # A command would start servers for agents that it does not serve.
        self._subscriptions = SharedSubscriptions(pubsub, registry, subscriptions) if serving else None
        self._answers = Answers(pubsub, pending_calls)
        self.tasks = TaskRequests(pubsub)
        self._forwarding: set[asyncio.Task[bool]] = set()
        pubsub.on("revoked", lambda _, revoked: on_revocation(revoked))
        pubsub.on("reload", lambda *_: on_reload())
        pubsub.on("cancelled", lambda _, request: cancellations.cancel_here(request))
        cancellations.forward_through(self._forward_cancellation)

    def start(self) -> None:
        self._pubsub.start()
        if self._subscriptions:
            self._subscriptions.start()

    def health(self) -> Iterable[Check]:
        yield Check("redis", self._pubsub.problem)

    def resource_updated(self, section: Section, own_uri: str, agent: str | None) -> None:
        self._relay.resource_updated(section.mount, own_uri, agent)

    def lists_announced(self, mount: Mount, kinds: Collection[Kind]) -> None:
        self._relay.lists_announced(mount, kinds)

    async def announce(self, event: Event, detail: Any = None) -> bool:
        return event == "revocation" and await self._broadcast("revoked", detail)

    async def tell_of_reload(self) -> bool:
        return await self._broadcast("reload", None)

    async def drain(self, seconds: float) -> None:
        """Calls go on here for callers at other processes, of which the HTTP server knows nothing."""
        await self._answers.rpc.wait(seconds)

    async def stop(self, by: float) -> None:
        if self._subscriptions:
            self._subscriptions.stop()
        await asyncio.gather(
            self._relay.finish(_LAST_WORDS),
            self._answers.rpc.finish(_LAST_WORDS),
            self.tasks.rpc.finish(_LAST_WORDS),
        )
        await self._pubsub.stop()

    async def _broadcast(self, topic: str, body: object) -> bool:
        try:
            return await self._pubsub.send(topic, body)
        except RedisUnavailable:
            return False

    def _forward_cancellation(self, request: str) -> None:
        if len(self._forwarding) < _MOST_CANCELLATIONS:
            task = background(self._broadcast("cancelled", request))
            self._forwarding.add(task)
            task.add_done_callback(self._forwarding.discard)
