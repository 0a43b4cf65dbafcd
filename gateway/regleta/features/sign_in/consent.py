"""The pages on which a person lets a client in. Nothing is stored until they have proved who they are."""

import base64
import re
import time
from typing import Any, cast
from urllib.parse import parse_qsl, urlsplit

from markupsafe import Markup
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.provider import AuthorizationParams, AuthorizeError, construct_redirect_uri
from pydantic import BaseModel
from starlette.responses import Response

from regleta.auth.authentication import digest_of
from regleta.browser.identification import KEY_FIELD, Identification
from regleta.browser.pages import ANY_SITE, Browser, PageError, alert, html
from regleta.browser.provider import Proof
from regleta.calls import Caller
from regleta.encryption import VaultError
from regleta.features.sign_in.clients import Client, Clients, TryLater, UnknownClient
from regleta.features.sign_in.endpoints import address_of, resource_problem
from regleta.features.sign_in.issuing import TokenIssuer
from regleta.features.sign_in.records import Evidence, Request
from regleta.features.sign_in.tokens import Signer, new_sign_in_id
from regleta.runtime.registry import Registry
from regleta.store.tables import now
from regleta.system import is_loopback
from regleta.transports.messages import parse_json

PATH = "/consent"
SECONDS_TO_DECIDE = 900

_LONGEST_TICKET = 3900
"""It waits in a cookie while the person is at the provider."""
_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_NOT_VALID = "The client's request is not valid."
_START_AGAIN = "Start again from your client."


class _Ticket(BaseModel):
    """An authorization request that has been checked. It is signed for the browser that made it."""

    id: str
    client: str
    state: str | None
    request: Request
    expires: int


class _Asking:
    """The SDK's provider for one authorization request."""

    def __init__(self, client: Client, issuer: str, signer: Signer, browser: Browser) -> None:
        self._client = client
        self._issuer = issuer
        self._signer = signer
        self._browser = browser
        self.ticket: str | None = None

    async def get_client(self, client_id: str) -> Client:
        return self._client

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        if problem := resource_problem(params.resource, self._issuer):
            raise AuthorizeError("invalid_target", problem)
        if not _CHALLENGE.fullmatch(params.code_challenge):
            raise AuthorizeError("invalid_request", "code_challenge must be a SHA-256 in unpadded base64url.")
        request = Request(
            issuer=self._issuer,
            client_name=client.name,
            redirect_uri=str(params.redirect_uri),
            redirect_uri_was_given=params.redirect_uri_provided_explicitly,
            code_challenge=params.code_challenge,
            scopes=params.scopes or [],
        )
        expires = int(time.time()) + SECONDS_TO_DECIDE
        ticket = _Ticket(
            id=new_sign_in_id(), client=client.client_id, state=params.state, request=request, expires=expires
        )
        text = base64.urlsafe_b64encode(ticket.model_dump_json().encode()).decode().rstrip("=")
        if len(text) > _LONGEST_TICKET:
            raise AuthorizeError("invalid_request", "state, scope and redirect_uri are too long together.")
        self.ticket = self._signer.sign(f"consent {self._browser.id}", text)
        return PATH


