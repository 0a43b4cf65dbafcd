"""Who is signed in at a browser. The cookie is a random value, of which the store has the digest."""

import secrets
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, select

from regleta.auth.authentication import digest_of
from regleta.browser.pages import Browser
from regleta.calls import Caller, Person
from regleta.runtime.registry import Registry
from regleta.store import Store
from regleta.store.tables import browser_sessions, now

LIFETIME = timedelta(minutes=15)
"""Also how long a group that the provider has taken away still counts here."""
MOST_PER_OWNER = 10

_COOKIE = "session"
_column = browser_sessions.c


class Sessions:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store = store
        self._registry = registry

    async def start(self, browser: Browser, caller: Caller, key: str | None = None) -> None:
        """With the `key` that was pasted, or else for the person whom the provider named."""
        proof: dict[str, Any]
        if caller.person:
            proof = {"person": caller.person._asdict() | {"groups": sorted(caller.person.groups)}}
        else:
            proof = {"key": digest_of(key or "")}
        await self.end(browser)
        secret = secrets.token_urlsafe(32)
        await self._store.write(_add, digest_of(secret), caller.identity, proof)
        browser.set_cookie(_COOKIE, secret, int(LIFETIME.total_seconds()))

    async def caller(self, browser: Browser) -> Caller | None:
        """With the grants of this moment. None once the key is revoked or the grant is lost."""
        secret = browser.cookie(_COOKIE)
        if not secret or not (found := await self._store.read(_find, digest_of(secret))):
            return None
        owner, proof = found
        caller = self._proven_by(proof)
        return caller if caller and caller.identity == owner else None

    async def end(self, browser: Browser) -> None:
        if secret := browser.cookie(_COOKIE):
            await self._store.write(_remove, digest_of(secret))
            browser.delete_cookie(_COOKIE)

    def _proven_by(self, proof: dict[str, Any]) -> Caller | None:
        agents, oidc = self._registry.agents, self._registry.settings.oidc
        if not (person := proof.get("person")):
            return agents.key_holder(proof["key"])
        if not oidc or oidc.issuer != person["issuer"] or agents.suspended.tokens:
            return None
        return agents.vouched_for(Person(**person | {"groups": frozenset(person["groups"])}))


def _add(connection: Connection, digest: str, owner: str, proof: dict[str, Any]) -> None:
    connection.execute(
        browser_sessions.insert().values(digest=digest, owner=owner, proof=proof, expires_at=now() + LIFETIME)
    )
    owned = select(_column.digest).where(_column.owner == owner).order_by(_column.expires_at.desc())
    is_over = (_column.expires_at <= now()) | _column.digest.in_(owned.offset(MOST_PER_OWNER))
    connection.execute(browser_sessions.delete().where(is_over))


def _find(connection: Connection, digest: str) -> tuple[str, dict[str, Any]] | None:
    query = select(_column.owner, _column.proof).where(_column.digest == digest, _column.expires_at > now())
    row = connection.execute(query).first()
    return (row.owner, row.proof) if row else None


def _remove(connection: Connection, digest: str) -> None:
    connection.execute(browser_sessions.delete().where(_column.digest == digest))
