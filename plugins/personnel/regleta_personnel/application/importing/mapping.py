"""Which column fills which field."""

import shlex
from collections.abc import Mapping, Sequence

from regleta_personnel.application.importing import dates, statuses
from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import (
    DATE_FIELDS,
    FIELDS,
    NAME_PARTS,
    header_key,
    meanings,
)
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.errors import PersonnelError, quoted

_HONORIFICS = frozenset({"mr", "mrs", "ms", "miss", "mx", "dr", "prof", "sr", "sra", "srta", "dra"})
_STREET = ("address", "street", "homeaddress", "direccion", "domicilio", "calle")
_TOWN = ("city", "ciudad", "localidad")


def map_columns(
    columns: Sequence[Column], chosen: Mapping[str, str], earlier: Mapping[str, str], findings: Findings
) -> dict[str, Column]:
    """Each field's column, given the user's choices and the headers that `earlier` imports used."""
    choices = {_find(header, columns): field for header, field in chosen.items()}
    fields = _chosen_fields(choices)
    candidates = [(meaning, column) for column in columns for meaning in meanings(column.header)]
    for (loose, _, field), column in sorted(candidates, key=lambda candidate: candidate[0]):
        # A list with no ids can use its emails or names as ids, and they remain emails or names.
        doubles = choices.get(column) == "id" and field in ("email", "name") and not loose
        taken = column in choices or column in fields.values()
        if field in fields or (taken and not doubles) or (loose and not _fits(field, column, columns)):
            continue
        if loose and field != "id" and _is_surer(earlier.get(field)):
            findings.notes.append(
                f"{quoted(column.header)} does not replace {field}, which came from {quoted(earlier[field])}."
                f" If it should, add {_option(column, field)}."
            )
            continue
        fields[field] = column
    if "id" not in fields:
        raise PersonnelError(_missing_id(columns))
    if "manager_id" in fields and "manager" in fields:
        del fields["manager_id" if "manager" in choices.values() else "manager"]
    _settle_name(fields, choices, findings)
    return fields


def _find(header: str, columns: Sequence[Column]) -> Column:
    exact = [column for column in columns if column.header == header]
    found = exact or [column for column in columns if header_key(column.header) == header_key(header)]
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


def _fits(field: str, column: Column, columns: Sequence[Column]) -> bool:
    """Whether the values bear out a loose header: `Estado` may be Jalisco, and `Title` may be Mrs."""
    values = {cell.text for cell in column.cells()}
    if field in DATE_FIELDS:
        return not values or any(map(dates.looks_like_date, values))
    if field == "status":
        return any(statuses.status_of(value, column.header) for value in values)
    if field == "title":
        return 2 * sum(header_key(value) in _HONORIFICS for value in values) < len(values)
    if field == "name":
        return not any(value.isdigit() for value in values)
    if header_key(column.header) in _TOWN:
        # Beside a street it is where someone lives, which is not for every agent to see.
        return not any(header_key(other.header).startswith(_STREET) for other in columns)
    return True


def _is_surer(earlier_header: str | None) -> bool:
    return earlier_header is not None and not any(meaning.loose for meaning in meanings(earlier_header))


def _settle_name(fields: dict[str, Column], choices: Mapping[Column, str], findings: Findings) -> None:
    """Leave either the whole name or its parts."""
    whole = fields.get("name")
    parts = [part for part in NAME_PARTS if part in fields]
    if whole is None:
        if parts == ["first_name"] and header_key(fields["first_name"].header) == "nombres":
            fields["name"] = fields.pop("first_name")
        elif parts and not {"first_name", "last_name"} <= {*parts}:
            findings.notes.append(f"Names may be incomplete: the file gives only {' and '.join(parts)}.")
        return
    guessed = whole not in choices
    may_be_first = guessed and header_key(whole.header) in ("name", "nombre")
    if may_be_first and "last_name" in parts and "first_name" not in parts:
        fields["first_name"] = fields.pop("name")
    elif guessed and {"first_name", "last_name"} <= {*parts}:
        del fields["name"]
    else:
        for part in parts:
            del fields[part]


def _missing_id(columns: Sequence[Column]) -> str:
    unique = [column for column in columns if len({*column.texts} - {""}) == len(column.texts)]
    options = " or ".join(_option(column, "id") for column in unique[:4]) or "--map COLUMN=id"
    return f"No column is known as the employee id. Name one that identifies a person: {options}."


def _option(column: Column, field: str) -> str:
    header = column.header if column.header.isprintable() else "COLUMN"
    return f"--map {shlex.quote(f'{header}={field}')}"
