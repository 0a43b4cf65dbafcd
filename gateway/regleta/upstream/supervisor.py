"""Keeps one connection to a server open, and opens it again, with backoff, whenever it is lost."""

import asyncio
import random
import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, suppress
from pathlib import Path
from typing import Protocol

from mcp import MCPError

from regleta.errors import CallFailed, reason
from regleta.settings import MountConfig
from regleta.upstream.direct_client import build_client
from regleta.upstream.http_client import HttpClient, SharedTls, WrapHttp
from regleta.upstream.session import Session
from regleta.upstream.sse import open_sse
from regleta.upstream.stdio import CannotStart, Confine, OutputTail, open_stdio
from regleta.upstream.streamable import StreamableTransport
from regleta.upstream.transport import Message, NotRun, Refused, Transport, TransportError

FIRST_DELAY = 0.1
LONGEST_DELAY = 10
PING_AFTER = 10
RECONNECT_WAIT = 15
_ENDPOINT_WAIT = 5


class Owner(Protocol):
    """The mount, as its supervisor sees it."""

    name: str

    @property
    def start_timeout(self) -> float: ...

    def on_notification(self, message: Message) -> None: ...

    async def connected(self, session: Session, until_lost: AsyncExitStack) -> None: ...

    def disconnected(self, why: str) -> None: ...


class Supervisor:
    def __init__(
        self,
        config: MountConfig,
        base_dir: Path,
        owner: Owner,
        confine: Confine,
        tls: SharedTls,
        wrap_http: WrapHttp | None,
    ) -> None:
        self.tail = OutputTail(config.args)
        self.session: Session | None = None
        self._config = config
        self._base_dir = base_dir
        self._owner = owner
        self._confine = confine
        self._tls = tls
        self._wrap_http = wrap_http
        self._why_down = "It is still starting."
        self._wanted = asyncio.Event()
        self._attempt_over = asyncio.Event()

    async def live_session(self) -> Session:
        """While the server is unavailable, a caller waits for the next attempt to reach it."""
        if self.session is None or self.session.transport.lost.done():
            self._wanted.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._attempt_over.wait(), RECONNECT_WAIT)
        if self.session is None:
            raise CallFailed(f"The mount {self._owner.name!r} is not available. {self._why_down}")
        return self.session

    async def run(self) -> None:
        if self._config.command:
            await self._stay_connected(None)
        else:
            # The client outlasts each session, so that losing one cuts off no call that is still answered.
            async with aclosing(await asyncio.to_thread(build_client, self._config, self._tls)) as http:
                await self._stay_connected(self._wrap_http(http) if self._wrap_http else http)

    async def _stay_connected(self, http: HttpClient | None) -> None:
        probe = self._config.protocol == "auto" and self._config.kind != "sse"
        delay = FIRST_DELAY
        while True:
            started = time.monotonic()
            # A child on an early SDK crashes on `server/discover`, so it gets a second try.
            for with_probe, last_try in (
                [(True, False), (False, True)] if probe and not http else [(probe, True)]
            ):
                if await self._connect_and_monitor(http, probe=with_probe, last_try=last_try):
                    break
            steady = time.monotonic() - started > LONGEST_DELAY
            delay = FIRST_DELAY if steady else min(delay * 2, LONGEST_DELAY)
            # A waiting caller cuts a long delay short, but not to less than a second.
            await asyncio.sleep(min(delay, 1))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), max(delay - 1, 0) * random.uniform(0.8, 1))

    async def _connect_and_monitor(self, http: HttpClient | None, *, probe: bool, last_try: bool) -> bool:
        """Returns when the connection is over: False if its handshake failed and another try is due."""
        printed_before = self.tail.written
        async with AsyncExitStack() as until_lost:
            try:
                async with asyncio.timeout(self._owner.start_timeout):
                    session = self.session = await self._open_session(http, until_lost, probe=probe)
                    await self._owner.connected(session, until_lost)
            except TimeoutError:
                self._go_down(f"It did not answer within {self._owner.start_timeout:g} s.", printed_before)
                self._end_attempt()
                return last_try
            except Exception as error:
                if self.session is None and not last_try:
                    return False
                self._go_down(reason(error), printed_before, ran=not isinstance(error, CannotStart))
                self._end_attempt()
            else:
                self._end_attempt()
                self._go_down(await self._monitor(session), printed_before)
        return True

    async def _open_session(
        self, http: HttpClient | None, until_lost: AsyncExitStack, *, probe: bool
    ) -> Session:
        session = Session(await until_lost.enter_async_context(self._open_transport(http)))
        try:
            await session.open(probe=probe)
        except (TransportError, MCPError) as refusal:
            may_be_sse = self._config.kind == "http" and self._config.transport is None
            if not (http and may_be_sse) or isinstance(refusal, NotRun | Refused):
                raise
            await until_lost.aclose()
            try:
                async with asyncio.timeout(_ENDPOINT_WAIT):
                    session = Session(
                        await until_lost.enter_async_context(open_sse(http, self._owner.on_notification))
                    )
            except (TransportError, TimeoutError):
                raise refusal from None
            await session.open(probe=False)
        return session

    def _open_transport(self, http: HttpClient | None) -> AbstractAsyncContextManager[Transport]:
        if http is None:
            return open_stdio(
                self._config, self._base_dir, self.tail, self._owner.on_notification, self._confine
            )
        if self._config.kind == "sse":
            return open_sse(http, self._owner.on_notification)
        return aclosing(StreamableTransport(self._owner.on_notification, http))

    async def _monitor(self, session: Session) -> str:
        """Returns why the connection ended. A server that says nothing for a while is pinged."""
        transport = session.transport
        while not transport.lost.done():
            received = transport.received
            await asyncio.wait([transport.lost], timeout=PING_AFTER)
            try:
                if transport.received == received and not transport.lost.done():
                    await self._health_check(session)
            except TimeoutError:
                if transport.received == received:
                    transport.mark_lost(f"It has not answered for {self._owner.start_timeout:g} s.")
            except (TransportError, MCPError) as error:
                if transport.received == received or isinstance(error, MCPError):
                    transport.mark_lost(reason(error))
        return transport.lost.result()

    async def _health_check(self, session: Session) -> None:
        """Raises if the server is gone. An ignored ping does not show that, nor does a cancelled call."""
        owes_answer = session.transport.owes_answer
        try:
            # With no second request to follow, the ping must outlast an attempt to connect.
            await asyncio.wait_for(session.ping(), PING_AFTER * (0.2 if owes_answer else 1.5))
        except NotRun:
            raise
        except (TimeoutError, TransportError) as error:
            if owes_answer or isinstance(error, TransportError):
                # As long as a call may take, because many servers answer nothing while they run one.
                await asyncio.wait_for(session.ping_by_listing(), self._owner.start_timeout)

    def _go_down(self, why: str, printed_before: int, *, ran: bool = True) -> None:
        self.session, self._why_down = None, why
        if ran and self.tail.advice:
            why = f"{why} {self.tail.advice}"
        # Admins are told what the server printed last; agents are not.
        self._owner.disconnected(f"{why} {self.tail.summary(printed_before)}".rstrip())

    def _end_attempt(self) -> None:
        self._wanted.clear()
        self._attempt_over.set()
        self._attempt_over = asyncio.Event()
