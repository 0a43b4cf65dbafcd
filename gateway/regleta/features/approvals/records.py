"""Requests for approval. Each moves from pending to denied or approved, and then to used; or it expires."""

import hashlib
import json
import secrets
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, func, select

from regleta.admin.queries import Paging
from regleta.admin.retention import OPEN_APPROVALS, expire_approvals
from regleta.calls import Origin
from regleta.errors import LIMITED, Conflict, NotFound, Refused, quoted
from regleta.pipeline.audit import LONGEST_NAME
from regleta.store import audit, kv
from regleta.store.tables import approvals, keys, microseconds, now

MOST_PENDING = 100
LONGEST_REASON = 500
LEASE = 6.0
"""The seconds for which a process counts as waiting after it last said so. It may have crashed since."""

State = Literal["pending", "approved", "denied", "used", "expired"]
Listed = Literal["pending", "approved", "open", "all"]
Covers = Callable[[str, str, str, str | None], bool]
"""Picks requests by their method, mount, name and full name."""

_SCANNED_AT_ONCE = 2_000
_TARGET = (approvals.c.method, approvals.c.mount, approvals.c.name, approvals.c.full_name)
_KEY_REVOKED = approvals.c.credential.in_(select("key:" + keys.c.id).where(keys.c.revoked_at.is_not(None)))
_ROWS = select(approvals, _KEY_REVOKED.label("key_revoked"))


@dataclass(frozen=True)
class Denial:
    id: str
    decided_by: str
    decided_at: str
    reason: str | None


@dataclass(frozen=True)
class Approval:
    """`arguments` are erased if nobody decides. `own` says that whoever asks may not approve it."""

    id: str
    agent: str
    method: str
    name: str
    mount: str
    arguments: dict[str, Any] | None
    state: State
    requested_at: datetime
    expires_at: datetime
    decided_by: str | None
    decided_at: datetime | None
    reason: str | None
    tested_by: str | None
    waiting: bool
    key_revoked: bool
    denied_before: Denial | None
    own: bool

    @property
    def verdict(self) -> str:
        """Why the call did not run, for the audit."""
        if self.state == "denied":
            return f"Approval {self.id} was denied by {self.decided_by}" + (
                f": {self.reason}" if self.reason else "."
            )
        return f"Approval {self.id} is {self.state}."


