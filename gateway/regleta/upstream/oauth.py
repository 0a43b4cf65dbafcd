"""The HTTP client of a mount that signs in with OAuth's client credentials."""

from typing import Any

import httpx2
from mcp.client.oauth import ClientCredentialsAuth, OAuthError

from regleta.settings.tables import OAuthConfig
from regleta.upstream.transport import Refused


class OAuthClient(httpx2.AsyncClient):
    def __init__(self, url: str, oauth: OAuthConfig, **options: Any) -> None:
        auth = ClientCredentialsAuth(
            url,
            issuer=oauth.issuer,
            client_id=oauth.client_id,
            client_secret=oauth.client_secret.get_secret_value(),
            scopes=oauth.scopes,
            resource=oauth.resource,
            allow_insecure_http=oauth.allow_insecure_http,
        )
        super().__init__(auth=auth, **options)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return await super().send(request, **options)
        except OAuthError as error:
            raise Refused(f"OAuth failed: {error}") from None
