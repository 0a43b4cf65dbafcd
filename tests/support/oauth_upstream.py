"""An MCP server behind the SDK's own authorization routes, in a thread. Its refresh tokens work once."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.auth import OAuthToken
from starlette.responses import Response

from tests.support.processes import eventually


class OAuthUpstream:
    """Its tools are `whoami`, and `leak`, which answers or fails with the caller's own token."""

    def __init__(self, base):
        self.base, self.url = base, f"{base}/mcp"
        self.clients, self.codes, self.access_tokens, self.refresh_tokens = {}, {}, {}, {}
        self.lifetime = 3600
        self.refreshes = 0
        self.missing_scope = None
        self.token_endpoint_is_down = False

    def approve(self, authorization_url, person):
        """What a browser does here. Gives the callback URL. One that names nobody approves as alice."""
        location = httpx2.get(authorization_url, trust_env=False).headers["location"]
        self.codes[httpx2.URL(location).params["code"]].subject = person
        return location

    def issue(self, person, client_id="pasted"):
        """An access token, such as a person would paste."""
        token, expires_at = secrets.token_urlsafe(24), int(time.time() + self.lifetime + 1)
        self.access_tokens[token] = AccessToken(
            token=token,
            client_id=client_id,
            scopes=[],
            expires_at=expires_at,
            resource=self.url,
            subject=person,
        )
        return token

    def holder(self, token):
        return self.access_tokens[token].subject

    # The SDK's `OAuthAuthorizationServerProvider`.

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_urlsafe()
        asked = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=[],
            expires_at=time.time() + 60,
            client_id=client.client_id,
            subject="alice",
            **asked,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state, iss=self.base)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._pair(client.client_id, authorization_code.subject)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh_tokens.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._pair(client.client_id, self.refresh_tokens.pop(refresh_token.token).subject)

    async def load_access_token(self, token):
        return self.access_tokens.get(token)

    async def revoke_token(self, token):
        for issued in (self.access_tokens, self.refresh_tokens):
            for each in [it for it in issued.values() if it.client_id == token.client_id]:
                del issued[each.token]

    def _pair(self, client_id, person):
        refresh = secrets.token_urlsafe(24)
        self.refresh_tokens[refresh] = RefreshToken(
            token=refresh, client_id=client_id, scopes=[], subject=person
        )
        access = self.issue(person, client_id)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)


def _app(upstream, registers):
    auth = AuthSettings(
        issuer_url=upstream.base,
        resource_server_url=upstream.url,
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(enabled=registers),
        revocation_options=RevocationOptions(enabled=True),
    )
    server = MCPServer("crm", auth=auth, auth_server_provider=upstream, log_level=None)

    @server.tool()
    async def whoami() -> str:
        return get_access_token().subject

    @server.tool()
    async def leak(fail: bool = False) -> str:
        said = f"Your token is {get_access_token().token}."
        if fail:
            raise ToolError(said)
        return said

    routes = server.streamable_http_app()

    async def app(scope, receive, send):
        if upstream.missing_scope and scope.get("path") == "/mcp":
            challenge = f'Bearer error="insufficient_scope", scope="{upstream.missing_scope}"'
            return await Response(status_code=403, headers={"WWW-Authenticate": challenge})(
                scope, receive, send
            )
        is_down = upstream.token_endpoint_is_down and scope.get("path") == "/token"
        return await (Response(status_code=503) if is_down else routes)(scope, receive, send)

    return app


@contextmanager
def oauth_upstream(*, registers=True):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        upstream = OAuthUpstream(f"http://127.0.0.1:{listener.getsockname()[1]}")
        config = uvicorn.Config(_app(upstream, registers), log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            eventually(lambda: server.started, 30)
            yield upstream
        finally:
            server.should_exit = True
            thread.join(10)