class Consent:
    def __init__(
        self,
        registry: Registry,
        clients: Clients,
        issuer: TokenIssuer,
        signer: Signer,
        people: Identification,
    ) -> None:
        self._registry = registry
        self._clients = clients
        self._issuer = issuer
        self._signer = signer
        self._people = people
        people.on_return("consent", self._returned, self._declined)

    async def authorize(self, browser: Browser) -> Response:
        """The authorization endpoint, whose answer is the consent page."""
        request, url = browser.request, self._registry.settings.public_url or ""
        try:
            client = await self._clients.described(
                request.query_params.get("client_id", ""), address_of(request)
            )
        except UnknownClient as error:
            raise PageError(str(error)) from None
        except TryLater as error:
            raise PageError(str(error), error.status) from None
        asking = _Asking(client, url, self._signer, browser)
        answer = await AuthorizationHandler(cast(Any, asking)).handle(request)
        if asking.ticket:
            return self._page(browser, asking.ticket)
        if not (location := answer.headers.get("location")):
            raise PageError(f"{_NOT_VALID} {parse_json(bytes(answer.body))['error_description']}")
        back = construct_redirect_uri(location, iss=url)
        if _is_local(back):
            return browser.redirect(back)
        # Anyone can register any site, so a redirect would lend it the gateway's good name (RFC 9700).
        why = dict(parse_qsl(urlsplit(back).query)).get("error_description", "")
        return _not_signed_in(browser, f"{_NOT_VALID} {why}", back, 400)

    async def decide(self, browser: Browser) -> Response:
        fields = await browser.submitted()
        ticket = self._opened(browser, signed := fields.get("ticket", ""))
        if "deny" in fields:
            return _back(browser, ticket, error="access_denied", error_description="The person said no.")
        if self._people.provider:
            browser.set_cookie(f"consent-{ticket.id}", signed, SECONDS_TO_DECIDE)
            return browser.redirect(await self._people.provider_url(browser, "consent", ticket.id))
        key = fields.get("key", "").strip()
        try:
            login = await self._people.by_key(browser, key)
        except PageError as error:
            return self._page(browser, signed, error)
        return await self._grant(
            browser, ticket, login.caller, Evidence(key_digest=digest_of(key), checked_at=now())
        )

    async def _returned(self, browser: Browser, ticket_id: str, caller: Caller, proof: Proof) -> Response:
        ticket = self._from_cookie(browser, ticket_id)
        try:
            evidence = await self._issuer.evidence(ticket.id, proof)
        except VaultError as error:
            raise PageError(str(error), 503) from None
        return await self._grant(browser, ticket, caller, evidence)

    async def _declined(self, browser: Browser, ticket_id: str, why: str) -> Response:
        """A page, as few clients show an error's description."""
        link = _answer_url(self._from_cookie(browser, ticket_id), error="access_denied")
        return _not_signed_in(browser, why, link, 403)

    async def _grant(self, browser: Browser, ticket: _Ticket, caller: Caller, proof: Evidence) -> Response:
        if code := await self._issuer.new_code(ticket.id, ticket.client, ticket.request, caller, proof):
            return _back(browser, ticket, code=code)
        raise PageError(f"This request has been answered already. {_START_AGAIN}")

    def _from_cookie(self, browser: Browser, ticket_id: str) -> _Ticket:
        signed = browser.cookie(name := f"consent-{ticket_id}")
        browser.delete_cookie(name)
        return self._opened(browser, signed or "")

    def _opened(self, browser: Browser, signed: str) -> _Ticket:
        if text := self._signer.verified(f"consent {browser.id}", signed):
            ticket = _Ticket.model_validate_json(base64.urlsafe_b64decode(text + "=="))
            if ticket.expires > time.time():
                return ticket
        raise PageError(f"This request has expired, or was made in another browser. {_START_AGAIN}")

    def _page(self, browser: Browser, signed: str, problem: PageError | None = None) -> Response:
        ticket = self._opened(browser, signed)
        controls = html(
            '{key}<p class="row"><button class="primary">{allow}</button> '
            '<button name="deny" value="yes" formnovalidate>Deny</button></p>',
            key="" if self._people.provider else KEY_FIELD,
            allow="Allow and sign in" if self._people.provider else "Allow",
        )
        body = (
            _description(ticket)
            + alert(str(problem or ""))
            + browser.form(PATH, controls, {"ticket": signed})
        )
        # A client's redirect URI may lead on, as may a provider, and Chrome checks every step.
        onward = {*ANY_SITE, f"{urlsplit(ticket.request.redirect_uri).scheme}:"}
        return browser.page(
            "Allow this client?", body, problem.status if problem else 200, leads_to=sorted(onward)
        )


def _is_local(uri: str) -> bool:
    return uri.startswith("cursor:") or is_loopback(urlsplit(uri).hostname or "")


def _not_signed_in(browser: Browser, why: str, link: str, status: int) -> Response:
    body = html(
        '{why}<p><a href="{link}">Go back to your client</a>, at {host}</p>',
        why=alert(why),
        link=link,
        host=urlsplit(link).hostname,
    )
    return browser.page("You are not signed in", body, status)


def _description(ticket: _Ticket) -> Markup:
    request = ticket.request
    publisher = urlsplit(ticket.client).hostname
    return html(
        "<p><strong><bdi>{name}</bdi></strong> asks to act as you at {issuer}. "
        '<span class="muted">{source}</span></p>'
        '<div class="card"><p>It can use every tool that you can, and your connected accounts.</p>{scopes}'
        "<p>Access goes to <strong>{destination}</strong>, at <code>{redirect_uri}</code></p></div>"
        "<p>Allow it only if you have just asked this client to connect.</p>",
        name=request.client_name,
        issuer=request.issuer,
        source=f"Its name comes from {publisher}." if publisher else "It chose that name itself.",
        scopes=html("<p>Scopes: <code>{it}</code></p>", it=" ".join(request.scopes))
        if request.scopes
        else "",
        destination="a program on this computer" if _is_local(request.redirect_uri) else request.destination,
        redirect_uri=request.redirect_uri,
    )


def _answer_url(ticket: _Ticket, **answer: str) -> str:
    request = ticket.request
    return construct_redirect_uri(request.redirect_uri, **answer, state=ticket.state, iss=request.issuer)


def _back(browser: Browser, ticket: _Ticket, **answer: str) -> Response:
    return browser.redirect(_answer_url(ticket, **answer))
