"""The spec's security schemes, matched with the credentials in the settings."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urljoin

from regleta_openapi.domain.http import (
    HEADER_NAME,
    HEADER_VALUE,
    SpecError,
    is_reserved,
    origin_of,
    origin_text,
    shown,
)
from regleta_openapi.domain.references import Node, References


@dataclass(frozen=True)
class Login:
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Client:
    """An OAuth client, which trades its secret for access tokens."""

    id: str
    secret: str = field(repr=False)
    token_url: str | None
    scopes: tuple[str, ...] | None
    """None asks for those that each operation names."""
    audience: str | None


@dataclass(frozen=True)
class Credential:
    """Where in a request it goes, and its value or the client that fetches one."""

    location: str
    name: str
    value: str | Client = field(repr=False)


Configured = Mapping[str, str | Login | Client]


class Security:
    def __init__(self, configured: Configured, schemes: Node, references: References, server: str) -> None:
        """`server` is the API's address."""
        self._credentials: dict[str, Credential] = {}
        for name, given in configured.items():
            try:
                if name not in schemes.value:
                    known = ", ".join(schemes.value) or "none, so use `headers`"
                    raise SpecError(f"The spec has no security scheme of that name. It has {known}.")
                scheme = references.follow(schemes.inner(schemes.value[name]))
                self._credentials[name] = _credential(scheme, given, server)
            except SpecError as error:
                raise SpecError(f"credentials.{name}: {error}") from None
            except (AttributeError, LookupError, TypeError, ValueError):
                raise SpecError(f"credentials.{name}: Its security scheme is not valid OpenAPI.") from None

    @property
    def credentials(self) -> list[Credential]:
        return list(self._credentials.values())

    def choose(self, requirements: list[dict[str, Any]] | None) -> tuple[Credential, ...]:
        """The first alternative that the settings meet, or else meet in part: `headers` may have the rest."""
        known = self._credentials
        if requirements is None:
            # Many specs define a scheme and never say which operations need it.
            requirements = [dict.fromkeys(known)]
        usable = [each for each in requirements if each.keys() & known.keys()]
        chosen: dict[str, Any] = min(usable, key=lambda each: len(each.keys() - known.keys()), default={})
        found: dict[tuple[str, str], Credential] = {}
        for name, scopes in chosen.items():
            if credential := known.get(name):
                if isinstance(client := credential.value, Client) and client.scopes is None:
                    client = replace(client, scopes=tuple(sorted(map(str, scopes or ()))))
                    credential = replace(credential, value=client)
                found.setdefault((credential.location, credential.name), credential)
        return tuple(found.values())


def basic(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


def _credential(scheme: Node, given: str | Login | Client, server: str) -> Credential:
    kind = scheme.value["type"]
    kind = (scheme.value["scheme"] if kind == "http" else kind).lower()
    value: str | Client
    if kind == "apikey":
        return _api_key(scheme.value["in"], scheme.value["name"], given)
    if kind == "basic":
        if isinstance(given, str) and ":" in given:
            given = Login(*given.split(":", 1))
        if not isinstance(given, Login):
            raise SpecError('It is HTTP Basic, so write it as { username = "...", password = "..." }.')
        value = basic(given.username, given.password)
    elif kind not in ("bearer", "oauth2", "openidconnect"):
        raise SpecError(f"Its scheme, {kind}, is not supported. A fixed header can go in `headers`.")
    elif isinstance(given, Login):
        raise SpecError("It takes a token as a string, or a table with client_id and client_secret.")
    elif isinstance(given, Client):
        value = replace(given, token_url=given.token_url or _token_url(scheme, server))
    else:
        value = f"Bearer {_one_line(re.sub(r'(?i)^bearer +', '', given))}"
    return Credential("header", "Authorization", value)


def _api_key(location: str, name: str, given: str | Login | Client) -> Credential:
    if not isinstance(given, str):
        raise SpecError("It is an API key, so write it as a string.")
    routes = location == "header" and is_reserved(name) and name.lower() not in ("authorization", "cookie")
    if location != "query" and (
        location not in ("header", "cookie") or routes or not HEADER_NAME.fullmatch(name)
    ):
        raise SpecError(f"A key cannot be sent as the {location} {name!r}.")
    if location == "cookie" and ";" in given:
        raise SpecError("It is one cookie's value, so it cannot hold a semicolon.")
    return Credential(location, name, given if location == "query" else _one_line(given))


def _one_line(value: str) -> str:
    # Refused here, because the HTTP library's own complaint would quote the secret.
    if not HEADER_VALUE.fullmatch(value):
        raise SpecError("It is sent in a header, so it must be one line of ASCII.")
    return value


def _token_url(scheme: Node, server: str) -> str:
    flow = (scheme.value.get("flows") or {}).get("clientCredentials") or {}
    url = urljoin(f"{server}/", flow["tokenUrl"]) if flow.get("tokenUrl") else ""
    if not (origin := origin_of(url)):
        raise SpecError("The spec gives no tokenUrl for client credentials. Set token_url.")
    if origin_of(scheme.document) and origin != origin_of(server):
        raise SpecError(
            f"The spec asks for the client's secret at {origin_text(origin)}, which is not the API's origin, "
            "and a fetched spec cannot choose where credentials go. "
            f'If you trust that address, set token_url = "{shown(url)}".'
        )
    return url
