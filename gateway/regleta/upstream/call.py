"""One call to a server, from request to result, with all that passes between its caller and the server.

An older server asks its client a question in the middle of a call. A caller of the newer era cannot be
asked: it is given an `input_required` result and calls again with the answer. In between, the server's
call stays open here, parked.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING

from mcp import MCPError
from mcp.types import INVALID_REQUEST

from regleta.calls import Result
from regleta.sdk import Params, Peer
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

if TYPE_CHECKING:
    from regleta.upstream.pending_calls import PendingCalls

_QUESTION = "question"
_FOR_THE_CALLER = ("notifications/message", "notifications/elicitation/complete")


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


def why_not_ask(peer: Peer, method: str, params: Params) -> str | None:
    if not (peer.modern or peer.can_send_request):
        return (
            f"The caller cannot be sent {method}: it has no session. "
            "Set legacy_sessions = true on the gateway and connect with a session, or use stdio."
        )
    feature = method.partition("/")[0]
    declared = getattr(peer.capabilities, feature, None)
    if declared is None or (params.get("mode") == "url" and getattr(declared, "url", None) is None):
        return f"The caller's client does not support this kind of {feature}."
    return None
