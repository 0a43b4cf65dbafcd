"""Which column fills which field, judged by its header and then by its values."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice

from regleta_personnel.application.importing import values
from regleta_personnel.application.importing.amounts import looks_like_amount
from regleta_personnel.application.importing.headers import (
    DATE_FIELDS,
    FIELDS,
    NAME_PARTS,
    Meaning,
    meanings,
)
from regleta_personnel.application.importing.names import in_any_order, is_partial, read_names
from regleta_personnel.application.importing.pay import is_frequency, lacks_periods
from regleta_personnel.application.importing.records import without_zeros
from regleta_personnel.application.importing.table import Column, Findings, is_code, is_export
from regleta_personnel.application.importing.vocabulary import header_key, keys, mentions
from regleta_personnel.application.queries import EXPORT_HEADERS
from regleta_personnel.domain.employee import SENSITIVE_FIELDS, PersonnelError, quoted
from regleta_personnel.domain.pay import period_in
from regleta_personnel.domain.search import words

_ROW = "row"
_IDENTIFYING = frozenset({"id", "name", "email"})


_SAMPLE = 1_000
_MAX_NAMED = 10
_HONORIFICS = keys("honorifics")
_TOWNS = keys("towns")
_EITHER_NAME = keys("either_name")
_INITIAL_OR_COMMA = re.compile(r",|\b\w\.")
_NATIONAL_ID = re.compile(
    r"""\d{3}-\d\d-\d{4}                          # US social security number
    | [\dXYZ]\d{7}-?[A-Z]                         # Spanish DNI or NIE
    | [A-ZÑ&]{4}\d{6}(\w{3}|[HM]\w{7})            # Mexican RFC or CURP
    | \d\d\ ?\d{6}\ ?[A-Z]\ ?\d{3}                # German pension number
    | [12](\ ?\d\d){2}\ ?\d[\dAB](\ ?\d{3}){2}\ ?\d\d  # French NIR
    | \d{3}\.\d{3}\.\d{3}-\d\d                    # Brazilian CPF
    | [A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]        # Italian codice fiscale
    """,
    re.VERBOSE,
)


def map_columns(
    columns: Sequence[Column],
    chosen: Mapping[str, str],
    earlier: Mapping[str, str],
    stored_ids: Collection[str],
    findings: Findings,
) -> dict[str, Column]:
    """Each field's column, given the user's choices and the headers that `earlier` imports used."""
    choices = {_find_column(header, field, columns): field for header, field in chosen.items()}
    if is_export([column.header for column in columns]):
        # Our own export leaves nothing to guess.
        free = {*EXPORT_HEADERS} - {*choices.values()}
        choices = {column: column.header for column in columns if column.header in free} | choices
    fields = _chosen_fields(choices)
    candidates = [(meaning, column) for column in columns for meaning in meanings(column.header)]
    for meaning, column in sorted(candidates, key=lambda candidate: candidate[0]):
        loose, _, field = meaning
        # A list with no ids can use its emails or names as ids, and they remain emails or names.
        doubles = choices.get(column) == "id" and field in ("email", "name") and not loose
        taken = column in choices or column in fields.values()
        if field in fields or (taken and not doubles) or not _values_match(meaning, column, columns):
            continue
        if loose and field != "id" and _is_unambiguous(earlier.get(field)):
            findings.notes.append(
                f"{quoted(column.header)} does not replace {field}, which came from {quoted(earlier[field])}."
                f" If it should, add {_option(column, field)}."
            )
            continue
        fields[field] = column
    if "id" not in fields:
        fields["id"] = _fallback_id(columns, fields.get("email"), stored_ids)
    _resolve_either_name(fields, choices, earlier)
    _resolve_name(fields, choices, findings)
    _resolve_manager(fields, choices, stored_ids, findings)
    unread = [column for column in columns if column not in choices and column not in fields.values()]
    if (frequency := next(filter(is_frequency, unread), None)) and lacks_periods(columns, fields):
        _question_frequency(frequency, findings)
    if not any(fields[field].values for field in ("status", "left_on") if field in fields):
        findings.notes.append(_all_active_note(unread, bool(stored_ids)))
    return fields


def _question_frequency(column: Column, findings: Findings) -> None:
    doubt = (
        f"{quoted(column.header)} may say only how often pay is paid out. "
        f"If each amount is for that period, add {_option(column, 'pay_period')}."
    )
    # Amounts for different periods would be averaged together.
    if len({*map(period_in, column.distinct)} - {None}) > 1:
        raise PersonnelError(f"{doubt} If all are for the same period, add {_option(column, 'extra')}.")
    findings.notes.append(doubt)


def _all_active_note(unread: Sequence[Column], has_stored: bool) -> str:
    note = "The file gives no status and no leaving date, so all count as active"
    note += ", unless they are stored as inactive." if has_stored else "."
    by_header = [column for column in unread if column.values and mentions(column.header, "leaving")]
    by_values = [column for column in unread if column not in by_header and _may_show_leavers(column)]
    if suspects := [quoted(column.header) for column in by_header + by_values]:
        more = f" and {len(suspects) - _MAX_NAMED} more" if suspects[_MAX_NAMED:] else ""
        note += (
            f" {', '.join(suspects[:_MAX_NAMED])}{more} may say otherwise:"
            " if so, add --map COLUMN=status or --map COLUMN=left_on."
        )
    return note


def _may_show_leavers(column: Column) -> bool:
    """Words such as Terminated, yes and no, or dates that not everyone has."""
    sample = {*islice(column.values.values(), _SAMPLE)}
    if any(len(text) > 1 and text[0].isalpha() and values.status_of(text, "") for text in sample):
        return True
    # Y and N, or A and I. One letter by itself may be anything.
    if {values.status_of(text, "") if text.isalpha() else None for text in sample} == {"active", "inactive"}:
        return True
    dates = [text for text in sample if not values.is_no_date(text)]
    has_gaps = len(column.values) < len(column.texts) or len(dates) < len(sample) or len(column.texts) == 1
    return has_gaps and any(values.looks_like_date(text, or_day_count=False) for text in dates)


def _find_column(header: str, field: str, columns: Sequence[Column]) -> Column:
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


def _is_unambiguous(earlier_header: str | None) -> bool:
    return earlier_header is not None and not any(meaning.loose for meaning in meanings(earlier_header))


def _fallback_id(columns: Sequence[Column], email: Column | None, stored_ids: Collection[str]) -> Column:
    # People who are stored under other ids would all be added a second time.
    if email and email.is_unique() and (not stored_ids or any(key in stored_ids for key in email.distinct)):
        return email
    named = {column: {meaning.field for meaning in meanings(column.header)} for column in columns}
    if not any(fields & {*_IDENTIFYING, *NAME_PARTS} for fields in named.values()):
        raise PersonnelError(
            "No column is known as an employee's id, name or email. Name people's ids with --map COLUMN=id. "
            "In a list of departments or jobs, map department_code and department_name, or job_code and "
            "job_name."
        )
    usable = [
        column
        for column, fields in named.items()
        if fields <= _IDENTIFYING and column.is_unique() and not _seems_private(column)
    ]
    options = [*(_option(column, "id") for column in usable[:3]), f"--map {_ROW}=id to number the rows"]
    raise PersonnelError(
        "No column is known as the employee id. Every agent sees the id, so a national id is never "
        f"taken for it. Name one: {', or '.join(options)}."
    )


def _option(column: Column, field: str) -> str:
    header = column.header if column.header.isprintable() else "COLUMN"
    return f"--map {shlex.quote(f'{header}={field}')}"


def _values_match(meaning: Meaning, column: Column, columns: Sequence[Column]) -> bool:
    """Whether a column's values confirm its header: `Estado` may be Jalisco, and `Title` may be Mrs."""
    field = meaning.field
    if field == "id":
        return _matches_id(meaning, column, columns)
    if field == "status":
        if meaning.loose or _mostly(values.is_kind_of_employment, column):
            return any(values.status_of(value, column.header) for value in column.distinct)
    elif field == "manager":
        return not _mostly(lambda value: values.is_flag(value) and not value[0].isdigit(), column)
    elif field in ("phone", "email") and not mentions(column.header, "at_work"):
        return not _follows_relative(column, columns)
    return not meaning.loose or _matches_loose_header(field, column, columns)


