"""The `[oidc]` table: whose tokens stand in for keys."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from regleta.settings.mounts import Table, Url


def _check_issuer(issuer: str) -> str:
    parts = urlsplit(issuer)
    if "@" in parts.netloc or "?" in issuer or "#" in issuer or "/.well-known/" in parts.path:
        raise ValueError("an issuer is its tokens' iss claim: a URL with no user, query or /.well-known part")
    return issuer


class OidcConfig(Table):
    issuer: Annotated[Url, AfterValidator(_check_issuer)]
    audience: str = Field(min_length=1)
    claim: str = Field("sub", min_length=1)
