"""Calls to older servers that wait for their caller to come back with an answer."""

import asyncio
import secrets

from mcp import MCPError
from mcp.types import INVALID_PARAMS

from regleta.mounts.upstream.conversation import Conversation
from regleta.mounts.upstream.link import background
from regleta.sdk import Params

_PARKED = "regleta-parked:"


class Parking:
    """A gateway's parked conversations. Each holds one of its mount's places, and that bounds them."""

    def __init__(self) -> None:
        self._parked: dict[str, tuple[Conversation, asyncio.Task[None]]] = {}

    def park(self, conversation: Conversation) -> str:
        """The `requestState` that resumes it. The gateway seals that to the agent and its arguments."""
        state = _PARKED + secrets.token_urlsafe()
        self._parked[state] = (conversation, background(self._expire(state, conversation)))
        return state

    def resume(self, params: Params) -> Conversation | None:
        state = params.get("requestState")
        if not (isinstance(state, str) and state.startswith(_PARKED)):
            return None
        if state not in self._parked:
            raise MCPError(INVALID_PARAMS, "The call that asked this question has ended. Call again, afresh.")
        conversation, expiry = self._parked.pop(state)
        expiry.cancel()
        return conversation

    async def _expire(self, state: str, conversation: Conversation) -> None:
        await asyncio.sleep(conversation.patience)
        del self._parked[state]
        await conversation.end()