def _seems_private(column: Column) -> bool:
    """Whether to keep from suggesting it as the id, which every agent sees."""
    return (
        any(meaning.field in SENSITIVE_FIELDS for meaning in meanings(column.header))
        or mentions(column.header, "private")
        or _is_address(column)
        or _mostly(_NATIONAL_ID.fullmatch, column)
    )


def _is_address(column: Column) -> bool:
    return mentions(column.header, "addresses") and not mentions(column.header, "mail")


def _follows_relative(column: Column, columns: Sequence[Column]) -> bool:
    """After `Emergency contact`, a bare `Phone` and `Email` are that person's."""
    for other in reversed(columns[: columns.index(column)]):
        if mentions(other.header, "relatives"):
            return True
        is_contact = any(meaning.field in ("phone", "email") for meaning in meanings(other.header))
        if mentions(other.header, "at_work") or not is_contact:
            break
    return False


def _matches_id(meaning: Meaning, column: Column, columns: Sequence[Column]) -> bool:
    if not column.values or _mostly(_NATIONAL_ID.fullmatch, column):
        return False
    if header_key(column.header) == "clave" and any(header_key(c.header) == "usuario" for c in columns):
        # Beside a user name it is a password.
        return False
    could_be_name = any(other.field == "name" for other in meanings(column.header))
    return not (meaning.loose and could_be_name) or _mostly(is_code, column)


