"""Who holds a key or a token, and the end of their open requests once they no longer do, or cancel them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import anyio

from regleta.calls import Agent
from regleta.errors import quoted
from regleta.identity.refusals import CannotCheck, InvalidToken, UnknownAgent
from regleta.identity.throttle import Throttle
from regleta.logs import KEY_PREFIX, is_jwt

if TYPE_CHECKING:
    from regleta.identity.tokens import Tokens, Verified
    from regleta.runtime.gateway import Gateway

CALLER = "regleta.caller"
"""Where an HTTP request's scope holds its `Caller`."""
SERVING = "regleta.serving"
"""And where it holds the `CancelScope` that it is served in."""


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
            from regleta.identity.tokens import Tokens  # PyJWT is slow to import.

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
