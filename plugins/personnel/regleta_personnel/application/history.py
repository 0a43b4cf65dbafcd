"""The use case that tells who changed what, and when."""

from dataclasses import replace

from regleta_personnel.application.access import SENSITIVE_SCOPE, Access, Answer
from regleta_personnel.domain.editing import Change
from regleta_personnel.domain.employee import FIELDS, SENSITIVE_FIELDS, PersonnelError, quoted
from regleta_personnel.domain.history import PUBLIC_CHANGES, HistoryQuery, field_of

_DEFINITION = (
    "Each item is one change to one person that Regleta recorded, from a tool or an import, newest first. "
    "`at` is when it was recorded, which may not be when it took effect. A creation lists no fields."
)
_WITHOUT_SCOPE = (
    "Sensitive fields, and leaving dates that are to come or were withdrawn, need the scope "
    f"{SENSITIVE_SCOPE}: their changes are neither listed nor counted."
)


async def list_changes(access: Access, asked: HistoryQuery) -> Answer:
    _check_field(access, asked.field)
    if asked.field and (field := field_of(asked.field)) in FIELDS:
        access.require_kept(field)
    query = replace(asked, today=access.today, sensitive=access.has_sensitive_scope)
    changes, total, names, caveat = await access.repository.changes(query)
    if not total and query.employee_id is not None:
        await access.employee(query.employee_id)  # Raises if nobody has the id.
    end = query.offset + len(changes)
    answer = {
        "items": [_item(access, change, names.get(change.employee_id)) for change in changes],
        "total": total,
        "next": f"from-{end}" if end < total else None,
        "definition": _DEFINITION if query.sensitive else f"{_DEFINITION} {_WITHOUT_SCOPE}",
    }
    return access.with_note(answer, caveat)


def _check_field(access: Access, field: str | None) -> None:
    if field is None or field in PUBLIC_CHANGES:
        return
    choices = ", ".join(PUBLIC_CHANGES)
    if not access.has_sensitive_scope:
        raise PersonnelError(f"field is one of: {choices}. Anything else needs the scope {SENSITIVE_SCOPE}.")
    if field_of(field) not in SENSITIVE_FIELDS:
        raise PersonnelError(
            f"There is no field {quoted(field)}. Use one of: {choices}, {', '.join(SENSITIVE_FIELDS)}, "
            "or extra.COLUMN."
        )


def _item(access: Access, change: Change, name: str | None) -> Answer:
    author = change.author
    item = {
        "id": change.employee_id,
        "name": name,
        "action": change.action,
        "agent": author.agent,
        "at": author.at.isoformat(timespec="seconds"),
        "fields": {field: {"old": old, "new": new} for field, (old, new) in change.fields.items()},
    }
    # A name such as redundancies.csv tells what the hidden part of a change was.
    return item | {"file": author.file} if author.file and access.has_sensitive_scope else item
