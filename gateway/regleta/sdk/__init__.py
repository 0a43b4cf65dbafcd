"""Every use of the SDK's less public parts. tests/gateway/test_sdk.py fails if an upgrade moves one."""

from mcp.shared import _httpx_utils

from regleta.sdk.embedded import EmbeddedServer, for_older_clients, remove_default_middleware
from regleta.sdk.peer import Params, Peer, has_session, session_state, set_log_level
from regleta.sdk.stateless import (
    NULL,
    StatelessRequest,
    check_input_required,
    complete_result,
    described_client,
    first_problem,
)

SERVER_URL_EXTENSION = _httpx_utils.SERVER_URL_EXTENSION
"""Tells the SDK's OAuth which server a request to another of its paths is for."""

TRACER_NAME = "mcp-python-sdk"
"""The name under which the SDK makes spans of its own."""

__all__ = [
    "NULL",
    "SERVER_URL_EXTENSION",
    "TRACER_NAME",
    "EmbeddedServer",
    "Params",
    "Peer",
    "StatelessRequest",
    "check_input_required",
    "complete_result",
    "described_client",
    "first_problem",
    "for_older_clients",
    "has_session",
    "remove_default_middleware",
    "session_state",
    "set_log_level",
]
