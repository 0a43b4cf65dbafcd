"""OAuth clients: those that register, and those that are named by the URL of a metadata document."""

import asyncio
import math
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.server.auth.errors import stringify_pydantic_error
from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import InvalidRedirectUriError, OAuthClientInformationFull
from pydantic import AnyUrl, ValidationError
from sqlalchemy import Connection, func, select

from regleta import __version__
from regleta.auth.authentication import digest_of
from regleta.auth.throttle import network_of
from regleta.errors import RegletaError, quoted, reason
from regleta.store import Store
from regleta.store.tables import clients, now, sign_ins
from regleta.system import is_loopback

MAX_BYTES = 16 * 1024
LONGEST_NAME = 200
LONGEST_URI = 1000
MOST_REDIRECTS = 20
MOST_UNUSED = 5000
MOST_IDLE_PER_OWNER = 100
BURST = 100
PER_SECOND = 5
"""At this rate a flood from the same address, as behind a proxy, leaves a person time to consent."""
DOCUMENT_MAX_AGE = 300

_UNUSED_FOR = timedelta(days=7)
_USED_FOR = timedelta(days=365)
_CURSOR = "cursor://anysphere.cursor-mcp/oauth/callback"
_REGISTERED_ID = re.compile(r"[0-9a-f-]{36}")
_DOCUMENT_URL = re.compile(
    r"https://[\w.:\[\]-]+(/(?!\.\.?(/|$))[\w.~%@:+=,-]*)+(\?[\w.~%@:+=,&/-]*)?", re.ASCII
)
_HOST = re.compile(r"[a-z0-9_.-]+|\[[0-9a-f:]+\]")
_KEPT = {"client_name", "redirect_uris", "grant_types"}
_MOST_ADDRESSES = 10_000
_MOST_DOCUMENTS = 256
_MOST_FETCHES = 8
_FETCH_TIMEOUT = 5


class UnknownClient(RegletaError):
    """Its message is for the person at the browser."""


class TryLater(RegletaError):
    """The same request may work in a moment, and has changed nothing."""

    def __init__(self, message: str, status: int = 503) -> None:
        super().__init__(message)
        self.status = status


class Client(OAuthClientInformationFull):
    secret_digest: str | None = None

    @property
    def name(self) -> str:
        """Without the characters that hide or reorder text."""
        name = "".join(filter(str.isprintable, self.client_name or "")).strip()
        return name[:LONGEST_NAME] or "An unnamed client"

    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        """Clients ask for all sorts. None gives anything: a token has its caller's grants."""
        return requested_scope.split() if requested_scope else None

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        # A program on the person's machine takes whatever port is free (RFC 8252).
        is_local = redirect_uri and is_loopback(redirect_uri.host or "")
        if not (
            redirect_uri and is_local and _portless(redirect_uri) in map(_portless, self.redirect_uris or ())
        ):
            redirect_uri = super().validate_redirect_uri(redirect_uri)
        if problem := _redirect_problem(redirect_uri):
            raise InvalidRedirectUriError(problem)
        return redirect_uri


