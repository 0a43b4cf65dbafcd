"""The routes that a client calls without a person: metadata, registration, tokens and revocation."""

import base64
import hmac
from collections.abc import Awaitable, Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import unquote

from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.routes import REGISTRATION_PATH, REVOCATION_PATH, TOKEN_PATH, build_metadata
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from pydantic import AnyHttpUrl, ValidationError
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from regleta.auth.authentication import digest_of
from regleta.auth.throttle import Throttle
from regleta.browser.pages import small_body
from regleta.features.sign_in.clients import MAX_BYTES, Client, Clients, TryLater
from regleta.features.sign_in.issuing import TokenIssuer
from regleta.store import StoreError
from regleta.transports.messages import BadMessage, replaying
from regleta.transports.paths import WELL_KNOWN, is_endpoint

SERVER_METADATA = "/.well-known/oauth-authorization-server"

_REGISTRATION = ClientRegistrationOptions(enabled=True)

Handler = Callable[[Request], Awaitable[Response]]


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def resource_problem(resource: str | None, public_url: str) -> str | None:
    """A token is for this gateway alone (RFC 8707)."""
    if not resource:
        return None
    try:
        url = AnyHttpUrl(resource)
        if is_endpoint(path := url.path or "/") and url == AnyHttpUrl(public_url + path):
            return None
    except ValidationError:
        pass
    return f"This server gives tokens only for {public_url}/mcp."


class _ClientSecrets(ClientAuthenticator):
    """The SDK's own would need each secret stored as it is."""

    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    async def authenticate_request(self, request: Request) -> Client:
        form = await request.form()
        client_id, secret = str(form.get("client_id", "")), str(form.get("client_secret", ""))
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                client_id, secret = map(unquote, base64.b64decode(credentials).decode().split(":", 1))
            except ValueError:
                raise AuthenticationError("The Basic credentials cannot be read.") from None
        if not client_id:
            raise AuthenticationError("Send client_id in an application/x-www-form-urlencoded body.")
        if not (client := await self._clients.known(client_id)):
            raise AuthenticationError("This client is not registered. Register it again.")
        if client.secret_digest and not hmac.compare_digest(client.secret_digest, digest_of(secret)):
            raise AuthenticationError("The client's secret is missing or wrong.")
        return client


class Endpoints:
    def __init__(self, public_url: Callable[[], str], clients: Clients, issuer: TokenIssuer) -> None:
        self._public_url = public_url
        self._clients = clients
        self._throttle = Throttle()
        self._tokens = TokenHandler(cast(Any, issuer), _ClientSecrets(clients))
        revocation = RevocationHandler(cast(Any, issuer), _ClientSecrets(clients))
        self.routes: dict[str, ASGIApp] = {
            SERVER_METADATA: self._route("GET", self._server_metadata),
            REGISTRATION_PATH: self._route("POST", self._register),
            TOKEN_PATH: self._route("POST", self._token),
            REVOCATION_PATH: self._route("POST", revocation.handle),
            WELL_KNOWN: self._route("GET", self._resource_metadata),
        }

    async def _server_metadata(self, _: Request) -> Response:
        url = self._public_url()
        metadata = build_metadata(AnyHttpUrl(url), None, _REGISTRATION, RevocationOptions(enabled=True))
        metadata.client_id_metadata_document_supported = True
        metadata.authorization_response_iss_parameter_supported = True
        # Clients compare the issuer as text, and `AnyHttpUrl` has added a slash.
        return JSONResponse(metadata.model_dump(mode="json", exclude_none=True) | {"issuer": url})

    async def _resource_metadata(self, request: Request) -> Response:
        url = self._public_url()
        resource = url + request.scope["path"].removeprefix(WELL_KNOWN)
        return JSONResponse(
            {"resource": resource, "authorization_servers": [url], "bearer_methods_supported": ["header"]}
        )

    async def _register(self, request: Request) -> Response:
        if len(await request.body()) > MAX_BYTES:
            return _error(413, "invalid_client_metadata", f"It is larger than {MAX_BYTES // 1024} KB.")
        provider = SimpleNamespace(
            register_client=partial(self._clients.register, address=address_of(request))
        )
        return await RegistrationHandler(cast(Any, provider), _REGISTRATION).handle(request)

    async def _token(self, request: Request) -> Response:
        if problem := resource_problem(str((await request.form()).get("resource", "")), self._public_url()):
            return _error(400, "invalid_target", problem)
        response: Response = await self._tokens.handle(request)
        if response.status_code != 200:
            await self._throttle.delay_refusal(address_of(request))
        return response

    def _route(self, method: str, handler: Handler) -> ASGIApp:
        allowed = (method, "HEAD") if method == "GET" else (method,)

        async def answer(request: Request) -> Response:
            if request.method not in allowed:
                return _error(405, "invalid_request", f"Use {method}.", Allow=", ".join(allowed))
            try:
                body = await small_body(request)
                response = await handler(Request(request.scope, replaying(body, request.receive)))
            except BadMessage as error:
                return _error(error.status, "invalid_request", str(error))
            except (ClientDisconnect, MultiPartException):
                return _error(400, "invalid_request", "The request cannot be read.")
            except TryLater as error:
                return _try_later(error.status, str(error))
            except StoreError:
                return _try_later(503, "The gateway cannot reach its store.")
            response.headers["Cache-Control"] = "no-store"
            return response

        return request_response(answer)


def _error(status: int, code: str, description: str, **headers: str) -> Response:
    return JSONResponse({"error": code, "error_description": description}, status, headers)


def _try_later(status: int, description: str) -> Response:
    return _error(
        status, "temporarily_unavailable", description, **{"Retry-After": "1" if status == 429 else "5"}
    )
