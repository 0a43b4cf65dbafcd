"""One call to a server, from request to result, and the calls that wait for their caller's input.

An older server asks its client a question in the middle of a call. A caller on the 2026 protocol cannot be
asked: it is given an `input_required` result and calls again with the answer. In between, the server's
call stays open here, pending.
"""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass

from mcp import MCPError
from mcp.types import INVALID_PARAMS, INVALID_REQUEST

from regleta.calls import Result, acting_as, current_caller
from regleta.sdk import Params, Peer
from regleta.tasks import background
from regleta.upstream.session import result_of
from regleta.upstream.transport import (
    QUESTIONS,
    Message,
    NotRun,
    Refused,
    Transport,
    TransportError,
    error_response,
    is_response,
)
from regleta.upstream.versions import why_not_ask

_QUESTION = "question"
_FOR_THE_CALLER = ("notifications/message", "notifications/elicitation/complete")

# Replicas of different versions read each other's states, so its value stays.
_STATE_PREFIX = "regleta-parked:"

Forward = Callable[[str, Peer, Params], Awaitable[Result]]
"""Resumes a call in the process of that name."""


class UpstreamCall:
    """Relays progress, logs and questions between a server and the caller, until the result."""

    def __init__(
        self,
        transport: Transport,
        messages: AsyncGenerator[Message, None],
        timeout: float,
        on_end: Callable[[], None],
    ) -> None:
        """`timeout` is how long it may stay pending."""
        self.timeout = timeout
        self._caller = current_caller()  # An answer from another replica, or an expiry, comes with none.
        self._transport = transport
        self._messages = messages
        self._on_end = on_end
        self._question: Message | None = None
        self._under_way = False

    async def resume(self, peer: Peer, params: Params, pending_calls: "PendingCalls") -> Result:
        """Go on with the caller's answer to the question, if `params` has one."""
        with acting_as(self._caller):
            return await self.follow(peer, pending_calls, (params.get("inputResponses") or {}).get(_QUESTION))

    async def follow(self, peer: Peer, pending_calls: "PendingCalls", answer: object = None) -> Result:
        """Go on until the result, or until a question that `peer` must come back to answer."""
        try:
            if self._question and answer is not None:
                question, self._question = self._question, None
                await self._transport.send({"jsonrpc": "2.0", "id": question["id"], "result": answer})
            while self._question is None:
                message = await anext(self._messages)
                self._under_way = True
                if is_response(message):
                    return result_of(message)
                relay = self._relay_request if "id" in message else self._relay_notification
                await relay(message, peer)
            asked = {"method": self._question["method"], "params": self._question.get("params") or {}}
            state = pending_calls.add(self)
            return {
                "resultType": "input_required",
                "inputRequests": {_QUESTION: asked},
                "requestState": state,
            }
        except (NotRun, Refused) as error:
            if isinstance(error, NotRun):
                self._transport.mark_lost(str(error))
            # Once the server has said anything about the call, it is running it.
            raise (TransportError(str(error)) if self._under_way else error) from None
        finally:
            if self._question is None:
                self._on_end()
                await self._messages.aclose()

    async def expire(self) -> None:
        self._on_end()
        with acting_as(self._caller):
            if self._question:
                self._refuse(self._question, "The caller did not answer in time.")
            await self._messages.aclose()

    async def _relay_notification(self, message: Message, peer: Peer) -> None:
        method, params = message["method"], message.get("params") or {}
        if method == "notifications/progress":
            if peer.progress_token is not None:
                await peer.notify(method, params | {"progressToken": peer.progress_token})
        elif method in _FOR_THE_CALLER:
            await peer.notify(method, params)
        else:
            self._transport.handle_unrouted(message)

    async def _relay_request(self, request: Message, peer: Peer) -> None:
        method, params = request["method"], request.get("params") or {}
        if method not in QUESTIONS:
            self._transport.handle_unrouted(request)
        elif problem := why_not_ask(peer, method, params):
            self._refuse(request, problem)
        elif peer.modern:
            self._question = request
        else:
            try:
                answer = {"result": await peer.send_raw_request(method, params)}
            except MCPError as error:
                answer = {"error": error.error.model_dump(exclude_none=True)}
            except asyncio.CancelledError:
                self._refuse(request, "The call was cancelled.")
                raise
            await self._transport.send({"jsonrpc": "2.0", "id": request["id"], **answer})

    def _refuse(self, request: Message, why: str) -> None:
        self._transport.send_soon(error_response(request["id"], INVALID_REQUEST, why))


@dataclass(frozen=True)
class RemoteCall:
    """A call that is pending in another process."""

    owner: str
    forward: Forward

    async def resume(self, peer: Peer, params: Params, _: "PendingCalls") -> Result:
        return await self.forward(self.owner, peer, params)


class PendingCalls:
    """A pending call keeps its concurrency slot, so `max_concurrency` limits their number."""

    def __init__(self) -> None:
        self._calls: dict[str, tuple[UpstreamCall, asyncio.Task[None]]] = {}
        self._process = ""
        self._forward: Forward | None = None

    def share(self, process: str, forward: Forward) -> None:
        """From now on a state names this process, and one that names another is forwarded there."""
        self._process, self._forward = process, forward

    def add(self, call: UpstreamCall) -> str:
        """The `requestState` that resumes it. The gateway seals that to the agent and its arguments."""
        state = f"{_STATE_PREFIX}{self._process}:{secrets.token_urlsafe()}"
        self._calls[state] = (call, background(self._expire(state, call)))
        return state

    def named_by(self, params: Params) -> UpstreamCall | RemoteCall | None:
        state = params.get("requestState")
        if not (isinstance(state, str) and state.startswith(_STATE_PREFIX)):
            return None
        owner = state.removeprefix(_STATE_PREFIX).partition(":")[0]
        if self._forward and owner != self._process:
            return RemoteCall(owner, self._forward)
        return self.take(state)

    def take(self, state: str) -> UpstreamCall:
        if state not in self._calls:
            raise ended()
        call, expiry = self._calls.pop(state)
        expiry.cancel()
        return call

    async def _expire(self, state: str, call: UpstreamCall) -> None:
        await asyncio.sleep(call.timeout)
        del self._calls[state]
        await call.expire()


def ended() -> MCPError:
    return MCPError(INVALID_PARAMS, "The call that asked this question has ended. Call again, afresh.")
