"""`/account`, where a person sees and ends their own accounts and signed-in clients.

No link to it names anyone. Whoever opens one signs in as themselves, so a forwarded link gives nothing away.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from regleta.auth.authentication import Login
from regleta.browser.identification import Identification
from regleta.browser.pages import Browser, Handler, PageError, page_route, small_body
from regleta.browser.provider import CALLBACK, Proof
from regleta.browser.sessions import Sessions
from regleta.calls import Caller
from regleta.encryption import VaultError
from regleta.errors import CallFailed, Conflict, Forbidden, NotFound, RegletaError, quoted
from regleta.extensions import Extension
from regleta.features.account_page.views import Account, Client, Overview, owner_mark, sign_in_page
from regleta.runtime.registry import Registry
from regleta.store import Store, StoreError
from regleta.transports.http import refusal
from regleta.transports.messages import BadMessage, json_of

PAGE = "/account"
_API = "/account/api/mounts/"
_CONNECT_LINK = "/account/connect/"
_OAUTH_CALLBACK = "/account/callback/"
_STATUSES = {Forbidden: 403, NotFound: 404, Conflict: 409, CallFailed: 503, VaultError: 503}


class Accounts(Protocol):
    """People's own credentials. Each call checks that the caller may use the mount."""

    def accounts(self, caller: Caller) -> Sequence[Account]: ...
    async def store_token(self, caller: Caller, mount: str, token: str) -> None: ...
    async def begin(self, caller: Caller, mount: str, *, session: str, base_url: str) -> str: ...
    async def finish(self, caller: Caller, callback_url: str, *, session: str) -> str: ...
    async def disconnect(self, caller: Caller, mount: str) -> None: ...


class Clients(Protocol):
    async def clients_of(self, caller: Caller) -> Sequence[Client]: ...
    async def sign_out(self, caller: Caller, id: str, /) -> bool: ...


Action = Callable[[Browser, Caller, dict[str, str]], Awaitable[str | None]]
"""What a form does. It may give a URL to go on to."""


