"""A mount whose server is another program."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mcp import MCPError
from mcp.shared.subscriptions import event_from_wire
from mcp.types import HEADER_MISMATCH, METHOD_NOT_FOUND

from regleta.calls import Result
from regleta.errors import CallFailed
from regleta.mounts.base import CHANGED_LISTS, Mount, Observer
from regleta.mounts.listing import Definition, Kind
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig
from regleta.tasks import background
from regleta.upstream import versions
from regleta.upstream.http_client import SharedTls, WrapHttp
from regleta.upstream.notifications import Subscriptions
from regleta.upstream.pending_calls import PendingCalls, UpstreamCall
from regleta.upstream.session import Session
from regleta.upstream.stdio import Confine
from regleta.upstream.supervisor import Supervisor
from regleta.upstream.transport import Message, NotRun, Refused, TransportError

_KINDS = {kind.list_method: kind for kind in Kind}

logger = logging.getLogger(__name__)


class UpstreamMount(Mount):
    def __init__(
        self,
        name: str,
        config: MountConfig,
        observer: Observer,
        base_dir: Path,
        pending_calls: PendingCalls,
        confine: Confine,
        tls: SharedTls,
        wrap_http: WrapHttp | None = None,
    ) -> None:
        super().__init__(name, config, observer)
        self._pending_calls = pending_calls
        self._supervisor = Supervisor(config, base_dir, self, confine, tls, wrap_http)
        self._subscriptions: Subscriptions | None = None
        self._watched: frozenset[str] = frozenset()
        self._watchers: list[str] = []

    @property
    def tells_every_process(self) -> bool:
        # An older server may tell only the session whose call made the change.
        session = self._supervisor.session
        return bool(self.config.url and session and session.modern)

    def stderr(self) -> list[str]:
        return list(map(self.secrets.mask_known, self._supervisor.tail.lines()))

    async def watch(self, uris_by_agent: Mapping[str, frozenset[str]]) -> None:
        self._watched = frozenset[str]().union(*uris_by_agent.values())
        self._watchers = [agent for agent, uris in uris_by_agent.items() if uris]
        if session := self._supervisor.session:
            session.transport.used_by(self._watchers)
        if self._subscriptions:
            await self._subscriptions.subscribe(self._watched)

    async def connected(self, session: Session, until_lost: AsyncExitStack) -> None:
        session.transport.used_by(self._watchers)
        self._subscriptions = Subscriptions(session, self._relist_everything)
        until_lost.callback(self._subscriptions.close)
        await self._subscriptions.subscribe(self._watched)
        self.listing = replace(self.listing, extensions=session.extensions)  # They decide what can be listed.
        await self._read_lists(Kind, announced=False)
        if self.lister is self:
            self._subscriptions.poll(self.refresh)
        self.listing = replace(self.listing, instructions=session.instructions)
        self._report("ready")

    def disconnected(self, why: str) -> None:
        # The listing stays: clients that list only once would lose these tools for good.
        self._subscriptions = None
        self._report("failed", self.secrets.mask_known(why))

    def on_notification(self, message: Message) -> None:
        method, params = message["method"], message.get("params")
        if event := event_from_wire(method, params):
            self._on_change(event)
        elif method == "notifications/message":
            logger.debug("Mount %s: %.500s", self.name, self.secrets.mask_outgoing_now(params))

    async def _serve(self) -> None:
        supervising = background(self._supervisor.run())
        supervising.add_done_callback(lambda _: self._stopping.set())
        try:
            await self._stopping.wait()
        finally:
            if supervising.cancel():
                try:
                    await asyncio.wait([supervising])
                finally:
                    supervising.cancel()  # Cancelled again, it no longer waits for the server to leave.
        if not supervising.cancelled():
            supervising.result()

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        before = self.listing
        await self.settled()
        if self.listing is not before:  # A restart lists the old server's tools until the new one is up.
            self._check_new_listing(method, params, before)
        result = await self._send(method, peer, agent, params)
        if peer.modern:
            return result
        result = await versions.answer_rounds(result, params, peer, partial(self._send, method, peer, agent))
        if method != "tools/call" or result.get("resultType") == "input_required":
            return result
        return versions.with_object_output(result, self.listing.tools.get(params["name"], {}))

    async def _send(self, method: str, peer: Peer, agent: str, params: Params) -> Result:
        try:
            if call := self._pending_calls.named_by(params):
                return await call.resume(peer, params, self._pending_calls)
            listed = self.lister.listing
            try:
                return await self._start_call(method, params, peer, agent)
            except NotRun:
                return await self._start_call(method, params, peer, agent)
            except MCPError as error:
                if not (method == "tools/call" and self._refused_our_headers(error)):
                    raise
            return await self._call_with_new_headers(
                listed.tools.get(params["name"], {}), params, peer, agent
            )
        except (NotRun, Refused) as error:
            raise CallFailed(f"The mount {self.name!r} is not available. {error}") from None
        except TransportError as error:
            raise CallFailed(
                f"The mount {self.name!r} failed during the call. {error} "
                "The call may have had its effect, so it was not sent again."
            ) from None

    def _refused_our_headers(self, error: MCPError) -> bool:
        """Where the gateway sends no such headers, the code is a tool's own, and the tool has run."""
        session = self._supervisor.session
        return bool(error.code == HEADER_MISMATCH and self.config.url and session and session.modern)

    async def _call_with_new_headers(
        self, allowed: Definition, params: Params, peer: Peer, agent: str
    ) -> Result:
        """`allowed` is the tool as it was when pins and policy let the call through."""
        for mount in dict.fromkeys((self.lister, self)):
            await mount.refresh([Kind.TOOL])
        self._check_pin("tools/call", params)
        self.check_unchanged(params["name"], allowed)
        try:
            return await self._start_call("tools/call", params, peer, agent)
        except MCPError as error:
            if self._refused_our_headers(error):  # Passed on, it would blame the caller's headers.
                raise Refused(f"It refuses the headers that its own list asks for: {error.message}") from None
            raise

    async def _start_call(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        before = self.listing
        await self.slots.acquire(agent)
        try:
            session = await self._supervisor.live_session()
            self._check_pin(method, params)
            if self.listing is not before:
                self._check_new_listing(method, params, before)
        except BaseException:
            self.slots.release(agent)
            raise
        header_arguments = (
            self.listing.header_arguments.get(params["name"]) if method == "tools/call" else None
        )
        messages = session.start(method, params, (agent, peer), header_arguments)
        self.calls += 1
        ended = partial(self._call_ended, agent)
        call = UpstreamCall(session.transport, messages, self.config.timeout, ended)
        return await call.follow(peer, self._pending_calls)

    def _call_ended(self, agent: str) -> None:
        self.calls -= 1
        self.slots.release(agent)

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        kind = _KINDS[method]
        session, subscriptions = self._supervisor.session, self._subscriptions
        if session is None or subscriptions is None:
            raise TransportError("It is not connected.")
        # A server that declares nothing at all usually has tools.
        if method.partition("/")[0] not in (session.capabilities or ["tools"]):
            return {kind.list_field: []}
        try:
            page = await session.request(method, params)
        except MCPError as error:
            if kind is Kind.TOOL or error.code == METHOD_NOT_FOUND or kind in subscriptions.ttls:
                raise
            logger.warning("Mount %s refused %s: %s", self.name, method, self.secrets.mask_known(str(error)))
            page = {}
        subscriptions.note_ttl(kind, page, first="cursor" not in params)
        return page

    def _relist_everything(self) -> None:
        for event in CHANGED_LISTS:
            self._on_change(event)
