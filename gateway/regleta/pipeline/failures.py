"""The step that gives each failure the form that its caller can use."""

import logging

from mcp import MCPError
from mcp.shared.exceptions import NoBackChannelError
from mcp.types import INTERNAL_ERROR
from pydantic import ValidationError

from regleta.calls import Call, Next, Result, tool_error
from regleta.errors import UNAVAILABLE, CallFailed, RegletaError, reason
from regleta.logs import Secrets
from regleta.pipeline.delivery import delivery_of

logger = logging.getLogger(__name__)


async def report_failures(secrets: Secrets, call: Call, next: Next) -> Result:
    logger.debug("%s: %s %.200s", call.agent, call.method, call.name)
    try:
        return await next(call)
    except NoBackChannelError as error:
        remedy = (
            "Clients of this protocol version are asked through an input_required result."
            if delivery_of(call).peer.modern
            else "Set legacy_sessions = true and connect with a session, or use stdio."
        )
        message = f"{call.name} needs to send {error.method} to the client, which it cannot do here. {remedy}"
        raise MCPError(error.code, message) from error
    except ValidationError as error:
        # The SDK would blame the caller's params, which were valid to get this far.
        logger.error("%s failed: %s", call.name, reason(error))
        raise MCPError(INTERNAL_ERROR, "Internal server error") from error
    except RegletaError as error:
        message = secrets.mask(str(error))
        if call.method == "tools/call":
            # A model is shown a tool's error result, but often not a protocol error.
            return tool_error(message)
        raise MCPError(error.code if isinstance(error, CallFailed) else UNAVAILABLE, message) from error
