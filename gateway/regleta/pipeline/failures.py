"""The steps that give each failure the form that its caller can use."""

import logging
from dataclasses import replace

from mcp import MCPError, types
from mcp.shared.exceptions import NoBackChannelError
from mcp.types import INTERNAL_ERROR
from pydantic import ValidationError

from regleta.calls import Call, Next, Result, tool_error
from regleta.errors import UNAVAILABLE, CallFailed, RegletaError, reason
from regleta.logs import Secrets
from regleta.pipeline.delivery import COMPLETE, delivery_of

_RESOURCE_NOT_FOUND = -32002
_VISIT = "regleta-url-"
"""Begins the key of each question that stands for an entry of a -32042 error."""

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


async def replace_retired_errors(call: Call, next: Next) -> Result:
    """2026-07-28 forbids two codes that older servers send."""
    try:
        if "inputResponses" in delivery_of(call).params:
            call = _after_visits(call)
        return await next(call)
    except MCPError as error:
        if not delivery_of(call).peer.modern:
            raise
        if error.code == _RESOURCE_NOT_FOUND:
            raise MCPError(types.INVALID_PARAMS, error.message, error.data) from error
        if error.code == types.URL_ELICITATION_REQUIRED:
            return _ask_for_visits(call, error)
        raise


def _ask_for_visits(call: Call, error: MCPError) -> Result:
    """The server wants its user to open some pages, and then to be called again."""
    try:
        pages = types.ElicitationRequiredErrorData.model_validate(error.data).elicitations
    except ValidationError:
        pages = []
    if not pages or call.method == COMPLETE:
        raise MCPError(INTERNAL_ERROR, error.message, error.data) from error
    capabilities = delivery_of(call).peer.capabilities
    if not (capabilities and capabilities.elicitation and capabilities.elicitation.url is not None):
        raise MCPError(
            types.MISSING_REQUIRED_CLIENT_CAPABILITY,
            f"{error.message.rstrip('.')}. {call.name} needs a client that supports URL elicitation.",
            error.data | {"requiredCapabilities": {"elicitation": {"url": {}}}},
        ) from error
    questions = {
        f"{_VISIT}{number}": {
            "method": "elicitation/create",
            "params": {"mode": "url", "message": page.message, "url": page.url},
        }
        for number, page in enumerate(pages)
    }
    return {"resultType": "input_required", "inputRequests": questions}


def _after_visits(call: Call) -> Call:
    """The call without its answers to `_ask_for_visits`, which the server has not asked for."""
    delivery = delivery_of(call)
    params = dict(delivery.params)
    answers = params.pop("inputResponses")
    if not (isinstance(answers, dict) and any(key.startswith(_VISIT) for key in answers)):
        return call
    if not all(isinstance(answer, dict) and answer.get("action") == "accept" for answer in answers.values()):
        raise CallFailed(f"{call.name} has not run: the user did not agree to open the page that it needs.")
    return replace(call, _delivery=replace(delivery, params=params))
