"""Change notifications: on `subscriptions/listen` streams, and on older clients' sessions."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.subscriptions import ListenHandler
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification

from regleta import sdk
from regleta.calls import Caller, Result, current_agent, current_caller
from regleta.runtime.notifications import Listener, Notifications, ResourceSubscriptions
from regleta.runtime.registry import Registry

MAX_STREAMS = 4096
MAX_URIS = 10_000

_URIS = "regleta.subscribed"
_PUSHING = "regleta.pushing"

Context = ServerRequestContext[Any, Any]


@dataclass(frozen=True)
class _CallerBus:
    """The SDK's `SubscriptionBus`, carrying only what one caller may know."""

    notifications: Notifications
    caller: Caller

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        return self.notifications.subscribe(self.caller, listener)

    async def publish(self, event: ServerEvent) -> None:
        raise TypeError("Only mounts announce changes.")


class Subscriptions:
    def __init__(
        self, registry: Registry, notifications: Notifications, resources: ResourceSubscriptions
    ) -> None:
        self._registry = registry
        self._notifications = notifications
        self._resources = resources
        self._streams: set[ListenHandler] = set()
        self._held: Counter[str] = Counter()

    def serve_on(self, server: Server[Any]) -> None:
        server.add_request_handler(
            "subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen
        )
        server.add_request_handler("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
        server.add_request_handler("resources/unsubscribe", types.UnsubscribeRequestParams, self._unsubscribe)
        server.add_notification_handler("notifications/initialized", types.NotificationParams, self._push)

    def close(self) -> None:
        """End every listen stream with its final result, which tells the client that nothing broke."""
        for stream in self._streams:
            stream.close()

    async def _listen(
        self, ctx: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        if self._registry.closing:
            raise MCPError(types.INTERNAL_ERROR, "The gateway is stopping.")
        if "taskIds" in (ctx.params or {})["notifications"]:  # None is acknowledged, so the client polls.
            sdk.check_takes_tasks(sdk.Peer.of(ctx))
        agent, owner = current_agent(), current_caller().identity
        if self._held[owner] >= MAX_STREAMS:
            raise MCPError(types.INTERNAL_ERROR, f"{agent} already has {MAX_STREAMS} open streams.")
        uris = params.notifications.resource_subscriptions or ()
        _check_count(len(uris))
        stream = ListenHandler(_CallerBus(self._notifications, current_caller()))
        self._streams.add(stream)
        self._held[owner] += 1
        try:
            if uris:
                await self._registry.prepare(current_caller())
            await self._resources.hold(stream, current_caller(), uris)
            return await stream(ctx, params)
        finally:
            self._resources.release(stream)
            self._streams.discard(stream)
            self._held[owner] -= 1
            if not self._held[owner]:
                del self._held[owner]

    async def _subscribe(self, ctx: Context, params: types.SubscribeRequestParams) -> Result:
        _check_count(len(_subscribed(ctx)) + 1)
        _subscribed(ctx).add(params.uri)
        await self._registry.prepare(current_caller())
        return await self._hold_for_session(ctx)

    async def _unsubscribe(self, ctx: Context, params: types.UnsubscribeRequestParams) -> Result:
        _subscribed(ctx).discard(params.uri)
        return await self._hold_for_session(ctx)

    async def _hold_for_session(self, ctx: Context) -> Result:
        if holder := sdk.session_state(ctx).get(_PUSHING):
            await self._resources.hold(holder, current_caller(), _subscribed(ctx))
        return {}

    async def _push(self, ctx: Context, _: object) -> None:
        """Runs for as long as the session: the SDK cancels its handlers when the session ends."""
        state = sdk.session_state(ctx)
        if not sdk.has_session(ctx) or state.get(_PUSHING):
            return
        holder = state[_PUSHING] = object()
        # A set in order: an event that is already waiting says all that its repeat would.
        waiting: dict[ServerEvent, None] = {}
        arrived = asyncio.Event()

        def enqueue(event: ServerEvent) -> None:
            if not isinstance(event, ResourceUpdated) or event.uri in _subscribed(ctx):
                waiting[event] = None
                arrived.set()

        unsubscribe = self._notifications.subscribe(current_caller(), enqueue)
        try:
            while await arrived.wait():
                arrived.clear()
                for event in list(waiting):
                    del waiting[event]
                    await ctx.session.send_notification(event_to_notification(event, {}))
        finally:
            unsubscribe()
            self._resources.release(holder)


def _subscribed(ctx: Context) -> set[str]:
    uris: set[str] = sdk.session_state(ctx).setdefault(_URIS, set())
    return uris


def _check_count(uris: int) -> None:
    if uris > MAX_URIS:
        raise MCPError(types.INVALID_PARAMS, f"A client may subscribe to at most {MAX_URIS:,} resources.")
