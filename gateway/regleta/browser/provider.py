"""What the pages need of the company's provider. `features.oidc` supplies it."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from regleta.calls import Person
from regleta.errors import RegletaError

CALLBACK = "/oidc/callback"
"""After `public_url`, the one redirect URI to register at the provider."""


class LoginRefused(RegletaError):
    """Trying the same again will not help. Its message is for the person."""


class ProviderUnavailable(RegletaError):
    """An outage, or a fault in the gateway's settings. It says nothing about the person."""

    refresh_token: str | None = None
    """To keep, if the provider had replaced the old one before it failed."""


class Proof(NamedTuple):
    person: Person
    refresh_token: str | None
    """A secret. Without one, the person's groups cannot be checked again."""


class Provider(Protocol):
    async def begin(self, browser: str, carry: str, *, offline: bool = True) -> str:
        """The URL of a login that only this browser can finish. `carry` is short, and anyone may read it.

        `offline` asks for a refresh token.
        """

    def carried(self, browser: str, query: Mapping[str, str]) -> str:
        """What the login that has come back with `query` was begun with."""

    async def finish(self, browser: str, query: Mapping[str, str]) -> Proof:
        """It works once."""

    async def refresh(self, proof: Proof) -> Proof:
        """The person as they are today, and the refresh token to keep."""
