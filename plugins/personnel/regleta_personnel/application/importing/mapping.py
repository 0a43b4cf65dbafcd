"""Which column fills which field, judged by its header and then by its values."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice

from regleta_personnel.application.importing import values
from regleta_personnel.application.importing.headers import (
    DATE_FIELDS,
    FIELDS,
    NAME_PARTS,
    Meaning,
    header_key,
    header_words,
    meanings,
)
from regleta_personnel.application.importing.records import (
    in_any_order,
    is_partial,
    read_names,
    without_zeros,
)
from regleta_personnel.application.importing.table import Column, Findings, is_code
from regleta_personnel.application.queries import EXPORT_HEADERS
from regleta_personnel.domain.employee import SENSITIVE_FIELDS, PersonnelError, quoted

_ROW = "row"
_IDENTIFYING = frozenset({"id", "name", "email"})


_SAMPLE = 1_000
_HONORIFICS = frozenset({"mr", "mrs", "ms", "miss", "mx", "dr", "prof", "sr", "sra", "srta", "dra"})
_TOWN = ("city", "ciudad", "localidad")
_ADDRESS = re.compile(r"(?<!mail)address|addr\d|street|zip|postal|postcode|direccion|domicilio|calle|^cp$")
_RELATIVE = re.compile(r"emergenc|relationship|nextkin|spouse|dependent|beneficiar|parentesco|conyuge")
_AT_WORK = re.compile(r"work|business|biz|office|company|corpora|trabajo|empresa|oficina|institucional")
_PRIVATE_WORDS = frozenset(
    header_words("""ssn sin nino national social tax passport dni nif nie curp rfc nss imss rut cuil cedula
    documento pasaporte iban bank account cuenta clabe password contrasena home personal pay bonus rate
    gross net wage wages bruto neto""")
)
# A US social security number, a Spanish DNI or NIE, a Mexican CURP or RFC.
_NATIONAL_ID = re.compile(r"\d{3}-\d\d-\d{4}|[\dXYZ]\d{7}-?[A-Z]|[A-ZÑ&]{4}\d{6}(\w{3}|[HM]\w{7})")


def map_columns(
    columns: Sequence[Column],
    chosen: Mapping[str, str],
    earlier: Mapping[str, str],
    stored_ids: Collection[str],
    findings: Findings,
) -> dict[str, Column]:
    """Each field's column, given the user's choices and the headers that `earlier` imports used."""
    choices = {_find_column(header, field, columns): field for header, field in chosen.items()}
    if {*EXPORT_HEADERS} <= {column.header for column in columns}:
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
    _resolve_name(fields, choices, findings)
    _resolve_manager(fields, choices, stored_ids, findings)
    return fields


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
            "No column is known as an employee's id, name or email. Lists of departments or jobs cannot be "
            "imported. If this one is of people, name its ids with --map COLUMN=id."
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
    field, key = meaning.field, header_key(column.header)
    if field == "id":
        return _matches_id(meaning, column, columns)
    if field == "status":
        if meaning.loose or _mostly(values.is_kind_of_employment, column):
            return any(values.status_of(value, column.header) for value in column.distinct)
    elif field == "manager":
        return not _mostly(lambda value: values.is_flag(value) and not value[0].isdigit(), column)
    elif field in ("phone", "email") and not _AT_WORK.search(key):
        return not _follows_relative(column, columns)
    return not meaning.loose or _matches_loose_header(field, column, columns)


def _seems_private(column: Column) -> bool:
    """Whether to keep from suggesting it as the id, which every agent sees."""
    return (
        any(meaning.field in SENSITIVE_FIELDS for meaning in meanings(column.header))
        or bool(_PRIVATE_WORDS.intersection(header_words(column.header)))
        or bool(_ADDRESS.search(header_key(column.header)))
        or _mostly(_NATIONAL_ID.fullmatch, column)
    )


def _follows_relative(column: Column, columns: Sequence[Column]) -> bool:
    """After `Emergency contact`, a bare `Phone` and `Email` are that person's."""
    for other in reversed(columns[: columns.index(column)]):
        key = header_key(other.header)
        if _RELATIVE.search(key):
            return True
        if _AT_WORK.search(key) or not any(m.field in ("phone", "email") for m in meanings(other.header)):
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
        return any(map(values.looks_like_amount, column.distinct))
    if field == "title":
        return bool(column.values) and not _mostly(lambda value: header_key(value) in _HONORIFICS, column)
    if field in ("name", "last_name"):
        return not _mostly(is_code, column)
    if header_key(column.header) in _TOWN:
        # Beside an address it is where someone lives, which is not for every agent to see.
        return not any(_ADDRESS.search(header_key(other.header)) for other in columns)
    return True


def _mostly(test: Callable[[str], object], column: Column) -> bool:
    sample = list(islice(column.values.values(), _SAMPLE))
    return bool(sample) and 2 * sum(bool(test(value)) for value in sample) >= len(sample)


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
    guessed = whole not in choices
    lacks_first = "last_name" in parts and "first_name" not in parts
    may_be_first = guessed and lacks_first and header_key(whole.header).startswith(("name", "nombre"))
    if may_be_first and not _includes(whole, fields["last_name"]):
        fields["first_name"] = fields.pop("name")
    elif guessed and {"first_name", "last_name"} <= {*parts} and _has_every_name(fields):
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


def _includes(whole: Column, surnames: Column) -> bool:
    names = whole.values
    return all(
        f" {surname} " in f" {names.get(row, '')} ".replace(",", " ")
        for row, surname in surnames.values.items()
    )


def _has_every_name(fields: Mapping[str, Column]) -> bool:
    """In a directory, some accounts have only the whole name."""
    return (
        fields["name"].values.keys() <= fields["first_name"].values.keys() | fields["last_name"].values.keys()
    )


def _names_found(managers: Column, fields: Mapping[str, Column]) -> int:
    labels = {*read_names(fields).values(), *(fields["email"].distinct if "email" in fields else ())}
    known = set(map(in_any_order, labels))
    return sum(in_any_order(name) in known for name in managers.distinct)
