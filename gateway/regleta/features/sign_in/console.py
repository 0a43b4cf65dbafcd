"""Signs admins and approvers in to the console through the company's provider.

The console sends its session as a bearer token, like a key, so no other site can make a browser use it.
A cookie only carries the session from the provider's callback to the console's tab, once.
"""

import secrets
from urllib.parse import quote, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from regleta.auth.authentication import CannotCheck, InvalidToken, Login
from regleta.browser.identification import Identification
from regleta.browser.pages import Browser, PageError, page_route
from regleta.browser.provider import Proof
from regleta.browser.sessions import Sessions
from regleta.calls import Caller, Outcome
from regleta.masking import TOKEN_PREFIX
from regleta.runtime.registry import Registry
from regleta.store import Store, StoreError, audit
from regleta.store.tables import now
from regleta.transports.http import refusal

PREFIX = f"{TOKEN_PREFIX}console_"

_SIGN_IN = "/admin/sign-in"
_COOKIE = "console"
_COOKIE_SECONDS = 60
_LONGEST_ROUTE = 500
_STORE_IS_DOWN = "The gateway cannot reach its store. Try again in a moment."


class ConsoleSignIn:
    def __init__(self, store: Store, registry: Registry, identification: Identification) -> None:
        self._store = store
        self._registry = registry
        self._identification = identification
        self._sessions = Sessions(store, registry)
        identification.on_return("console", self._back_from_provider)
        self.routes: dict[str, ASGIApp] = {
            _SIGN_IN: page_route(self._url, GET=self._begin),
            "/admin/session": self._serve_session,
        }

    async def identify(self, token: str) -> Login:
        """The store is asked each time, so a session that has been ended stops at once on every replica."""
        try:
            session = await self._sessions.find(token)
        except StoreError:
            raise CannotCheck(_STORE_IS_DOWN) from None
        if not session:
            raise InvalidToken("The session has ended. Sign in again.")
        if not _has_business(session.caller):
            raise InvalidToken("You are no longer an admin or an approver.")
        return Login(
            session.caller,
            token_holds=lambda: now() < session.expires_at,
            credential="console",
            admin_only=True,
        )

    async def _begin(self, browser: Browser) -> Response:
        request = browser.request
        route = request.query_params.get("to", "")
        route = route if len(route) <= _LONGEST_ROUTE else ""
        # The provider sends people back to public_url, so their cookies must be that host's.
        # The mark ends the loop behind a proxy that replaces the Host header.
        if request.url.hostname != urlsplit(self._url()).hostname and "moved" not in request.query_params:
            return browser.redirect(f"{self._url()}{_SIGN_IN}?{urlencode({'to': route, 'moved': 1})}")
        url = await self._identification.provider_url(browser, "console", route, offline=False)
        return browser.redirect(url)

    async def _back_from_provider(self, browser: Browser, route: str, caller: Caller, _: Proof) -> Response:
        if not _has_business(caller):
            problem = f"You signed in as {caller.agent}, who is neither an admin nor an approver."
            await self._note(caller, "sign-in", problem, "denied")
            raise PageError(problem, 403)
        code = secrets.token_urlsafe(32)
        await self._sessions.add(_pending(code), caller)
        await self._note(caller, "sign-in", "At the provider.")
        browser.set_cookie(_COOKIE, code, _COOKIE_SECONDS)
        # As a fragment, whatever a link has put in `route` cannot lead away from the console.
        return browser.redirect(f"/admin?signed-in#{quote(route, safe='/?=&%+*')}")

    async def _serve_session(self, scope: Scope, receive: Receive, send: Send) -> None:
        browser = Browser(Request(scope, receive), self._url())
        try:
            if scope["method"] == "POST":
                response = await self._hand_over(browser)
            elif scope["method"] == "DELETE":
                response = await self._sign_out(browser)
            else:
                response = refusal(405, "Use POST or DELETE.", {"Allow": "POST, DELETE"})
        except StoreError:
            response = refusal(503, _STORE_IS_DOWN)
        await browser.finished(response)(scope, receive, send)

    async def _hand_over(self, browser: Browser) -> Response:
        if browser.request.headers.get("origin") != self._url():
            return refusal(403, "Only the console at public_url can finish signing in.")
        code, token = browser.cookie(_COOKIE), PREFIX + secrets.token_urlsafe(42)
        browser.delete_cookie(_COOKIE)
        if code and await self._sessions.move(_pending(code), token):
            return JSONResponse({"token": token})
        return refusal(401, "Signing in took too long, or cookies are blocked. Try again.")

    async def _sign_out(self, browser: Browser) -> Response:
        token = browser.request.headers.get("authorization", "").removeprefix("Bearer ")
        if token.startswith(PREFIX) and (session := await self._sessions.find(token)):
            await self._sessions.remove(token)
            await self._note(session.caller, "sign-out", "They signed out.")
        return Response(status_code=204)

    async def _note(self, caller: Caller, change: str, detail: str, outcome: Outcome = "ok") -> None:
        entry = audit.Entry.of_change(caller.agent.name, change, "console", detail, outcome)
        await self._store.write(audit.add, [entry])

    def _url(self) -> str:
        return self._registry.settings.public_url or ""


def _has_business(caller: Caller) -> bool:
    return caller.grants.admin or bool(caller.grants.approves)


def _pending(code: str) -> str:
    """Until the console has traded it, it serves as no token."""
    return f"pending {code}"
