"""Sign-ins in the store, with the digests of their codes and tokens. Each function is one transaction."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, func, or_, select

from regleta.calls import Person
from regleta.store import audit, kv
from regleta.store.tables import clients, now, sign_ins, tokens

TOPIC = "tokens"
GRACE = timedelta(minutes=2)
"""A client's processes share one refresh token, and each may use it before it sees the next."""
OVERRUN = timedelta(minutes=5)
"""A request may go on this long after its token has expired, so that no call is cut short by chance."""
MOST_PER_OWNER = 200
MOST_TOKENS = 500
"""Of each kind, for one sign-in."""

_LONGEST_CHECK = timedelta(seconds=60)
_EXPIRED_AT_ONCE = 200

Kind = Literal["code", "access", "refresh"]


class Request(BaseModel, frozen=True):
    """What a client asked for, and the person agreed to."""

    issuer: str
    client_name: str
    redirect_uri: str
    redirect_uri_was_given: bool
    code_challenge: str
    scopes: list[str]

    @property
    def destination(self) -> str:
        """The host that the code goes to."""
        return urlsplit(self.redirect_uri).hostname or ""


class Evidence(BaseModel, frozen=True):
    """What a sign-in rests on: a key, or the provider's word."""

    key_digest: str | None = None
    person: Person | None = None
    sealed_token: str | None = None
    """The provider's refresh token."""
    checked_at: datetime
    asked_at: datetime | None = None
    """When the provider was last asked, whether or not it answered."""


class SignIn(BaseModel, frozen=True):
    """One caller's leave for one client. Its tokens end with it."""

    id: str
    owner: str
    agent: str
    client: str
    request: Request
    proof: Evidence
    created_at: datetime
    refreshed_at: datetime | None = None
    expires_at: datetime


class NewToken(NamedTuple):
    digest: str
    kind: Kind
    expires_at: datetime


def begin(connection: Connection, sign_in: SignIn, code: NewToken) -> bool:
    """False if this request has had its code already."""
    if get(connection, sign_in.id):
        return False
    as_json = sign_in.model_dump(mode="json", include={"request", "proof"})
    connection.execute(sign_ins.insert().values(sign_in.model_dump() | as_json))
    _add_tokens(connection, sign_in.id, [code])
    last_use = func.coalesce(sign_ins.c.refreshed_at, sign_ins.c.created_at)
    own = select(sign_ins.c.id).where(sign_ins.c.owner == sign_in.owner).order_by(last_use.desc())
    for surplus in connection.scalars(own.offset(MOST_PER_OWNER)).all():
        end(connection, surplus, f"It was the least used of more than {MOST_PER_OWNER}.")
    return True


def get(connection: Connection, sign_in_id: str) -> SignIn | None:
    return next(iter(_where(connection, sign_ins.c.id == sign_in_id)), None)


def live() -> list[ColumnElement[bool]]:
    """The conditions for a sign-in that has been given tokens, and has not expired."""
    return [sign_ins.c.refreshed_at.is_not(None), sign_ins.c.expires_at > now()]


def owned_by(connection: Connection, *owners: str) -> list[SignIn]:
    return _where(connection, sign_ins.c.owner.in_(owners), *live())


def find(
    connection: Connection, sign_in_id: str, digest: str, kind: Kind
) -> tuple[SignIn | None, datetime | None]:
    """The sign-in, and until when this token of it works, if it still does."""
    it = tokens.c
    live = it.digest == digest, it.kind == kind, it.sign_in == sign_in_id, it.expires_at > now()
    return get(connection, sign_in_id), connection.scalar(select(it.expires_at).where(*live))


def revoked(connection: Connection) -> frozenset[str]:
    """The digests of the revoked access tokens that a process may still hold."""
    recent = tokens.c.kind == "revoked", tokens.c.expires_at > now() - OVERRUN
    return frozenset(connection.scalars(select(tokens.c.digest).where(*recent)))


def count_access_tokens(connection: Connection, sign_in_id: str) -> int:
    own = tokens.c.sign_in == sign_in_id, tokens.c.kind == "access", tokens.c.expires_at > now()
    return connection.execute(select(func.count()).where(*own)).scalar_one()


def redeem(connection: Connection, sign_in_id: str, code: str, new: list[NewToken]) -> bool:
    """Trade a code's digest for the first tokens. A second use ends the sign-in, as the code has leaked."""
    sign_in, expires_at = find(connection, sign_in_id, code, "code")
    if not (sign_in and expires_at):
        end(connection, sign_in_id, "Its code was used twice.")
        return False
    connection.execute(tokens.delete().where(tokens.c.digest == code))
    _extend(connection, sign_in, new)
    _note(connection, "sign-in", sign_in, "At the provider." if sign_in.proof.person else "With a key.")
    return True


