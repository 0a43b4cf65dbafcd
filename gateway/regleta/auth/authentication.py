"""Who holds a key or a token, and the end of their open requests once they no longer do, or cancel them."""

from __future__ import annotations

import asyncio
import ipaddress
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import anyio

from regleta.calls import Agent
from regleta.errors import RegletaError, quoted
from regleta.masking import KEY_PREFIX, is_jwt

if TYPE_CHECKING:
    from regleta.features.oidc.tokens import Tokens, Verified
    from regleta.runtime.gateway import Gateway

FREE_FAILURES = 20
LONGEST_DELAY = 2
MOST_ADDRESSES = 10_000
MOST_WAITING_PER_ADDRESS = 32
MOST_WAITING = 256

_FORGIVEN_PER_SECOND = 0.2
_DELAY_STEP = 0.1
_MOST_FAILURES = 2 * FREE_FAILURES + LONGEST_DELAY / _DELAY_STEP

CALLER = "regleta.caller"
"""Where an HTTP request's scope holds its `Caller`."""
SERVING = "regleta.serving"
"""And where it holds the `CancelScope` that it is served in."""

logger = logging.getLogger(__name__)


class TokenRefused(RegletaError):
    """Its message is for the caller, and never holds the token."""


class InvalidToken(TokenRefused):
    """Another token may do."""


class UnknownAgent(TokenRefused):
    """The token is good, so a new one would be refused too."""


class CannotCheck(TokenRefused):
    """The same key or token may do later."""


class IssuerUnavailable(CannotCheck):
    """The issuer's keys cannot be fetched."""


@dataclass(slots=True)
class _Address:
    failures: float = 0
    counted_at: float = 0
    waiting: int = 0
    reported: bool = False


class Throttle:
    def __init__(self) -> None:
        self._addresses = OrderedDict[str, _Address]()
        self._waiting = 0

    async def delay_refusal(self, host: str) -> bool:
        """Count a wrong key, and wait. False, at once, if too many refusals are waiting already."""
        network = _network(host)
        address = self._count(network)
        delay = min((address.failures - FREE_FAILURES) * _DELAY_STEP, LONGEST_DELAY)
        if delay <= 0:
            return True
        if not address.reported:
            address.reported = True
            logger.warning("Many wrong keys have come from %s, so their refusals are slowed.", network)
        if address.waiting >= MOST_WAITING_PER_ADDRESS or self._waiting >= MOST_WAITING:
            return False
        address.waiting += 1
        self._waiting += 1
        try:
            await asyncio.sleep(delay)
        finally:
            address.waiting -= 1
            self._waiting -= 1
        return True

    def _count(self, network: str) -> _Address:
        address = self._addresses.setdefault(network, _Address())
        self._addresses.move_to_end(network)
        if len(self._addresses) > MOST_ADDRESSES:
            self._addresses.popitem(last=False)
        moment = time.monotonic()
        remaining = max(address.failures - (moment - address.counted_at) * _FORGIVEN_PER_SECOND, 0)
        address.failures, address.counted_at = min(remaining + 1, _MOST_FAILURES), moment
        address.reported = address.reported and remaining > 0
        return address


def _network(host: str) -> str:
    """One IPv6 machine has a whole /64 to send from."""
    if ":" not in host:
        return host
    address = ipaddress.IPv6Address(host.partition("%")[0])
    return str(address.ipv4_mapped or ipaddress.IPv6Network((address, 64), strict=False))


class Caller(NamedTuple):
    agent: Agent
    key: str | None = None
    token: Verified | None = None


