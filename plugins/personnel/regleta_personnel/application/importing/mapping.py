"""Which column fills which field."""

import shlex
from collections.abc import Collection, Mapping, Sequence

from regleta_personnel.application import exporting
from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.fitting import fits, seems_private
from regleta_personnel.application.importing.headers import FIELDS, NAME_PARTS, header_key, meanings
from regleta_personnel.application.importing.settling import settle_manager, settle_name
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.errors import PersonnelError, quoted

_ROW = "row"
_IDENTIFYING = frozenset({"id", "name", "email"})


def map_columns(
    columns: Sequence[Column],
    chosen: Mapping[str, str],
    earlier: Mapping[str, str],
    stored_ids: Collection[str],
    findings: Findings,
) -> dict[str, Column]:
    """Each field's column, given the user's choices and the headers that `earlier` imports used."""
    choices = {_find(header, field, columns): field for header, field in chosen.items()}
    if {*exporting.HEADERS} <= {column.header for column in columns}:
        # Our own export leaves nothing to guess.
        free = {*exporting.HEADERS} - {*choices.values()}
        choices = {column: column.header for column in columns if column.header in free} | choices
    fields = _chosen_fields(choices)
    candidates = [(meaning, column) for column in columns for meaning in meanings(column.header)]
    for meaning, column in sorted(candidates, key=lambda candidate: candidate[0]):
        loose, _, field = meaning
        # A list with no ids can use its emails or names as ids, and they remain emails or names.
        doubles = choices.get(column) == "id" and field in ("email", "name") and not loose
        taken = column in choices or column in fields.values()
        if field in fields or (taken and not doubles) or not fits(meaning, column, columns):
            continue
        if loose and field != "id" and _is_surer(earlier.get(field)):
            findings.notes.append(
                f"{quoted(column.header)} does not replace {field}, which came from {quoted(earlier[field])}."
                f" If it should, add {_option(column, field)}."
            )
            continue
        fields[field] = column
    if "id" not in fields:
        fields["id"] = _stand_in_for_id(columns, fields.get("email"), stored_ids)
    settle_name(fields, choices, findings)
    settle_manager(fields, choices, stored_ids, findings)
    return fields


def _find(header: str, field: str, columns: Sequence[Column]) -> Column:
    exact = [column for column in columns if column.header == header]
    found = exact or [column for column in columns if header_key(column.header) == header_key(header)]
    if not found and (header, field) == (_ROW, "id"):
        rows = columns[0].row_numbers
        return Column(_ROW, rows, [str(number) for number in range(1, len(rows) + 1)])
    if len(found) != 1:
        known = ", ".join(quoted(column.header) for column in columns)
        raise PersonnelError(f"--map names {quoted(header)}, but the columns are {known}.")
    return found[0]


def _chosen_fields(choices: Mapping[Column, str]) -> dict[str, Column]:
    fields: dict[str, Column] = {}
    for column, field in choices.items():
        if field == "extra":
            continue
        if field not in FIELDS:
            raise PersonnelError(
                f"--map names {quoted(field)}, but the fields are {', '.join(FIELDS)}, extra."
            )
        if fields.setdefault(field, column) is not column:
            raise PersonnelError(f"--map gives {field} two columns. Keep one.")
    return fields


def _is_surer(earlier_header: str | None) -> bool:
    return earlier_header is not None and not any(meaning.loose for meaning in meanings(earlier_header))


def _stand_in_for_id(columns: Sequence[Column], email: Column | None, stored_ids: Collection[str]) -> Column:
    # People who are stored under other ids would all be added a second time.
    if email and email.is_unique() and (not stored_ids or any(key in stored_ids for key in email.distinct)):
        return email
    named = {column: {meaning.field for meaning in meanings(column.header)} for column in columns}
    if not any(fields & {*_IDENTIFYING, *NAME_PARTS} for fields in named.values()):
        raise PersonnelError(
            "No column is known as an employee's id, name or email. Lists of departments or jobs cannot be "
            "imported. If this one is of people, name its ids with --map COLUMN=id."
        )
    usable = [
        column
        for column, fields in named.items()
        if fields <= _IDENTIFYING and column.is_unique() and not seems_private(column)
    ]
    options = [*(_option(column, "id") for column in usable[:3]), f"--map {_ROW}=id to number the rows"]
    raise PersonnelError(
        "No column is known as the employee id. Every agent sees the id, so a national id is never "
        f"taken for it. Name one: {', or '.join(options)}."
    )


def _option(column: Column, field: str) -> str:
    header = column.header if column.header.isprintable() else "COLUMN"
    return f"--map {shlex.quote(f'{header}={field}')}"