def _portless(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.host, uri.path or "/", uri.query


def _redirect_problem(uri: AnyUrl) -> str | None:
    text, host = str(uri), uri.host or ""
    if len(text) > LONGEST_URI:
        return f"A redirect URI may have {LONGEST_URI} characters."
    if "#" in text or uri.username or uri.password:
        return f"The redirect URI {quoted(text)} may have no fragment, user or password."
    is_safe = uri.scheme == "https" or (uri.scheme == "http" and is_loopback(host))
    if text != _CURSOR and not (is_safe and _HOST.fullmatch(host)):
        return f"The redirect URI {quoted(text)} must be https, or http on localhost."
    return None


class _Rate:
    """A burst for each address, then a steady rate. Refusals do not count, so a flood leaves no debt."""

    def __init__(self) -> None:
        self._left = OrderedDict[str, tuple[float, float]]()

    def spend(self, network: str) -> None:
        moment = time.monotonic()
        left, counted_at = self._left.get(network, (BURST, moment))
        if (left := min(left + (moment - counted_at) * PER_SECOND, BURST)) < 1:
            raise TryLater("Too many new clients have come from this address. Try again in a moment.", 429)
        self._left[network] = left - 1, moment
        self._left.move_to_end(network)
        if len(self._left) > _MOST_ADDRESSES:
            self._left.popitem(last=False)


class Clients:
    def __init__(self, store: Store, document_hosts: Callable[[], Collection[str]]) -> None:
        self._store = store
        self._document_hosts = document_hosts
        self._documents = OrderedDict[str, tuple[float, Client]]()
        self._fetching = anyio.Semaphore(_MOST_FETCHES)
        self._rate = _Rate()

    async def register(self, client: OAuthClientInformationFull, address: str) -> None:
        uris = client.redirect_uris or []
        if not 0 < len(uris) <= MOST_REDIRECTS:
            raise RegistrationError("invalid_redirect_uri", f"Give 1 to {MOST_REDIRECTS} redirect_uris.")
        if problem := next(filter(None, map(_redirect_problem, uris)), None):
            raise RegistrationError("invalid_redirect_uri", problem)
        if len(client.client_name or "") > LONGEST_NAME:
            raise RegistrationError("invalid_client_metadata", f"A name may have {LONGEST_NAME} characters.")
        self._rate.spend(network := network_of(address))
        row = {
            "id": client.client_id,
            "secret_digest": client.client_secret and digest_of(client.client_secret),
            "details": client.model_dump(mode="json", include=_KEPT),
            "address": network,
            "expires_at": now() + _UNUSED_FOR,
        }
        await self._store.write(_add, row)

    async def known(self, client_id: str) -> Client | None:
        """Enough to trade a code or token. No document is read, so its host's outage signs nobody out."""
        if self._is_document(client_id):
            return Client(client_id=client_id)
        # Anyone can ask, so this keeps out of the threads that read revocations.
        return await self._store.search(_get, client_id) if _REGISTERED_ID.fullmatch(client_id) else None

    async def described(self, client_id: str, address: str) -> Client:
        """With its name and redirect URIs."""
        if self._is_document(client_id):
            return await self._document(client_id, address)
        if client := await self.known(client_id):
            return client
        if client_id.startswith(("https:", "http:")):
            raise UnknownClient(
                f"The client {quoted(client_id)} is not an https URL at one of client_metadata_hosts. "
                "Ask the gateway's admin to add its host."
            )
        raise UnknownClient(
            "This client is not registered here. Remove the server from the client, and add it again."
        )

    def _is_document(self, client_id: str) -> bool:
        if len(client_id) > LONGEST_URI or not _DOCUMENT_URL.fullmatch(client_id):
            return False
        return client_id.split("/")[2].lower() in self._document_hosts()

    async def _document(self, url: str, address: str) -> Client:
        fetched, client = self._documents.get(url, (-math.inf, None))
        if client and time.monotonic() - fetched < DOCUMENT_MAX_AGE:
            return client
        self._rate.spend(network_of(address))
        try:
            with anyio.fail_after(_FETCH_TIMEOUT):
                async with self._fetching:
                    client = _client_in(await _fetch(url), url)
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise TryLater(f"The client's document, {quoted(url)}, cannot be read. {reason(error)}") from None
        self._documents[url] = time.monotonic(), client
        if len(self._documents) > _MOST_DOCUMENTS:
            self._documents.popitem(last=False)
        return client


async def _fetch(url: str) -> bytes:
    """No redirect is followed, and TLS proves that whoever answers is the listed host."""
    headers = {
        "User-Agent": f"regleta/{__version__}",
        "Accept": "application/json",
        "Accept-Encoding": "identity",
    }
    # A new client reads the certificates from disk.
    http = await asyncio.to_thread(httpx2.AsyncClient, headers=headers)
    async with http, http.stream("GET", url) as response:
        if response.status_code != 200:
            raise UnknownClient(f"The client's document, {quoted(url)}, answers {response.status_code}.")
        body = b""
        async for chunk in response.aiter_raw():
            if len(body := body + chunk) > MAX_BYTES:
                raise UnknownClient(f"The client's document is larger than {MAX_BYTES // 1024} KB.")
        return body


def _client_in(document: bytes, url: str) -> Client:
    """It is a public client, whatever else it would prefer: PKCE protects its codes."""
    try:
        said = OAuthClientInformationFull.model_validate_json(document)
    except ValidationError as error:
        raise UnknownClient(
            f"The client's document is not valid. {stringify_pydantic_error(error)}"
        ) from None
    if said.client_id != url:
        raise UnknownClient(f"The client's document at {quoted(url)} has another client_id.")
    return Client(
        client_id=url, client_name=said.client_name or urlsplit(url).netloc, redirect_uris=said.redirect_uris
    )


def _get(connection: Connection, client_id: str) -> Client | None:
    row = connection.execute(select(clients).where(clients.c.id == client_id)).first()
    return Client(client_id=client_id, secret_digest=row.secret_digest, **row.details) if row else None


def _add(connection: Connection, row: dict[str, Any]) -> None:
    """Past the limit, the address with the most unused loses its oldest, so a flood hurts itself."""
    connection.execute(clients.insert().values(row))
    it, count = clients.c, func.count()
    unused = it.address.is_not(None)
    if connection.execute(select(count).where(unused)).scalar_one() > MOST_UNUSED:
        by_address = select(it.address).where(unused).group_by(it.address)
        fullest = connection.scalar(by_address.order_by(count.desc(), func.min(it.expires_at)).limit(1))
        oldest = select(it.id).where(it.address == fullest).order_by(it.expires_at).limit(1)
        connection.execute(clients.delete().where(it.id.in_(oldest)))


def keep(connection: Connection, client_id: str, owner: str) -> None:
    """Someone uses this client, so no stranger's registration pushes it out."""
    it = clients.c
    used = clients.update().where(it.id == client_id)
    connection.execute(used.values(address=None, owner=owner, expires_at=now() + _USED_FOR))
    in_use = select(sign_ins.c.id).where(sign_ins.c.client == it.id).exists()
    idle = select(it.id).where(it.owner == owner, ~in_use).order_by(it.expires_at.desc())
    if surplus := connection.scalars(idle.offset(MOST_IDLE_PER_OWNER)).all():
        connection.execute(clients.delete().where(it.id.in_(surplus)))