@dataclass(frozen=True)
class Viewer:
    """Someone who looks at requests. With no `covers`, they see all."""

    covers: Covers | None = None
    owns: Callable[[RowMapping], bool] = lambda row: False
    config_keys: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Those in force, by agent."""


_GATEWAY = Viewer()


def key_tag(key: str | None) -> str | None:
    """Enough to notice that a key in the config was replaced, and too little to stand for it."""
    return hashlib.sha256(key.encode()).hexdigest()[:4] if key else None


def ask(
    connection: Connection,
    fingerprints: Sequence[str],
    agent: str,
    describe: Callable[[], dict[str, Any]],
    lifetime: timedelta,
    origin: Origin,
    tag: str | None,
    waiter: str | None = None,
) -> Approval:
    """The request that this very call already has, or a new one. Only a new one costs a description.

    It gets the first of the `fingerprints`. `tag` is of the sender's key in the config.
    `waiter` is the process, if the call will wait.
    """
    expire_approvals(connection)
    known = connection.scalar(select(approvals.c.id).where(approvals.c.fingerprint.in_(fingerprints)))
    request_id = known or _add(connection, fingerprints, agent, describe, lifetime)
    _change(connection, request_id, approvals.c.state == "pending", key_tag=tag, **origin._asdict())
    if waiter:
        note_waits(connection, waiter, [request_id], ())
    return get(connection, request_id)


def _add(
    connection: Connection,
    fingerprints: Sequence[str],
    agent: str,
    describe: Callable[[], dict[str, Any]],
    lifetime: timedelta,
) -> str:
    it = approvals.c
    pending = select(func.count()).where(it.state == "pending", it.agent == agent)
    if connection.execute(pending).scalar_one() >= MOST_PENDING:
        problem = f"{MOST_PENDING} of your calls already wait for approval. Retry once an admin has decided."
        raise Refused(problem, LIMITED)
    denials = select(it.id, it.decided_by, it.decided_at, it.reason).where(
        it.digest.in_(fingerprints), it.state == "denied"
    )
    last = connection.execute(denials.order_by(it.decided_at.desc()).limit(1)).mappings().first()
    row = describe() | {
        "id": secrets.token_hex(6),
        "fingerprint": fingerprints[0],
        "digest": fingerprints[0],
        "agent": agent,
        "state": "pending",
        "requested_at": now(),
        "expires_at": now() + lifetime,
        "denied_before": last and {**last, "decided_at": f"{last['decided_at']:%Y-%m-%dT%H:%M:%SZ}"},
    }
    connection.execute(approvals.insert().values(row))
    return str(row["id"])


def decide(
    connection: Connection,
    request: Approval,
    by: str,
    lifetime: timedelta,
    *,
    approve: bool,
    reason: str | None = None,
) -> None:
    """Its arguments are kept as `request` has them. An approval that is still unused can be denied."""
    if request.state not in (("pending",) if approve else OPEN_APPROVALS):
        raise Conflict(f"The request {request.id} is already {request.state}.")
    _change(
        connection,
        request.id,
        state="approved" if approve else "denied",
        arguments=request.arguments,
        decided_by=by,
        decided_at=now(),
        expires_at=now() + lifetime,
        reason=reason,
        waiters=_waiters(connection, request.id),
    )
    kv.advance(connection, "approvals")


def take(connection: Connection, request_id: str, leaving: str | None = None) -> tuple[Approval, bool]:
    """Collect the verdict. Of any number of callers, one is told that it may run.

    `leaving` is the process, if no other call of its waits for this request.
    """
    if leaving:
        note_waits(connection, leaving, (), [request_id])
    request = get(connection, request_id)
    if request.state == "denied":
        _change(connection, request_id, fingerprint=None, waiters=None)
    ours = request.state == "approved" and _change(
        connection, request_id, approvals.c.state == "approved", state="used", fingerprint=None, waiters=None
    )
    return request, ours


def extend(connection: Connection, request_id: str, fingerprint: str) -> None:
    """Let an approved call that stopped to ask its caller a question go on, once."""
    if not connection.scalar(select(approvals.c.id).where(approvals.c.fingerprint == fingerprint)):
        _change(connection, request_id, state="approved", fingerprint=fingerprint)


def note_waits(connection: Connection, process: str, waiting: Collection[str], left: Collection[str]) -> None:
    """Renew the process's leases on the requests that it is `waiting` for, and end those it has `left`."""
    for request_id in waiting:
        leases = _waiters(connection, request_id) | {process: time.time() + LEASE}
        _change(connection, request_id, approvals.c.state.in_(OPEN_APPROVALS), waiters=leases)
    for request_id in left:
        if process in (leases := _waiters(connection, request_id)):
            del leases[process]
            _change(connection, request_id, waiters=leases)


def unheard_denials(connection: Connection) -> list[RowMapping]:
    """Those that no call has collected or waits for, and that the audit has yet to show."""
    denied = _ROWS.where(approvals.c.state == "denied", approvals.c.waiters.is_not(None))
    return [row for row in connection.execute(denied).mappings() if not _running(row["waiters"])]


def audit_unheard_denials(connection: Connection, audits: bool) -> None:
    """Give each a row in its agent's history, which would otherwise end at `pending`."""
    for row in unheard_denials(connection):
        it = _from_row(row, _GATEWAY)
        _change(connection, it.id, waiters=None)
        entry = audit.Entry(
            microseconds(now()), it.agent, it.method, it.name[:LONGEST_NAME], it.mount, "denied"
        )
        entry = entry._replace(
            detail=f"Approval {it.id}. Denied after the call had stopped waiting.",
            arguments=json.dumps(it.arguments),
            reason=it.verdict,
            **{name: row[name] for name in Origin._fields},
        )
        if audits:
            audit.add(connection, [entry])