class AccountPage(Extension):
    def __init__(
        self,
        store: Store,
        registry: Registry,
        identification: Identification,
        accounts: Callable[[], Accounts | None],
        clients: Callable[[], Clients | None],
    ) -> None:
        """Either of `accounts` and `clients` may be off, until a reload turns it on."""
        self._registry = registry
        self._identification = identification
        self._accounts = accounts
        self._clients = clients
        self._sessions = Sessions(store, registry)
        identification.on_return("account", self._back_from_provider)
        route = partial(page_route, lambda: registry.settings.public_url)

        def form(handler: Handler) -> ASGIApp:
            # A refused form stays in the address bar, from where it may be opened again.
            return route(POST=handler, GET=self._to_page)

        self._oauth_callback = route(GET=self._finish_connecting)
        self._routes = {
            PAGE: route(GET=self._show),
            f"{PAGE}/": route(GET=self._to_page),
            f"{PAGE}/sign-in": form(self._sign_in),
            f"{PAGE}/sign-out": form(self._sign_out),
            f"{PAGE}/connect": form(partial(self._act, self._connect)),
            f"{PAGE}/disconnect": form(partial(self._act, self._disconnect)),
            f"{PAGE}/end-client": form(partial(self._act, self._end_client)),
            CALLBACK: route(GET=identification.callback),
        }

    def keyless_route(self, path: str) -> ASGIApp | None:
        if path.startswith(_API):
            return self._serve_api
        if path.startswith(_CONNECT_LINK):
            return self._routes[PAGE]
        return self._oauth_callback if path.startswith(_OAUTH_CALLBACK) else self._routes.get(path)

    # Signing in and out.

    async def _sign_in(self, browser: Browser) -> Response:
        fields = await browser.submitted()
        try:
            if "key" not in fields:
                url = await self._identification.provider_url(browser, "account", "", offline=False)
                return browser.redirect(url)
            login = await self._identification.by_key(browser, fields["key"])
        except PageError as error:
            return self._sign_in_page(browser, str(error), error.status)
        await self._sessions.start(browser, login.caller, login.key)
        return browser.redirect(PAGE)

    async def _back_from_provider(self, browser: Browser, _: str, caller: Caller, __: Proof) -> Response:
        await self._sessions.start(browser, caller)
        return browser.redirect(PAGE)

    async def _sign_out(self, browser: Browser) -> Response:
        await browser.submitted()
        await self._sessions.end(browser)
        return browser.redirect(PAGE)

    async def _visitor(self, browser: Browser) -> Caller | None:
        login = await self._bearer(browser)
        return login.caller if login else await self._sessions.caller(browser)

    async def _bearer(self, browser: Browser) -> Login | None:
        """Other schemes are left to a proxy that asks for a password of its own."""
        scheme, _, key = browser.request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        return await self._identification.by_bearer(browser, key.strip())

    def _sign_in_page(self, browser: Browser, problem: str | None = None, status: int = 200) -> Response:
        return sign_in_page(browser, problem, status, has_provider=self._identification.provider is not None)

    # The page and its forms.

    async def _to_page(self, browser: Browser) -> Response:
        return browser.redirect(PAGE)

    async def _show(self, browser: Browser) -> Response:
        if caller := await self._visitor(browser):
            return await self._overview(browser, caller)
        # The provider sends people back to public_url, so their cookies must be that host's.
        # The mark ends the loop behind a proxy that replaces the Host header.
        request, home = browser.request, self._base_url(browser)
        is_elsewhere = request.url.hostname != urlsplit(home).hostname
        if self._identification.provider and is_elsewhere and "moved" not in request.query_params:
            return browser.redirect(f"{home}{PAGE}?moved")
        return self._sign_in_page(browser)

    async def _overview(
        self, browser: Browser, caller: Caller, error: RegletaError | None = None
    ) -> Response:
        accounts, clients = self._accounts(), self._clients()
        status, problem = _explained(error) if error else (200, None)
        return Overview(browser, caller).page(
            accounts.accounts(caller) if accounts else [],
            await clients.clients_of(caller) if clients else None,
            problem,
            status,
        )

    async def _act(self, action: Action, browser: Browser) -> Response:
        fields = await browser.submitted()
        if not (caller := await self._visitor(browser)):
            return self._sign_in_page(browser, "Your session has ended, so nothing was changed.", 401)
        try:
            if fields.get("owner") != owner_mark(caller):
                raise Conflict("Someone else has signed in since that page was opened. Nothing was changed.")
            return browser.redirect(await action(browser, caller, fields) or PAGE)
        except RegletaError as error:
            return await self._overview(browser, caller, error)

    async def _connect(self, browser: Browser, caller: Caller, fields: dict[str, str]) -> str | None:
        accounts, mount = self._required_accounts(), fields.get("mount", "")
        if "token" not in fields:
            return await accounts.begin(caller, mount, session=browser.id, base_url=self._base_url(browser))
        await accounts.store_token(caller, mount, fields["token"])
        return None

    async def _finish_connecting(self, browser: Browser) -> Response:
        """Only the person who began it can, in the same browser, as anyone can be sent the server's link."""
        if not (caller := await self._visitor(browser)):
            problem = "Nothing was connected, as you are not signed in here. Sign in, then choose Connect."
            return self._sign_in_page(browser, problem, 401)
        url = browser.request.url
        try:
            await self._required_accounts().finish(
                caller, f"{self._base_url(browser)}{url.path}?{url.query}", session=browser.id
            )
        except RegletaError as error:
            return await self._overview(browser, caller, error)
        return browser.redirect(PAGE)

    async def _disconnect(self, _: Browser, caller: Caller, fields: dict[str, str]) -> None:
        await self._required_accounts().disconnect(caller, fields.get("mount", ""))

    async def _end_client(self, browser: Browser, caller: Caller, fields: dict[str, str]) -> None:
        if (login := await self._bearer(browser)) and login.delegated:
            raise Forbidden("One client cannot end another's access. Sign in to this page yourself.")
        if clients := self._clients():
            await clients.sign_out(caller, fields.get("client", ""))

    def _required_accounts(self) -> Accounts:
        if accounts := self._accounts():
            return accounts
        raise NotFound("No server of this gateway takes an account of your own.")

    def _base_url(self, browser: Browser) -> str:
        return (self._registry.settings.public_url or str(browser.request.base_url)).rstrip("/")

    # The API. It takes no cookie, so no other site can make a browser use it.

    async def _serve_api(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._change_account(Browser(Request(scope, receive), None))
        except RegletaError as error:
            response = refusal(*_explained(error))
        except ClientDisconnect:
            return
        response.headers["Cache-Control"] = "no-store"
        await response(scope, receive, send)

    async def _change_account(self, browser: Browser) -> Response:
        request = browser.request
        # Read first, so that a slow body does not outlast a revoked key.
        body = await small_body(request)
        if not (login := await self._bearer(browser)):
            return refusal(401, "This needs your key or token. Send it as 'Authorization: Bearer <key>'.")
        caller, mount = login.caller, request.scope["path"].removeprefix(_API)
        if request.method == "PUT":
            given = json_of(body, request.headers.get("content-type", ""))
            if not isinstance(given, dict) or not isinstance(token := given.get("token"), str):
                return refusal(422, 'Send {"token": "..."}, with your token as a string.')
            await self._required_accounts().store_token(caller, mount, token)
        elif request.method == "DELETE":
            await self._required_accounts().disconnect(caller, mount)
        else:
            return refusal(405, f"Use PUT or DELETE, not {quoted(request.method)}.", {"Allow": "PUT, DELETE"})
        return JSONResponse({"mount": mount, "connected": request.method == "PUT"})


def _explained(error: RegletaError) -> tuple[int, str]:
    if isinstance(error, StoreError):
        return 503, "The gateway cannot reach its store. Try again in a moment."
    if isinstance(error, PageError | BadMessage):
        return error.status, str(error)
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400), str(error)
