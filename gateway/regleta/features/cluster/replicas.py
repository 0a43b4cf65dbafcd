"""Joins a gateway to its other processes, through Redis."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp import MCPError, types

from regleta.calls import Result
from regleta.errors import CallFailed, reason
from regleta.features.cluster.pubsub import Away, Hub, TooLarge
from regleta.features.cluster.rates import SharedRates
from regleta.features.cluster.rpc import Errands, Gone, Lost, Tell
from regleta.mounts.base import Mount
from regleta.mounts.listing import Kind
from regleta.runtime.notifications import Wanted
from regleta.sdk import Params, Peer, StatelessRequest
from regleta.tasks import PeriodicTask, background
from regleta.upstream.pending_calls import PendingCalls, ended
from regleta.upstream.transport import LinkError

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway

_REPEAT = 20
_FORGET = 3 * _REPEAT

# Every process may report the same change, as when each watches one folder. Those reports are merged.
_GATHERING = 0.1
_RETRY = 0.5
_MOST_CHANGES = 10_000

_LAST_WORDS = 0.5
_MOST_CANCELLATIONS = 1000


class Answers:
    def __init__(self, hub: Hub, parking: PendingCalls) -> None:
        self.errands = Errands(hub, self._go_on)
        self._parking = parking
        parking.share(hub.process, self._carry)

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
            reply = await self.errands.ask(owner, request, lambda news: peer.notify(*news))
        except Gone:
            raise ended() from None
        except Lost as error:
            raise LinkError(str(error)) from None
        except TooLarge as error:
            raise CallFailed(f"The answer is too large. {error}") from None
        except Away:
            raise CallFailed(
                "The call waits in another gateway process, which cannot be reached while Redis is away. "
                "Send the answer again shortly."
            ) from None
        if "error" in reply:
            raise MCPError(**reply["error"])
        if "broken" in reply:
            raise LinkError(reply["broken"])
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
            conversation = self._parking.take(request["params"]["requestState"])
            # The asker's own timeout comes first, unless the asker is stuck.
            async with asyncio.timeout(conversation.patience + 1):
                return {"result": await conversation.follow(peer, request["params"], self._parking)}
        except MCPError as error:
            return {"error": {"code": error.code, "message": error.message, "data": error.data}}
        except LinkError as error:
            return {"broken": str(error)}
        except Exception as error:
            return {"broken": reason(error)}


class Interests:
    def __init__(self, hub: Hub, gateway: Gateway) -> None:
        self._hub = hub
        self._gateway = gateway
        self._own: Wanted = {}
        self._due = 0.0
        self._new_here = False
        self._heard_at: dict[str, float] = {}
        self._routine = PeriodicTask(
            "share subscriptions", [self._forget_the_silent, self._announce_when_due]
        )
        # A command would start servers for agents that it does not serve.
        if gateway.serving:
            gateway.watches.share = self._share
            hub.handlers["watching"] = self._on_watching
            hub.on_connected.append(self._on_connected)

    def start(self) -> None:
        if self._gateway.serving:
            self._routine.start()

    def stop(self) -> None:
        self._routine.abandon()

    async def _share(self, wanted: Wanted) -> None:
        mounts = self._gateway.mounts.values()
        asked = {m.name for m in mounts if m.config.plugin is None and not m.tells_every_process}
        if (own := {name: wanted[name] for name in wanted.keys() & asked}) != self._own:
            self._own, self._due = own, 0
            await self._routine.now()

    async def _announce_when_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, new_here, self._new_here = time.monotonic() + _REPEAT, self._new_here, False
        own = [[name, agent, list(uris)] for name, by in self._own.items() for agent, uris in by.items()]
        with suppress(Away):  # It is announced again on reconnecting.
            await self._hub.send("watching", [new_here, own])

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
        self._gateway.watches.hold_for(process, wanted)

    async def _forget_the_silent(self) -> None:
        for process in [it for it, at in self._heard_at.items() if time.monotonic() - at > _FORGET]:
            del self._heard_at[process]
            self._gateway.watches.hold_for(process, {})


class Change(NamedTuple):
    mount: str
    list_of: str | None = None
    uri: str | None = None
    agent: str | None = None


_ANYTHING = Change("")


class Relay:
    def __init__(self, hub: Hub, gateway: Gateway) -> None:
        self._hub = hub
        self._gateway = gateway
        self._unsent: set[Change] = set()
        self._heard: set[Change] = set()
        self._sending: asyncio.Task[None] | None = None
        self._acting: asyncio.TimerHandle | None = None
        hub.handlers["changes"] = self._on_changes
        hub.on_connected.append(self._on_connected)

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
                await self._hub.send("changes", list(changes))
            except TooLarge:
                self._unsent.add(_ANYTHING)
            except Away:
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
        gateway, changes = self._gateway, self._heard
        self._heard, self._acting = set(), None
        for name, list_of, uri, agent in self._everything() if _ANYTHING in changes else changes:
            if section := gateway.catalogue.sections.get(name):
                if uri is not None:
                    gateway.changes.resource_updated(section, uri, agent)
                elif list_of and section.mount.state == "ready":
                    # Listeners are told once the list is read, as for a change that was announced here.
                    section.mount.relist([Kind[list_of]])

    def _everything(self) -> list[Change]:
        changes = [Change(name, kind.name) for name in self._gateway.mounts for kind in Kind]
        for name, by_agent in self._gateway.watches.wanted().items():
            changes += (Change(name, None, uri, agent) for agent, uris in by_agent.items() for uri in uris)
        return changes


def _gather(changes: set[Change], more: Iterable[Change]) -> None:
    changes.update(more)
    if len(changes) > _MOST_CHANGES:
        changes.clear()
        changes.add(_ANYTHING)


class Replicas:
    def __init__(self, gateway: Gateway, url: str) -> None:
        self._hub = hub = Hub(url, gateway.secrets)
        self.relay = Relay(hub, gateway)
        self._interests = Interests(hub, gateway)
        self._answers = Answers(hub, gateway.new_mount.pending_calls)
        gateway.steps.limits.shared = SharedRates(hub).spend
        hub.handlers["revoked"] = lambda _, revoked: gateway.upkeep.revocations.add(revoked)
        hub.handlers["reload"] = lambda *_: gateway.upkeep.announcements.relayed_reload.set()
        cancellations = gateway.admission.cancellations
        hub.handlers["cancelled"] = lambda _, request: cancellations.cancel_here(request)
        cancellations.forwarders.append(self._forward_cancellation)
        self._forwarding: set[asyncio.Task[bool]] = set()

    @property
    def problem(self) -> str | None:
        return self._hub.problem

    def start(self) -> None:
        self._hub.start()
        self._interests.start()

    async def finish_calls(self, seconds: float) -> None:
        """Those that go on here for a caller at another process, of which the HTTP server knows nothing."""
        await self._answers.errands.wait(seconds)

    async def stop(self) -> None:
        self._interests.stop()
        await asyncio.gather(self.relay.finish(_LAST_WORDS), self._answers.errands.finish(_LAST_WORDS))
        await self._hub.stop()

    async def broadcast(self, topic: str, body: object) -> bool:
        try:
            return await self._hub.send(topic, body)
        except Away:
            return False

    def _forward_cancellation(self, request: str) -> None:
        if len(self._forwarding) < _MOST_CANCELLATIONS:
            task = background(self.broadcast("cancelled", request))
            self._forwarding.add(task)
            task.add_done_callback(self._forwarding.discard)
