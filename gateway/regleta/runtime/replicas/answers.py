"""Carries an answer to the process where its call is parked, and brings back what follows.

The pipeline has run where the answer arrived. The owner only goes on with the conversation.
"""

import asyncio
from typing import Any

from mcp import MCPError, types

from regleta.calls import Result
from regleta.errors import CallFailed, reason
from regleta.mounts.upstream.link import LinkError
from regleta.mounts.upstream.parking import Parking, ended
from regleta.sdk import Params, Peer, StatelessRequest
from regleta.sharing.errands import Errands, Gone, Lost, Tell
from regleta.sharing.hub import Away, Hub, TooLarge


class Answers:
    def __init__(self, hub: Hub, parking: Parking) -> None:
        self.errands = Errands(hub, self._go_on)
        self._parking = parking
        parking.share(hub.process, self._carry)

    async def _carry(self, owner: str, peer: Peer, params: Params) -> Result:
        capabilities = peer.capabilities or types.ClientCapabilities()
        request = {
            "params": {name: params.get(name) for name in ("requestState", "inputResponses")},
            "version": peer.version,
            "capabilities": capabilities.model_dump(mode="json", by_alias=True, exclude_none=True),
            "log_level": peer.log_level,
            "progress_token": peer.progress_token,
        }
        try:
            reply = await self.errands.ask(owner, request, lambda news: peer.notify(*news))
        except Gone:
            raise ended() from None
        except Lost as error:
            raise LinkError(str(error)) from None
        except TooLarge as error:
            raise CallFailed(f"The answer is too large. {error}") from None
        except Away:
            raise CallFailed(
                "The call waits in another gateway process, which cannot be reached while Redis is away. "
                "Send the answer again shortly."
            ) from None
        if "error" in reply:
            raise MCPError(**reply["error"])
        if "broken" in reply:
            raise LinkError(reply["broken"])
        result: Result = reply["result"]
        return result

    async def _go_on(self, request: Any, tell: Tell) -> dict[str, Any]:
        peer = Peer(
            request["version"],
            None,
            types.ClientCapabilities.model_validate(request["capabilities"]),
            request["log_level"],
            StatelessRequest({}, 0, request["progress_token"]),
            lambda method, params: tell([method, params]),
        )
        try:
            conversation = self._parking.take(request["params"]["requestState"])
            # The asker's own timeout comes first, unless the asker is stuck.
            async with asyncio.timeout(conversation.patience + 1):
                return {"result": await conversation.follow(peer, request["params"], self._parking)}
        except MCPError as error:
            return {"error": {"code": error.code, "message": error.message, "data": error.data}}
        except LinkError as error:
            return {"broken": str(error)}
        except Exception as error:
            return {"broken": reason(error)}
