"""One call to a server, from request to result, with all that passes between its caller and the server.

An older server asks its client a question in the middle of a call. A caller of the newer era cannot be
asked: it is given an `input_required` result and calls again with the answer. In between, the server's
call stays open here, parked.
"""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass

from mcp import MCPError
from mcp.types import INVALID_PARAMS, INVALID_REQUEST

from regleta.calls import Result
from regleta.sdk import Params, Peer
from regleta.tasks import background
from regleta.upstream.session import result_of
from regleta.upstream.transport import (
    QUESTIONS,
    Link,
    LinkError,
    Message,
    NotRun,
    Refused,
    error_response,
    is_response,
)
from regleta.upstream.versions import why_not_ask

_QUESTION = "question"
_FOR_THE_CALLER = ("notifications/message", "notifications/elicitation/complete")

_PARKED = "regleta-parked:"

Carry = Callable[[str, Peer, Params], Awaitable[Result]]
"""Has the process of that name go on with a call."""


class Conversation:
    def __init__(
        self, link: Link, messages: AsyncGenerator[Message, None], patience: float, on_end: Callable[[], None]
    ) -> None:
        """`patience` is how long it may stay parked."""
        self.patience = patience
        self._link = link
        self._messages = messages
        self._on_end = on_end
        self._question: Message | None = None
        self._under_way = False

    async def follow(self, peer: Peer, params: Params, parking: "PendingCalls") -> Result:
        """Go on until the result, or until a question that `peer` must come back to answer."""
        try:
            if self._question and (answer := (params.get("inputResponses") or {}).get(_QUESTION)) is not None:
                question, self._question = self._question, None
                await self._link.send({"jsonrpc": "2.0", "id": question["id"], "result": answer})
            while self._question is None:
                message = await anext(self._messages)
                self._under_way = True
                if is_response(message):
                    return result_of(message)
                await (
                    self._relay_request(message, peer) if "id" in message else self._relay_news(message, peer)
                )
            asked = {"method": self._question["method"], "params": self._question.get("params") or {}}
            state = parking.park(self)
            return {
                "resultType": "input_required",
                "inputRequests": {_QUESTION: asked},
                "requestState": state,
            }
        except (NotRun, Refused) as error:
            if isinstance(error, NotRun):
                self._link.lose(str(error))
            # Once the server has said anything about the call, it is running it.
            raise (LinkError(str(error)) if self._under_way else error) from None
        finally:
            if self._question is None:
                await self.end()

    async def end(self) -> None:
        self._on_end()
        if self._question:
            self._refuse(self._question, "The caller did not answer in time.")
        await self._messages.aclose()

    async def _relay_news(self, message: Message, peer: Peer) -> None:
        method, params = message["method"], message.get("params") or {}
        if method == "notifications/progress":
            if peer.progress_token is not None:
                await peer.notify(method, params | {"progressToken": peer.progress_token})
        elif method in _FOR_THE_CALLER:
            await peer.notify(method, params)
        else:
            self._link.unclaimed(message)

    async def _relay_request(self, request: Message, peer: Peer) -> None:
        method, params = request["method"], request.get("params") or {}
        if method not in QUESTIONS:
            self._link.unclaimed(request)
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
            await self._link.send({"jsonrpc": "2.0", "id": request["id"], **answer})

    def _refuse(self, request: Message, why: str) -> None:
        self._link.send_soon(error_response(request["id"], INVALID_REQUEST, why))


@dataclass(frozen=True)
class Elsewhere:
    """A conversation that is parked in another process."""

    owner: str
    carry: Carry

    async def follow(self, peer: Peer, params: Params, _: "PendingCalls") -> Result:
        return await self.carry(self.owner, peer, params)


class PendingCalls:
    """A gateway's parked conversations. Each holds one of its mount's places, and that bounds them."""

    def __init__(self) -> None:
        self._parked: dict[str, tuple[Conversation, asyncio.Task[None]]] = {}
        self._process = ""
        self._carry: Carry | None = None

    def share(self, process: str, carry: Carry) -> None:
        """From now on a state names this process, and one that names another is carried there."""
        self._process, self._carry = process, carry

    def park(self, conversation: Conversation) -> str:
        """The `requestState` that resumes it. The gateway seals that to the agent and its arguments."""
        state = f"{_PARKED}{self._process}:{secrets.token_urlsafe()}"
        self._parked[state] = (conversation, background(self._expire(state, conversation)))
        return state

    def resume(self, params: Params) -> Conversation | Elsewhere | None:
        state = params.get("requestState")
        if not (isinstance(state, str) and state.startswith(_PARKED)):
            return None
        owner = state.removeprefix(_PARKED).partition(":")[0]
        return Elsewhere(owner, self._carry) if self._carry and owner != self._process else self.take(state)

    def take(self, state: str) -> Conversation:
        if state not in self._parked:
            raise ended()
        conversation, expiry = self._parked.pop(state)
        expiry.cancel()
        return conversation

    async def _expire(self, state: str, conversation: Conversation) -> None:
        await asyncio.sleep(conversation.patience)
        del self._parked[state]
        await conversation.end()


def ended() -> MCPError:
    return MCPError(INVALID_PARAMS, "The call that asked this question has ended. Call again, afresh.")
