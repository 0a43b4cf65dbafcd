"""A request's body, read whole within the limits of size and time."""

import asyncio
import codecs
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from regleta.transports.messages import MAX_BYTES, BadMessage, check_depth, parse_json, too_large

BODY_TIMEOUT = 60

Headers = dict[bytes, bytes]


async def read_body(headers: Headers, receive: Receive) -> bytes:
    if int(headers.get(b"content-length", 0)) > MAX_BYTES:
        raise too_large()
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT):
            while len(body) <= MAX_BYTES:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message.get("body", b"")
                if not message.get("more_body") and len(body) <= MAX_BYTES:
                    return bytes(body)
    except TimeoutError:
        raise BadMessage(f"The message did not arrive within {BODY_TIMEOUT} s.", status=408) from None
    raise too_large()


def json_of(body: bytes, content_type: str) -> Any:
    if content_type.partition(";")[0].strip().lower() != "application/json":
        raise BadMessage("Send the body as JSON, with 'Content-Type: application/json'.", status=415)
    if isinstance(parsed := parse_json(body.removeprefix(codecs.BOM_UTF8)), dict):
        check_depth(body, parsed)
    return parsed


def replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
