"""Who is signed in at a browser. A session is a random secret, of which the store has the digest."""

import secrets
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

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


class Session(NamedTuple):
    caller: Caller
    expires_at: datetime


class Sessions:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store = store
        self._registry = registry

    async def add(self, secret: str, caller: Caller, key: str | None = None) -> None:
        """With the `key` that was pasted, or else for the person whom the provider named."""
        proof: dict[str, Any]
        if caller.person:
            proof = {"person": caller.person._asdict() | {"groups": sorted(caller.person.groups)}}
        else:
            proof = {"key": digest_of(key or "")}
        await self._store.write(_add, digest_of(secret), caller.identity, proof)

    async def find(self, secret: str) -> Session | None:
        """With the grants of this moment. None once the key is revoked or the grant is lost."""
        if not (row := await self._store.read(_find, digest_of(secret))):
            return None
        caller = self._proven_by(row.proof)
        return Session(caller, row.expires_at) if caller and caller.identity == row.owner else None

    async def move(self, secret: str, new: str) -> bool:
        """Give a session another secret. It works once."""
        return bool(await self.find(secret)) and await self._store.write(
            _move, digest_of(secret), digest_of(new)
        )

    async def remove(self, secret: str) -> None:
        await self._store.write(_remove, digest_of(secret))

    # The account page's sessions, whose secret is a cookie. Its name keeps other secrets from serving as one.

    async def start(self, browser: Browser, caller: Caller, key: str | None = None) -> None:
        await self.end(browser)
        secret = secrets.token_urlsafe(32)
        await self.add(f"{_COOKIE} {secret}", caller, key)
        browser.set_cookie(_COOKIE, secret, int(LIFETIME.total_seconds()))

    async def caller(self, browser: Browser) -> Caller | None:
        secret = browser.cookie(_COOKIE)
        session = await self.find(f"{_COOKIE} {secret}") if secret else None
        return session.caller if session else None

    async def end(self, browser: Browser) -> None:
        if secret := browser.cookie(_COOKIE):
            await self.remove(f"{_COOKIE} {secret}")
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


def _find(connection: Connection, digest: str) -> Row[Any] | None:
    query = select(browser_sessions).where(_column.digest == digest, _column.expires_at > now())
    return connection.execute(query).first()


def _move(connection: Connection, digest: str, new: str) -> bool:
    moved = connection.execute(browser_sessions.update().where(_column.digest == digest).values(digest=new))
    return bool(moved.rowcount)


def _remove(connection: Connection, digest: str) -> None:
    connection.execute(browser_sessions.delete().where(_column.digest == digest))