class Cancellations:
    """The running requests that a notification can cancel, here or at another process."""

    def __init__(self) -> None:
        self.forwarders: list[Callable[[str], None]] = []
        """Each passes a cancellation on to other processes, without waiting."""
        self._running: dict[str, list[anyio.CancelScope]] = {}

    def add(self, request: str, scope: anyio.CancelScope) -> None:
        self._running.setdefault(request, []).append(scope)

    def remove(self, request: str, scope: anyio.CancelScope) -> None:
        self._running[request].remove(scope)
        if not self._running[request]:
            del self._running[request]

    def cancel(self, request: str) -> None:
        if request in self._running:
            self.cancel_here(request)
        else:
            for forward in self.forwarders:
                forward(request)

    def cancel_here(self, request: str) -> None:
        # Of two under one id, nothing tells which is meant.
        if len(scopes := self._running.get(request, [])) == 1:
            scopes[0].cancel()


class Admission:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._tokens: Tokens | None = None
        self.throttle = Throttle()
        self.cancellations = Cancellations()
        self.open_requests: dict[anyio.CancelScope, Caller] = {}

    async def identify(self, key: str | None) -> Caller | None:
        """None for a missing or wrong key. Any other refusal raises `TokenRefused`."""
        if agent := self._gateway.directory.authenticate(key):
            return Caller(agent, key)
        if key is not None and key.startswith(KEY_PREFIX):
            # Another process may have issued it a moment ago.
            caught_up = await self._gateway.upkeep.catch_up()
            if agent := self._gateway.directory.authenticate(key):
                return Caller(agent, key)
            if not caught_up:
                raise CannotCheck("The key cannot be checked, as the gateway's store cannot be read.")
            return None
        return await self._identify_by_token(key) if key and is_jwt(key) else None

    def is_withheld(self, caller: Caller, *, administers: bool) -> bool:
        """Whether a reload that this process has missed concerns the caller. An admin may still fix it."""
        directory = self._gateway.directory
        withheld = directory.withheld
        return (
            caller.agent.name in withheld.narrowed
            or (withheld.tokens and caller.token is not None)
            or (withheld.mounts and not (administers and directory.is_admin(caller.agent)))
        )

    @contextmanager
    def watching(self, scope: anyio.CancelScope, caller: Caller) -> Iterator[None]:
        """Within it, `scope` is cancelled once the caller's key or token no longer holds."""
        self.open_requests[scope] = caller
        try:
            yield
        finally:
            del self.open_requests[scope]

    async def sweep(self) -> None:
        """A key or a token may have been revoked, have expired, or have left the config."""
        if tokens := self._tokens_in_force():
            tokens.issuer.keep_fresh()
        directory = self._gateway.directory
        for scope, caller in list(self.open_requests.items()):
            if caller.token is None:
                agent = directory.authenticate(caller.key, in_use=False)
            else:
                holds = tokens and tokens.still_holds(caller.token) and not directory.withheld.tokens
                agent = directory.vouched_for(caller.token.agent) if holds else None
            if agent is None or agent.name != caller.agent.name or agent.name in directory.withheld.narrowed:
                scope.cancel()

    async def _identify_by_token(self, token: str) -> Caller | None:
        if (config := self._gateway.settings.oidc) is None:
            return None
        if (tokens := self._tokens_in_force()) is None:
            from regleta.features.oidc.tokens import Tokens  # PyJWT is slow to import.

            tokens = self._tokens = Tokens(config)
        verified = await tokens.verify(token)
        if tokens is not self._tokens_in_force():
            raise InvalidToken("The [oidc] table changed while the token was checked.")
        if agent := self._gateway.directory.vouched_for(verified.agent):
            return Caller(agent, token=verified)
        raise UnknownAgent(
            f"The token is valid, but its {quoted(config.claim)} claim, {quoted(verified.agent)}, is not the "
            "name of an [agents.NAME] table. It cannot be admin or anonymous."
        )

    def _tokens_in_force(self) -> Tokens | None:
        """What is known of keys and tokens outlives a reload, unless that changes `[oidc]`."""
        config = self._gateway.settings.oidc
        if self._tokens and self._tokens.config is not config and self._tokens.config != config:
            self._tokens = None
        return self._tokens
