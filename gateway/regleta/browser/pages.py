"""Pages with plain forms and no script: their frame, their cookies, and the check against forged forms."""

import base64
import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping
from importlib.resources import files
from urllib.parse import parse_qsl

from markupsafe import Markup
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta.errors import RegletaError
from regleta.store import StoreError
from regleta.transports.messages import BadMessage, read_body

LARGEST_FORM = 64 * 1024
ANY_SITE = ("https:", "http:")
"""For a form that leads to a provider, which may redirect to hosts that nobody here can know."""

_STYLE = files("regleta.browser").joinpath("pages.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; frame-ancestors 'none'"
_HEADERS = {
    "Cache-Control": "no-store",
    # Under no-referrer a browser posts forms with `Origin: null`, which the gateway refuses.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_FRAME = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Regleta</title>
<style>{style}</style>
</head>
<body>
<header>
<svg viewBox="0 0 32 32" aria-hidden="true"><rect width="32" height="32" rx="8" fill="#0b7268"/>
<circle cx="16" cy="16" r="9.5" fill="#fff"/><circle cx="12" cy="16" r="2" fill="#0b7268"/>
<circle cx="20" cy="16" r="2" fill="#0b7268"/></svg>Regleta
</header>
<main>
<h1>{title}</h1>
{body}
</main>
</body>
</html>
""")


class PageError(RegletaError):
    """Its message is shown to the person at the browser."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def html(template: str, /, **values: object) -> Markup:
    """`template` must be a literal. Each value goes in as text, unless it is `Markup`."""
    return Markup(template).format(**values)


def joined(parts: Iterable[Markup]) -> Markup:
    return Markup("\n").join(parts)


def alert(problem: str | None) -> Markup:
    return html('<p class="notice bad" role="alert">{problem}</p>', problem=problem) if problem else Markup()


async def small_body(request: Request) -> bytes:
    """Anyone may post to a page, so the limit is far below that of a message."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > LARGEST_FORM:
            raise BadMessage(f"The request is larger than {LARGEST_FORM // 1024} KiB.", status=413)
        return message

    return await read_body({}, counted)


class Browser:
    """One request from a browser, and the answers to it."""

    def __init__(self, request: Request, public_url: str | None) -> None:
        self.request = request
        self._secure = (public_url or f"{request.scope['scheme']}:").lower().startswith("https:")
        self._new_cookies: dict[str, tuple[str, int | None]] = {}

    @property
    def id(self) -> str:
        """The same for each request of this browser until it is closed. It may be stored."""
        return self._derived("id")

    def cookie(self, name: str) -> str | None:
        if name in self._new_cookies:
            return self._new_cookies[name][0] or None
        return self.request.cookies.get(self._cookie_name(name))

    def set_cookie(self, name: str, value: str, seconds: int | None = None) -> None:
        """It goes with the next page or redirect."""
        self._new_cookies[name] = value, seconds

    def delete_cookie(self, name: str) -> None:
        self.set_cookie(name, "", 0)

    def form(self, action: str, content: Markup, hidden: Mapping[str, str] | None = None) -> Markup:
        """A form that `submitted` accepts from this browser alone."""
        fields = joined(
            html('<input type="hidden" name="{name}" value="{value}">', name=name, value=value)
            for name, value in {**(hidden or {}), "csrf": self._derived("csrf")}.items()
        )
        return html(
            '<form method="post" action="{action}">{fields}{content}</form>',
            action=action,
            fields=fields,
            content=content,
        )

    async def submitted(self) -> dict[str, str]:
        """The fields of a posted `form`. Raises `PageError` for one that another site may have made."""
        body = await small_body(self.request)
        fields = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
        # Cookies are shared between a host's ports, so on loopback the token alone could be planted.
        is_ours = self.request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        if not (
            is_ours and hmac.compare_digest(fields.pop("csrf", "").encode(), self._derived("csrf").encode())
        ):
            raise PageError(
                "This form was not opened in this browser, or cookies are blocked. "
                "Go back, reload the page and try again.",
                403,
            )
        return fields

    def page(self, title: str, body: Markup, status: int = 200, *, leads_to: Iterable[str] = ()) -> Response:
        """`leads_to` has CSP sources for where its forms redirect: Chrome checks every step of the way."""
        policy = "; ".join([_POLICY, " ".join(["form-action 'self'", *leads_to])])
        document = _FRAME.format(title=title, style=Markup(_STYLE), body=body)
        return self.finished(HTMLResponse(document, status, {"Content-Security-Policy": policy}))

    def redirect(self, url: str) -> Response:
        return self.finished(RedirectResponse(url, 303))

    def finished(self, response: Response) -> Response:
        """With the new cookies, and the headers that every answer has."""
        response.headers.update(_HEADERS)
        for name, (value, seconds) in self._new_cookies.items():
            response.set_cookie(
                self._cookie_name(name), value, seconds, secure=self._secure, httponly=True, samesite="lax"
            )
        return response

    def _cookie_name(self, name: str) -> str:
        """The prefix keeps a sibling domain from setting it, and needs https."""
        return f"{'__Host-' if self._secure else ''}regleta-{name}"

    def _derived(self, purpose: str) -> str:
        if not (secret := self.cookie("browser")):
            self.set_cookie("browser", secret := secrets.token_urlsafe(32))
        return hmac.new(secret.encode(), purpose.encode(), "sha256").hexdigest()


Handler = Callable[[Browser], Awaitable[Response]]


def page_route(public_url: Callable[[], str | None], **handlers: Handler) -> ASGIApp:
    """Serves a path with a handler for each method, as in `GET=show`. An expected failure becomes a page."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        browser = Browser(Request(scope, receive), public_url())
        try:
            if handler := handlers.get(scope["method"]):
                response = await handler(browser)
            else:
                response = _failure(browser, "This address cannot be opened that way.", 405)
                response.headers["Allow"] = ", ".join(handlers)
        except (PageError, BadMessage) as error:
            response = _failure(browser, str(error), error.status)
        except StoreError:
            response = _failure(browser, "The gateway cannot reach its store. Try again in a moment.", 503)
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    return serve


def _failure(browser: Browser, problem: str, status: int) -> Response:
    link = html('<p><a href="/account">Go to your account</a></p>')
    return browser.page("That did not work", alert(problem) + link, status)
