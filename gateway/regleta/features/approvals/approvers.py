"""Who sees and decides a request: an admin any, an approver those that `approves` matches."""

import json
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Connection, RowMapping

from regleta.admin.administration import LONGEST_NAME, Administration
from regleta.admin.queries import Paging
from regleta.auth.policy import Policy
from regleta.calls import ANONYMOUS
from regleta.errors import RegletaError
from regleta.features.approvals import records
from regleta.features.approvals.records import LONGEST_REASON, Approval, Listed, Viewer
from regleta.pipeline.audit import kept_arguments
from regleta.settings.tables import any_case


async def list_as(admin: Administration, paging: Paging, listed: Listed) -> tuple[list[Approval], str | None]:
    sees_all = admin.grants.admin or (admin.registry.agents.is_open and admin.name == ANONYMOUS.name)
    return await admin.store.search(records.page, paging, listed, _viewer(admin, sees_all=sees_all))


async def decide_as(
    admin: Administration, request_id: str, *, approve: bool, reason: str | None = None
) -> Approval:
    change = "approvals/approve" if approve else "approvals/deny"
    admin.require_approver(change, request_id)
    settings, secrets = admin.registry.settings, admin.registry.secrets
    if reason and len(reason) > LONGEST_REASON:
        raise RegletaError(f"A reason may have {LONGEST_REASON} characters, and this has {len(reason)}.")
    reason = secrets.storable((reason or "").strip(), LONGEST_REASON) or None

    def look_up(connection: Connection) -> Approval:
        # With the grants of this moment, as a reload may come while the store is busy.
        viewer = _viewer(admin, sees_all=admin.grants.admin)
        return records.get(connection, admin.storable(request_id), viewer)

    def decide(connection: Connection) -> Approval:
        request = look_up(connection)
        if request.state == "pending":
            # It was shown nearly whole. What stays as the record is masked as the audit's arguments are.
            kept = kept_arguments(request.arguments or {}, secrets)
            request = replace(request, arguments=json.loads(kept))
        lifetime = timedelta(seconds=settings.approval_expiry)
        records.decide(connection, request, admin.name, lifetime, approve=approve, reason=reason)
        records.audit_unheard_denials(connection, settings.audit)
        return records.get(connection, request.id, _viewer(admin, sees_all=True))

    if (await admin.store.read(look_up)).own and approve:
        admin.forbid(change, request_id, "Nobody approves their own call. Ask another admin or approver.")
    return await admin.change(
        change,
        decide,
        lambda decided: (decided.id, f"{decided.name[:LONGEST_NAME]}, for {decided.agent}."),
        lambda decided: {"arguments": json.dumps(decided.arguments), "reason": reason},
    )


def _viewer(admin: Administration, *, sees_all: bool) -> Viewer:
    granted = Policy(sorted(admin.grants.approves))

    def covers(method: str, mount: str, name: str, full_name: str | None) -> bool:
        if method == "resources/read":
            return granted.allows_uri(mount, name)
        return granted.allows_name(mount, name, full_name or name)

    def owns(row: RowMapping) -> bool:
        """A person's name may change at the issuer, and one name may have both a key and a token."""
        names = map(any_case, filter(None, (row["agent"], row["tested_by"])))
        return any_case(admin.name) in names or admin.caller.identity in (row["owners"] or ())

    return Viewer(None if sees_all else covers, owns, admin.registry.settings.keys())
