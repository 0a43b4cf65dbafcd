"""W3C trace context, as it travels in a request's `_meta` and in HTTP headers."""

import re
from collections.abc import Mapping
from typing import Any

from regleta.sdk import Params, Peer

FIELDS = ("traceparent", "tracestate")

_PARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{0,200})?")
_STATE = re.compile(r"[!-~]([ -~]{0,1022}[!-~])?")


def in_meta(params: Params) -> dict[str, str]:
    meta = params.get("_meta")
    return _well_formed(meta) if meta and "traceparent" in meta else {}


def in_headers(peer: Peer) -> dict[str, str]:
    headers = dict(peer.http_headers)
    if b"traceparent" not in headers:
        return {}
    return _well_formed({name: headers.get(name.encode(), b"").decode("latin-1") for name in FIELDS})


def _well_formed(carrier: Mapping[str, Any]) -> dict[str, str]:
    """Only what is safe in a header: `_meta` may hold any JSON at all."""
    parent = carrier.get("traceparent")
    if not (isinstance(parent, str) and _PARENT.fullmatch(parent)):
        return {}
    state = carrier.get("tracestate")
    if isinstance(state, str) and _STATE.fullmatch(state):
        return {"traceparent": parent, "tracestate": state}
    return {"traceparent": parent}
