"""How a person at a browser proves who they are: at the company's provider, or by pasting their key."""

from collections.abc import Awaitable, Callable

from markupsafe import Markup
from starlette.responses import Response

from regleta.auth.authentication import Authenticator, AuthError, CannotCheck, HasAgents, Login
from regleta.auth.throttle import Throttle
from regleta.browser.pages import Browser, PageError
from regleta.browser.provider import LoginRefused, Proof, Provider, ProviderUnavailable
from regleta.calls import ANONYMOUS, Caller

Returned = Callable[[Browser, str, Caller, Proof], Awaitable[Response]]
"""Answers someone who is back from the provider. It is given what `provider_url` was asked to carry."""
Declined = Callable[[Browser, str, str], Awaitable[Response]]
"""The same for someone who is not let in, with the reason."""

KEY_FIELD = Markup(
    '<label for="key">Your key</label>'
    '<input id="key" name="key" type="password" autocomplete="off" spellcheck="false" required>'
)


class Identification:
    """One for all pages, so that they share the count of wrong keys and the provider's callback."""

    def __init__(
        self, in_force: HasAgents, authenticator: Authenticator, provider: Callable[[], Provider | None]
    ) -> None:
        self._in_force = in_force
        self._authenticator = authenticator
        self._provider = provider
        self._throttle = Throttle()
        self._purposes: dict[str, tuple[Returned, Declined | None]] = {}

    @property
    def provider(self) -> Provider | None:
        return self._provider()

    async def by_key(self, browser: Browser, key: str) -> Login:
        """The holder of a pasted key. A token will not do, or it could be traded for longer access."""
        login = await self.by_bearer(browser, key.strip())
        if login.token_holds:
            raise PageError("That is a token. Paste the key that your admin gave you.", 401)
        return login

    async def by_bearer(self, browser: Browser, key: str) -> Login:
        """The holder of a key or a token, who is never `anonymous`."""
        refused: AuthError | None = None
        try:
            login = await self._authenticator.identify(key)
        except CannotCheck as error:
            raise PageError(str(error), 503) from None
        except AuthError as error:
            login, refused = None, error
        if login and login.caller.agent.name != ANONYMOUS.name:
            return login
        if key:
            self._authenticator.audit_refusal(key, refused)
        if not await self._throttle.delay_refusal((browser.request.scope.get("client") or [""])[0]):
            raise PageError("Too many wrong keys have come from this address. Try again in a minute.", 429)
        raise PageError(str(refused or "The key is not valid."), 401)

    def on_return(self, purpose: str, returned: Returned, declined: Declined | None = None) -> None:
        """Without `declined`, a refusal is shown as a page."""
        self._purposes[purpose] = returned, declined

    async def provider_url(self, browser: Browser, purpose: str, carry: str, *, offline: bool = True) -> str:
        """Where to send the browser. The page with the form needs `leads_to=ANY_SITE`."""
        try:
            return await self._required_provider().begin(browser.id, f"{purpose}:{carry}", offline=offline)
        except ProviderUnavailable as error:
            raise PageError(str(error), 503) from None

    async def callback(self, browser: Browser) -> Response:
        provider, query = self._required_provider(), browser.request.query_params
        try:
            purpose, _, carry = provider.carried(browser.id, query).partition(":")
        except LoginRefused as error:
            raise PageError(str(error)) from None
        if purpose not in self._purposes:
            raise PageError("The gateway's settings have changed since you began. Start again.")
        returned, declined = self._purposes[purpose]
        try:
            proof = await provider.finish(browser.id, query)
            caller = self._admitted(proof)
        except ProviderUnavailable as error:
            raise PageError(str(error), 503) from None
        except LoginRefused as error:
            if declined:
                return await declined(browser, carry, str(error))
            raise PageError(str(error), 403) from None
        return await returned(browser, carry, caller, proof)

    def _admitted(self, proof: Proof) -> Caller:
        if caller := self._in_force.agents.vouched_for(proof.person):
            return caller
        raise LoginRefused(
            proof.person.groups_problem
            or f"You signed in as {proof.person.name}, who has no access to this gateway. "
            "Ask its admin to add you to a group."
        )

    def _required_provider(self) -> Provider:
        if provider := self.provider:
            return provider
        raise PageError("This gateway does not sign people in through a provider.", 404)