def lock(connection: Connection, sign_in_id: str) -> SignIn | None:
    """Take the turn to ask the provider, whose refresh token may work only once. None if another has it."""
    until = sign_ins.c.locked_until
    free = sign_ins.update().where(sign_ins.c.id == sign_in_id, or_(until.is_(None), until < now()))
    taken = connection.execute(free.values(locked_until=now() + _LONGEST_CHECK)).rowcount
    return get(connection, sign_in_id) if taken else None


def unlock(connection: Connection, sign_in: SignIn, proof: Evidence) -> None:
    """Keep what the provider said. Access tokens end if they stand for the person as they no longer are."""
    _update(connection, sign_in.id, {"proof": proof.model_dump(mode="json"), "locked_until": None})
    if proof.person != sign_in.proof.person:
        _revoke_access(connection, sign_in.id)


def rotate(connection: Connection, sign_in_id: str, used: str, new: list[NewToken]) -> bool:
    """Add tokens, and leave the `used` refresh token only its grace. False if the sign-in is over."""
    if not (sign_in := get(connection, sign_in_id)):
        return False
    it = tokens.c
    first_use = tokens.update().where(it.digest == used, it.used_at.is_(None))
    connection.execute(first_use.values(used_at=now(), expires_at=now() + GRACE))
    _extend(connection, sign_in, new)
    own = select(it.digest).where(it.sign_in == sign_in_id, it.kind == "refresh")
    connection.execute(
        tokens.delete().where(it.digest.in_(own.order_by(it.expires_at.desc()).offset(MOST_TOKENS)))
    )
    return True


def end(connection: Connection, sign_in_id: str, why: str, owner: str | None = None) -> bool:
    """With an `owner`, only if it is theirs. Says whether there was one to end."""
    sign_in = get(connection, sign_in_id)
    if not sign_in or owner not in (None, sign_in.owner):
        return False
    _revoke_access(connection, sign_in_id)
    connection.execute(tokens.delete().where(tokens.c.sign_in == sign_in_id, tokens.c.kind != "revoked"))
    connection.execute(sign_ins.delete().where(sign_ins.c.id == sign_in_id))
    if sign_in.refreshed_at:
        _note(connection, "sign-out", sign_in, why)
    return True


def delete_expired(connection: Connection) -> None:
    past = now() - OVERRUN
    connection.execute(tokens.delete().where(tokens.c.expires_at < past))
    connection.execute(clients.delete().where(clients.c.expires_at < past))
    expired = select(sign_ins.c.id).where(sign_ins.c.expires_at < past).limit(_EXPIRED_AT_ONCE)
    for sign_in_id in connection.scalars(expired).all():
        end(connection, sign_in_id, "It expired.")


def _where(connection: Connection, *conditions: ColumnElement[bool]) -> list[SignIn]:
    rows = connection.execute(select(sign_ins).where(*conditions).order_by(sign_ins.c.created_at))
    return [SignIn.model_validate(dict(row)) for row in rows.mappings()]


def _update(connection: Connection, sign_in_id: str, values: Mapping[str, Any]) -> None:
    connection.execute(sign_ins.update().where(sign_ins.c.id == sign_in_id).values(values))


def _add_tokens(connection: Connection, sign_in_id: str, new: list[NewToken]) -> None:
    connection.execute(tokens.insert(), [token._asdict() | {"sign_in": sign_in_id} for token in new])


def _extend(connection: Connection, sign_in: SignIn, new: list[NewToken]) -> None:
    _add_tokens(connection, sign_in.id, new)
    _update(connection, sign_in.id, {"refreshed_at": now(), "expires_at": max(it.expires_at for it in new)})


def _revoke_access(connection: Connection, sign_in_id: str) -> None:
    own = tokens.update().where(tokens.c.sign_in == sign_in_id, tokens.c.kind == "access")
    if connection.execute(own.values(kind="revoked")).rowcount:
        kv.advance(connection, TOPIC)


def _note(connection: Connection, change: str, sign_in: SignIn, detail: str) -> None:
    detail = f"{detail} Client {sign_in.client}, sign-in {sign_in.id}."
    entry = audit.Entry.of_change(sign_in.agent, change, sign_in.request.client_name, detail)
    audit.add(connection, [entry._replace(credential=entry.credential or f"sign-in:{sign_in.id}")])