def get(connection: Connection, request_id: str, viewer: Viewer = _GATEWAY) -> Approval:
    """One that the viewer may not see is as unknown as one that does not exist."""
    row = connection.execute(_ROWS.where(approvals.c.id == request_id)).mappings().first()
    if row is None or (viewer.covers and not _is_covered(row, viewer.covers)):
        raise NotFound(f"No request has the id {quoted(request_id)}. `regleta approvals` lists the ids.")
    return _from_row(row, viewer)


def page(
    connection: Connection, paging: Paging, listed: Listed, viewer: Viewer = _GATEWAY
) -> tuple[list[Approval], str | None]:
    wanted: list[ColumnElement[bool]] = []
    if listed != "all":
        states = OPEN_APPROVALS if listed == "open" else [listed]
        wanted = [approvals.c.state.in_(states), approvals.c.expires_at > now()]
    if viewer.covers:
        ids = _covered_ids(connection, paging, wanted, viewer.covers)
        wanted.append(approvals.c.id.in_(bindparam("ids", ids, expanding=True, literal_execute=True)))
    rows, cursor = paging.fetch(connection, _ROWS.where(*wanted), approvals.c.requested_at)
    return [_from_row(row, viewer) for row in rows], cursor


def _covered_ids(
    connection: Connection, paging: Paging, wanted: Sequence[ColumnElement[bool]], covers: Covers
) -> list[str]:
    """Enough to fill the page, so that neither its length nor its cursor tells of the other requests."""
    query = select(approvals.c.id, approvals.c.requested_at, *_TARGET).where(*wanted)
    ids: list[str] = []
    cursor = paging.cursor
    while True:
        rows, cursor = Paging(_SCANNED_AT_ONCE, cursor).fetch(connection, query, approvals.c.requested_at)
        ids += [row["id"] for row in rows if _is_covered(row, covers)]
        if cursor is None or len(ids) > paging.limit:
            return ids


def _is_covered(row: RowMapping, covers: Covers) -> bool:
    return covers(*(row[column.name] for column in _TARGET))


def _waiters(connection: Connection, request_id: str) -> dict[str, float]:
    return _running(connection.scalar(select(approvals.c.waiters).where(approvals.c.id == request_id)))


def _running(leases: dict[str, float] | None) -> dict[str, float]:
    return {process: end for process, end in (leases or {}).items() if end > time.time()}


def _change(connection: Connection, request_id: str, *conditions: ColumnElement[bool], **values: Any) -> bool:
    change = approvals.update().where(approvals.c.id == request_id, *conditions).values(values)
    return connection.execute(change).rowcount == 1


def _key_left_config(row: RowMapping, config_keys: Mapping[str, str]) -> bool:
    key = config_keys.get(row["tested_by"] or row["agent"])
    return row["credential"] == "config" and (key is None or key_tag(key) != row["key_tag"])


def _from_row(row: RowMapping, viewer: Viewer) -> Approval:
    is_open = row["state"] in OPEN_APPROVALS
    values: dict[str, Any] = {name: row.get(name) for name in Approval.__dataclass_fields__} | {
        "waiting": is_open and bool(_running(row["waiters"])),
        "key_revoked": bool(row["key_revoked"]) or _key_left_config(row, viewer.config_keys),
        "denied_before": row["denied_before"] and Denial(**row["denied_before"]),
        "own": viewer.owns(row),
    }
    request = Approval(**values)
    if is_open and request.expires_at <= now():
        return replace(request, state="expired", arguments=request.arguments if request.decided_at else None)
    return request
