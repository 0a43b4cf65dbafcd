"""The one shape of an error, and what each status means, as the OpenAPI document gives them."""

from dataclasses import dataclass
from typing import Any

from regleta.runtime.trials import Problem

_MEANINGS = {
    400: "The cursor is not one that the gateway gave, or the body is not JSON",
    401: "The key is missing or not valid",
    403: "The agent may not do this, or the Origin is not allowed",
    404: "What is named does not exist",
    408: "The body did not arrive in time",
    409: "What the change is about has changed meanwhile",
    413: "The body is too large",
    415: "The body is not sent as application/json",
    421: "The Host is not allowed",
    422: "A value is wrong",
    429: "The key is not valid, and too many wrong ones have come from this address",
    500: "The gateway failed, and its log says why",
    503: "The store or the token's issuer cannot be used, or this process has missed a reload",
}


@dataclass(frozen=True)
class Error:
    """Its `code` is the HTTP status."""

    error: Problem


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": _MEANINGS[status]} for status in statuses}


def change_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a request that may have a body."""
    return errors(408, 413, 415, *statuses)
