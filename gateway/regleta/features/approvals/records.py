"""Requests for approval. Each moves from pending to denied or approved, and then to used; or it expires."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, func, select

from regleta.admin.administration import LONGEST_NAME, Administration
from regleta.admin.queries import Paging
from regleta.admin.retention import OPEN_APPROVALS, expire_approvals
from regleta.errors import LIMITED, Conflict, NotFound, Refused, quoted
from regleta.settings.tables import any_case
from regleta.store import kv
from regleta.store.tables import approvals, now

MOST_PENDING = 100
State = Literal["pending", "approved", "denied", "used", "expired"]
_SHOWN = select(*(column for column in approvals.c if column.name != "fingerprint"))


@dataclass(frozen=True)
class Approval:
    """`arguments` are kept only until the call has run, been denied or expired."""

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


def ask(
    connection: Connection,
    fingerprint: str,
    agent: str,
    describe: Callable[[], dict[str, Any]],
    lifetime: timedelta,
    *former_fingerprints: str,
) -> Approval:
    """The request that this very call already has, or a new one. Only a new one costs a description."""
    expire_approvals(connection)
    same = approvals.c.fingerprint.in_([fingerprint, *former_fingerprints])
    if known := connection.scalar(select(approvals.c.id).where(same)):
        return get(connection, known)
    pending = select(func.count()).where(approvals.c.state == "pending", approvals.c.agent == agent)
    if connection.execute(pending).scalar_one() >= MOST_PENDING:
        problem = f"{MOST_PENDING} of your calls already wait for approval. Retry once an admin has decided."
        raise Refused(problem, LIMITED)
    request_id = secrets.token_hex(6)
    times = {"requested_at": now(), "expires_at": now() + lifetime}
    connection.execute(
        approvals.insert().values(
            id=request_id, fingerprint=fingerprint, agent=agent, state="pending", **describe(), **times
        )
    )
    return get(connection, request_id)


def decide(
    connection: Connection, request_id: str, by: str, lifetime: timedelta, *, approve: bool
) -> Approval:
    """An approval that has not been used yet can still be denied."""
    request = get(connection, request_id)
    if request.state not in (("pending",) if approve else OPEN_APPROVALS):
        raise Conflict(f"The request {request_id} is already {request.state}.")
    verdict = {"state": "approved"} if approve else {"state": "denied", "arguments": None}
    _change(connection, request_id, decided_by=by, decided_at=now(), expires_at=now() + lifetime, **verdict)
    kv.advance(connection, "approvals")
    return get(connection, request_id)


async def decide_as(admin: Administration, request_id: str, *, approve: bool) -> Approval:
    change = "approvals/approve" if approve else "approvals/deny"
    admin.require_admin(change, request_id)
    request = await admin.store.read(get, admin.storable(request_id))
    if approve and any_case(request.agent) == any_case(admin.name):
        admin.forbid(change, request_id, "Nobody approves their own call. Ask another admin.")
    lifetime = timedelta(seconds=admin.registry.settings.approval_expiry)
    return await admin.change(
        change,
        lambda connection: decide(connection, request.id, admin.name, lifetime, approve=approve),
        lambda decided: (decided.id, f"{decided.name[:LONGEST_NAME]}, for {decided.agent}."),
    )


def take(connection: Connection, request_id: str) -> tuple[Approval, bool]:
    """Collect the verdict. Of any number of callers, one is told that it may run."""
    request = get(connection, request_id)
    if request.state == "denied":
        _change(connection, request_id, fingerprint=None)
    ours = request.state == "approved" and _change(
        connection,
        request_id,
        approvals.c.state == "approved",
        state="used",
        fingerprint=None,
        arguments=None,
    )
    return request, ours


def extend(connection: Connection, request_id: str, fingerprint: str) -> None:
    """Let an approved call that stopped to ask its caller a question go on, once."""
    if not connection.scalar(select(approvals.c.id).where(approvals.c.fingerprint == fingerprint)):
        _change(connection, request_id, state="approved", fingerprint=fingerprint)


def get(connection: Connection, request_id: str) -> Approval:
    row = connection.execute(_SHOWN.where(approvals.c.id == request_id)).mappings().first()
    if row is None:
        raise NotFound(f"No request has the id {quoted(request_id)}. `regleta approvals` lists the ids.")
    return _from_row(row)


def page(connection: Connection, paging: Paging, *, pending: bool) -> tuple[list[Approval], str | None]:
    query = _SHOWN
    if pending:
        query = query.where(approvals.c.state == "pending", approvals.c.expires_at > now())
    rows, cursor = paging.fetch(connection, query, approvals.c.requested_at)
    return list(map(_from_row, rows)), cursor


def _change(connection: Connection, request_id: str, *conditions: ColumnElement[bool], **values: Any) -> bool:
    change = approvals.update().where(approvals.c.id == request_id, *conditions).values(values)
    return connection.execute(change).rowcount == 1


def _from_row(row: RowMapping) -> Approval:
    request = Approval(**row)
    overdue = request.state in OPEN_APPROVALS and request.expires_at <= now()
    return replace(request, state="expired", arguments=None) if overdue else request
