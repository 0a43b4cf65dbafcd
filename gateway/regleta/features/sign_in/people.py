"""The admin API on people: who is signed in, whose accounts are stored, and ending both for a leaver."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, func, select

from regleta.admin.api import Admin, Asked, Page, change_errors, page
from regleta.catalogue import page_of
from regleta.errors import NotFound
from regleta.features.sign_in import records
from regleta.store import credentials, tables
from regleta.store.credentials import Slot
from regleta.store.tables import browser_sessions, now, oauth_flows, sign_ins
from regleta.text import fold

_accounts = tables.credentials.c


@dataclass(frozen=True)
class PersonClient:
    """The `name` is the client's own word. Its tokens went to the host `destination`."""

    name: str
    destination: str
    signed_in_at: datetime
    refreshed_at: datetime | None


@dataclass(frozen=True)
class PersonAccount:
    mount: str
    connected_at: datetime
    refused: bool


@dataclass
class PersonReport:
    """Someone who uses both a key and the provider has two identities, and is listed for each."""

    identity: str
    name: str
    clients: list[PersonClient] = field(default_factory=list)
    accounts: list[PersonAccount] = field(default_factory=list)
    browser_sessions: int = 0


class Leaver(BaseModel):
    model_config = ConfigDict(extra="forbid")

    identity: str = Field(max_length=2000, pattern=r"^[^\x00]*$", description="As `GET /people` gives it")


def people_router(revoke: Callable[[Slot], Awaitable[None]]) -> APIRouter:
    """`revoke` asks an account's server to forget its tokens."""
    router = APIRouter(tags=["access"])

    @router.get("/people", response_model=Page[PersonReport])
    async def list_people(
        admin: Admin,
        asked: Asked,
        search: Annotated[str, Query(max_length=1000, description="Part of a name or an identity")] = "",
    ) -> Any:
        """Everyone who is signed in or has connected an account, by name. It holds no token."""
        return page(*await admin.store.search(_page, search, asked.cursor, asked.limit))

    @router.post("/people/remove", responses=change_errors(404))
    async def remove_person(admin: Admin, leaver: Leaver) -> PersonReport:
        """End a person's sign-ins and erase their accounts. Gives what they had. Their keys stay."""
        person, slots = await admin.change(
            "people/remove",
            lambda connection: _remove(connection, leaver.identity, admin.name),
            lambda removed: (admin.storable(removed[0].name), _summary(removed[0])),
        )
        # The access has ended first, as a server may be slow to revoke it.
        try:
            for slot in slots:
                await revoke(slot)
        finally:
            for slot in slots:
                await admin.store.write(credentials.erase_disconnected, slot)
        return person

    return router


def _page(
    connection: Connection, search: str, cursor: str | None, limit: int
) -> tuple[Sequence[PersonReport], str | None]:
    wanted = fold(search.strip())
    found = [it for it in _everyone(connection) if wanted in fold(it.name) or wanted in fold(it.identity)]
    found.sort(key=lambda it: (fold(it.name), it.identity))
    people, cursor = page_of(found, attrgetter("identity"), cursor, limit)
    _fill_in(connection, people)
    return people, cursor


def _everyone(connection: Connection) -> list[PersonReport]:
    sessions = browser_sessions.c
    with_accounts = select(_accounts.owner, func.max(_accounts.agent)).group_by(_accounts.owner)
    sources = (
        with_accounts.having(func.count(_accounts.sealed) > 0),
        select(sessions.owner, sessions.proof[("person", "name")].as_string()).where(
            sessions.expires_at > now()
        ),
        select(sign_ins.c.owner, sign_ins.c.agent).where(*records.live()).order_by(sign_ins.c.created_at),
    )
    names: dict[str, str] = {}
    for source in sources:
        for owner, name in connection.execute(source):
            names[owner] = name or names.get(owner) or owner.removeprefix("agent:")
    return [PersonReport(owner, name) for owner, name in names.items()]


def _fill_in(connection: Connection, people: Sequence[PersonReport]) -> None:
    by_owner = {person.identity: person for person in people}
    for it in records.owned_by(connection, *by_owner):
        client = PersonClient(it.request.client_name, it.request.destination, it.created_at, it.refreshed_at)
        by_owner[it.owner].clients.append(client)
    connected = select(_accounts.owner, _accounts.mount, _accounts.connected_at, _accounts.refused).where(
        _accounts.owner.in_(by_owner), _accounts.connected_at.is_not(None)
    )
    # An account has a row for each encryption key, of which the newest counts.
    rows = connection.execute(connected.order_by(_accounts.mount, _accounts.saved_at))
    for row in {(row.owner, row.mount): row for row in rows}.values():
        by_owner[row.owner].accounts.append(PersonAccount(row.mount, row.connected_at, row.refused))
    sessions = browser_sessions.c
    for owner in connection.scalars(
        select(sessions.owner).where(sessions.owner.in_(by_owner), sessions.expires_at > now())
    ):
        by_owner[owner].browser_sessions += 1


def _remove(connection: Connection, identity: str, by: str) -> tuple[PersonReport, list[Slot]]:
    """Gives what they had, and the accounts whose values remain to be revoked and erased."""
    person = next((it for it in _everyone(connection) if it.identity == identity), None)
    if person is None:
        raise NotFound("Nobody with that identity is signed in or has an account.")
    _fill_in(connection, [person])
    for sign_in_id in connection.scalars(select(sign_ins.c.id).where(sign_ins.c.owner == identity)).all():
        records.end(connection, sign_in_id, f"The admin {by} ended it.")
    for table in (browser_sessions, oauth_flows):
        connection.execute(table.delete().where(table.c.owner == identity))
    mounts = select(_accounts.mount).where(_accounts.owner == identity).distinct()
    slots = [Slot(identity, mount) for mount in connection.scalars(mounts)]
    for slot in slots:
        credentials.announce(connection, slot, connected_at=None)
    return person, slots


def _summary(person: PersonReport) -> str:
    erased = ", ".join(account.mount for account in person.accounts) or "none"
    return (
        f"Clients signed out: {len(person.clients)}. Browser sessions ended: {person.browser_sessions}. "
        f"Accounts erased: {erased}."
    )
