"""Whether a column bears out its header: `Estado` may be Jalisco, and `Title` may be Mrs."""

import re
from collections.abc import Callable, Sequence
from itertools import islice

from regleta_personnel.application.importing import amounts, dates, statuses
from regleta_personnel.application.importing.headers import (
    DATE_FIELDS,
    Meaning,
    header_key,
    header_words,
    meanings,
)
from regleta_personnel.application.importing.other_rows import is_code
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.employee import SENSITIVE_FIELDS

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


def fits(meaning: Meaning, column: Column, columns: Sequence[Column]) -> bool:
    field, key = meaning.field, header_key(column.header)
    if field == "id":
        return _fits_id(meaning, column, columns)
    if field == "status":
        if meaning.loose or _mostly(statuses.is_kind_of_employment, column):
            return any(statuses.status_of(value, column.header) for value in column.distinct)
    elif field == "manager":
        return not _mostly(lambda value: statuses.is_flag(value) and not value[0].isdigit(), column)
    elif field in ("phone", "email") and not _AT_WORK.search(key):
        return not _follows_relative(column, columns)
    return not meaning.loose or _fits_loosely(field, column, columns)


def seems_private(column: Column) -> bool:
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


def _fits_id(meaning: Meaning, column: Column, columns: Sequence[Column]) -> bool:
    if not column.values or _mostly(_NATIONAL_ID.fullmatch, column):
        return False
    if header_key(column.header) == "clave" and any(header_key(c.header) == "usuario" for c in columns):
        # Beside a user name it is a password.
        return False
    could_be_name = any(other.field == "name" for other in meanings(column.header))
    return not (meaning.loose and could_be_name) or _mostly(is_code, column)


def _fits_loosely(field: str, column: Column, columns: Sequence[Column]) -> bool:
    if field in DATE_FIELDS:
        # Ingreso is income too.
        counts = header_key(column.header) != "ingreso"
        return not column.values or any(dates.looks_like_date(value, counts) for value in column.distinct)
    if field == "salary":
        return any(map(amounts.looks_like_amount, column.distinct))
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
