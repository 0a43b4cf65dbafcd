"""What the account page shows, and the shapes in which other features supply it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from markupsafe import Markup
from starlette.responses import Response

from regleta.auth.authentication import digest_of
from regleta.browser.identification import KEY_FIELD
from regleta.browser.pages import ANY_SITE, Browser, alert, html, joined
from regleta.calls import Caller


class Account(Protocol):
    @property
    def mount(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def connected(self) -> bool: ...
    @property
    def since(self) -> datetime | None: ...
    @property
    def problem(self) -> str | None: ...


class Client(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def destination(self) -> str: ...
    @property
    def created_at(self) -> datetime: ...


def sign_in_page(browser: Browser, problem: str | None, status: int, *, has_provider: bool) -> Response:
    button = html(
        '<button class="{style}">Sign in with your key</button>', style="" if has_provider else "primary"
    )
    ways = browser.form("/account/sign-in", KEY_FIELD + button)
    if has_provider:
        ways = html(
            "{provider}<details{is_open}><summary>I have a key</summary>{key}</details>",
            provider=browser.form(
                "/account/sign-in", html('<button class="primary">Sign in with your company</button>')
            ),
            is_open=" open" if browser.request.url.path == "/account/sign-in" else "",
            key=ways,
        )
    body = html(
        '<p class="muted">Sign in to connect your own accounts, and to see which clients act for you.</p>'
        '{problem}<div class="card">{ways}</div>',
        problem=alert(problem),
        ways=ways,
    )
    return browser.page("Sign in", body, status, leads_to=ANY_SITE if has_provider else ())


class Overview:
    """The page of someone who has signed in."""

    def __init__(self, browser: Browser, caller: Caller) -> None:
        self._browser = browser
        self._caller = caller

    def page(
        self, accounts: Sequence[Account], clients: Sequence[Client] | None, problem: str | None, status: int
    ) -> Response:
        """`clients` is None where the gateway signs none in."""
        parts = [self._who(), alert(problem)]
        parts.append(
            _section(
                "Your accounts",
                list(map(self._account, accounts)),
                "These servers act as you. Nobody else can use what you connect.",
                "None of the servers that you may use needs an account of your own.",
            )
        )
        if clients is not None:
            parts.append(
                _section(
                    "Signed-in clients",
                    list(map(self._client, clients)),
                    "These apps can use the gateway as you. Each chose its own name.",
                    "No client is signed in as you.",
                )
            )
        leads_away = any(account.kind == "oauth" for account in accounts)
        return self._browser.page("Your account", joined(parts), status, leads_to=ANY_SITE * leads_away)

    def _who(self) -> Markup:
        return html(
            '<div class="row"><p class="grows">Signed in as <strong><bdi>{name}</bdi></strong></p>'
            "{out}</div>",
            name=self._caller.agent.name,
            out=self._browser.form("/account/sign-out", html("<button>Sign out</button>")),
        )

    def _account(self, account: Account) -> Markup:
        mount = account.mount
        disconnect = self._form("disconnect", _button("Disconnect", mount), mount=mount)
        if account.connected:
            state = html('<span class="badge good">Connected</span>')
            detail = html("<small>Since {since}</small>", since=_time(account.since)) if account.since else ""
            return _card(mount, detail, state + disconnect)
        state = html('<span class="badge">Not connected</span>')
        below = Markup()
        if account.problem:
            state = html('<span class="badge warn">Needs attention</span>') + disconnect
            below = html('<p class="notice warn">{problem}</p>', problem=account.problem)
        connect = _button("Connect", mount, "primary")
        if account.kind == "oauth":
            return _card(mount, "", state + self._form("connect", connect, mount=mount), below)
        field = html(
            '<label for="token-{mount}">Your token for {mount}</label><div class="row">'
            '<input class="grows" id="token-{mount}" name="token" type="password" required '
            'autocomplete="off">{connect}</div><small>It is stored encrypted, and never shown again.</small>',
            mount=mount,
            connect=connect,
        )
        return _card(mount, "", state, below + self._form("connect", field, mount=mount))

    def _client(self, client: Client) -> Markup:
        detail = html(
            "<small>At <bdi>{destination}</bdi>, since {since}</small>",
            destination=client.destination,
            since=_time(client.created_at),
        )
        end = self._form("end-client", _button("End access", f"for {client.name}"), client=client.id)
        return _card(client.name, detail, end)

    def _form(self, action: str, content: Markup, **hidden: str) -> Markup:
        return self._browser.form(f"/account/{action}", content, hidden | {"owner": owner_mark(self._caller)})


def owner_mark(caller: Caller) -> str:
    """In each form, so that a tab left open does not act for whoever signs in next."""
    return digest_of(caller.identity)


def _section(title: str, cards: list[Markup], lead: str, if_empty: str) -> Markup:
    return html(
        '<section><h2>{title}</h2><p class="muted">{text}</p>{cards}</section>',
        title=title,
        text=lead if cards else if_empty,
        cards=joined(cards),
    )


def _card(title: str, detail: str, beside: Markup, below: str = "") -> Markup:
    return html(
        '<article class="card"><div class="row"><div class="grows"><h3><bdi>{title}</bdi></h3>{detail}</div>'
        "{beside}</div>{below}</article>",
        title=title,
        detail=detail,
        beside=beside,
        below=below,
    )


def _button(action: str, subject: str, style: str = "") -> Markup:
    """A screen reader lists buttons out of context, so it is told the subject too."""
    return html(
        '<button class="{style}" aria-label="{action} {subject}">{action}</button>',
        style=style,
        action=action,
        subject=subject,
    )


def _time(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"