def _matches_loose_header(field: str, column: Column, columns: Sequence[Column]) -> bool:
    if field in DATE_FIELDS:
        # Ingreso is income too.
        counts = header_key(column.header) != "ingreso"
        return not column.values or any(values.looks_like_date(value, counts) for value in column.distinct)
    if field == "salary":
        return any(map(looks_like_amount, column.distinct))
    if field == "title":
        return bool(column.values) and not _mostly(lambda value: header_key(value) in _HONORIFICS, column)
    if field == "pay_period":
        return any(map(period_in, column.distinct)) and not is_frequency(column)
    # In English, Service is a number of years.
    if field in ("name", "last_name") or header_key(column.header) == "service":
        return not _mostly(lambda value: is_code(value.partition(" ")[0]), column)
    if header_key(column.header) in _TOWNS:
        # Beside an address it is where someone lives, which is not for every agent to see.
        return not any(map(_is_address, columns))
    return True


def _mostly(test: Callable[[str], object], column: Column) -> bool:
    sample = list(islice(column.values.values(), _SAMPLE))
    return bool(sample) and 2 * sum(bool(test(value)) for value in sample) >= len(sample)


def _resolve_either_name(
    fields: dict[str, Column], choices: Mapping[Column, str], earlier: Mapping[str, str]
) -> None:
    """`Name` is the surname beside `Vorname`, and `Nome` the given name beside `Cognome`."""
    column = fields.get("name")
    if column is None or column in choices or header_key(column.header) not in _EITHER_NAME:
        return
    for part, other in ("first_name", "last_name"), ("last_name", "first_name"):
        if part in fields:
            continue
        if other in fields:
            is_sure = fields[other] in choices or _is_unambiguous(fields[other].header)
            is_part = (is_sure or other == "last_name") and not _is_whole_name(column, part, fields[other])
        elif part == "last_name" and "surname_prefix" in fields:
            is_part = not _mostly(lambda name: " " in name, column)
        else:
            is_part = earlier.get(part) == column.header and not _mostly(lambda name: " " in name, column)
        if is_part:
            fields[part] = fields.pop("name")
            return


def _resolve_name(fields: dict[str, Column], choices: Mapping[Column, str], findings: Findings) -> None:
    """Where a file has both the whole name and its parts, keep one of the two."""
    whole = fields.get("name")
    parts = [part for part in NAME_PARTS if part in fields]
    if whole is None:
        if parts == ["first_name"] and header_key(fields["first_name"].header) == "nombres":
            fields["name"] = fields.pop("first_name")
        elif is_partial(parts):
            findings.notes.append(
                f"The file gives only {' and '.join(parts)}, which replaces nobody's stored name. "
                "If it should, add --map COLUMN=name."
            )
        return
    if whole not in choices and {"first_name", "last_name"} <= {*parts} and _has_every_name(fields):
        del fields["name"]
    else:
        for part in parts:
            del fields[part]


def _resolve_manager(
    fields: dict[str, Column], choices: Mapping[Column, str], stored_ids: Collection[str], findings: Findings
) -> None:
    """Keep either the manager's id or their name. Ids win, unless they are not employees' ids."""
    by_id, by_name = fields.get("manager_id"), fields.get("manager")
    if by_id is None:
        return
    if by_id in choices or by_name in choices:
        fields.pop("manager" if by_id in choices else "manager_id", None)
        return
    ids = {*fields["id"].distinct, *stored_ids}
    if unknown := by_id.distinct - ids:
        unpadded = set(map(without_zeros, ids))
        unknown = frozenset(
            code for code in unknown if without_zeros(code.removesuffix(".0")) not in unpadded
        )
    known = len(by_id.distinct) - len(unknown)
    if by_name and known <= len(unknown) and (not by_id.values or _names_found(by_name, fields) > known):
        findings.notes.append(
            f"Managers were found by {quoted(by_name.header)}: {quoted(by_id.header)} has no employees' ids."
        )
        del fields["manager_id"]
    elif by_name:
        del fields["manager"]
    elif header_key(by_id.header) == "mgr" and any(" " in code for code in unknown):
        fields["manager"] = fields.pop("manager_id")


def _is_whole_name(column: Column, part: str, other: Column) -> bool:
    """Whether most of its names already hold the other part. No surname has an initial or a comma."""
    rows = list(islice((row for row in column.values if row in other.values), _SAMPLE))
    whole = 0
    for row in rows:
        name, known = words(column.values[row]), words(other.values[row])
        if part == "first_name":
            whole += {*known} < {*name}
        else:
            has_given = len(name) > 1 and bool({*known[:1]} & {*name})
            whole += has_given or bool(_INITIAL_OR_COMMA.search(column.values[row]))
    return 2 * whole >= len(rows)


def _has_every_name(fields: Mapping[str, Column]) -> bool:
    """In a directory, some accounts have only the whole name."""
    return (
        fields["name"].values.keys() <= fields["first_name"].values.keys() | fields["last_name"].values.keys()
    )


def _names_found(managers: Column, fields: Mapping[str, Column]) -> int:
    labels = {
        *read_names(fields, {}, Findings()).values(),
        *(fields["email"].distinct if "email" in fields else ()),
    }
    known = set(map(in_any_order, labels))
    return sum(in_any_order(name) in known for name in managers.distinct)
