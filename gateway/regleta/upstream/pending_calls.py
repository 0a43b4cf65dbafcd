"""Calls to older servers that wait for their caller to come back with an answer."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from mcp import MCPError
from mcp.types import INVALID_PARAMS

from regleta.calls import Result
from regleta.sdk import Params, Peer
from regleta.tasks import background
from regleta.upstream.call import Conversation

_PARKED = "regleta-parked:"

Carry = Callable[[str, Peer, Params], Awaitable[Result]]
"""Has the process of that name go on with a call."""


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
