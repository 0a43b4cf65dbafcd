"""What every request to the admin API passes: the headers of its answer, and the limits on its body."""

import codecs
from collections.abc import Awaitable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta.admin import API_PREFIX
from regleta.transports.bodies import json_of, read_body, replaying
from regleta.transports.guard import refusal
from regleta.transports.messages import BadMessage

ADMIN_PATHS = f"{API_PREFIX}/"


def never_stored(app: ASGIApp) -> ASGIApp:
    """It goes outside the guard, whose refusals are answers too."""

    def serve(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if not scope["path"].startswith(ADMIN_PATHS):
            return app(scope, receive, send)

        def with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
            return send(message)

        return app(scope, receive, with_headers)

    return serve


def with_checked_bodies(app: ASGIApp) -> ASGIApp:
    """FastAPI's parser takes NaN, half characters and any depth, which a trial would pass on to a server."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST":
            # The guard has read it already, so this neither waits nor fails.
            body = (await read_body(dict(scope["headers"]), receive)).removeprefix(codecs.BOM_UTF8)
            try:
                if body:
                    json_of(body, Headers(scope=scope).get("content-type", ""))
            except BadMessage as error:
                return await refusal(error.status, str(error))(scope, receive, send)
            receive = replaying(body, receive)
        return await app(scope, receive, send)

    return serve
