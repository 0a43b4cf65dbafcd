"""The field that a header names."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from regleta_personnel.application.importing.known_headers import ABBREVIATIONS, HEADERS
from regleta_personnel.domain.text import words

DATE_FIELDS = ("hired_on", "left_on", "birth_date")
NAME_PARTS = ("first_name", "middle_name", "last_name", "second_last_name")
FIELDS = tuple(HEADERS)

_FILLERS = frozenset({"de", "del", "la", "of", "the"})
_RUN_IN_FILLER = re.compile(r"^(date|fecha|numero|nombre|codigo|centro|puesto)(of|del?)")
# Older payroll programs write FECALTA and FECNAC.
_RUN_IN_DATE = re.compile(r"^(fech?|fch)(?=alta|baja|nac|ing)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]|ID)")
_E_MAIL = re.compile(r"\be[- ]mail", re.IGNORECASE)
_IN_FULL = {short: word for word, shorts in ABBREVIATIONS.items() for short in shorts.split()}
# Words that leave a header's meaning as it is. Home, personal and previous are not among them.
_NEUTRAL = frozenset(
    words("employee worker s staff primary current legal empleado trabajador colaborador actual")
)
# Brackets give a format in `Hire date (dd/mm/yyyy)`, but change the meaning of `End date (probation)`.
_HINT = re.compile(
    r"[dmya]+|required|optional|obligatorio|last|first|(in)?activ[eo]|yes|si|no|[sn]|label|name"
    r"|read|only"
)
# After a salary they may also give its currency or period, but `Salary (previous)` is another amount.
_PAY_HINT = re.compile(
    r"(?!min|max|old|ytd)[a-z]{3}|euros?|dollars|pesos|in|en|al|annual(ly|ized)?|annum|(year|month|hour)(ly)?"
    r"|gross|base|amount|current|anual|mensual|brut[oa]s?|importe|actual"
)


class Meaning(NamedTuple):
    loose: bool
    rank: int
    field: str


def header_words(header: str) -> list[str]:
    spaced = _CAMEL_HUMP.sub(" ", header).replace("#", " no ")
    return [word for word in words(spaced) if word not in _FILLERS]


def header_key(header: str) -> str:
    """The same for `Fecha de Alta`, `FECHA_ALTA` and `fechaDeAlta`."""
    return "".join(header_words(header)) or header.strip()


def meanings(header: str) -> list[Meaning]:
    if found := _lookup(header):
        return found
    bare, _, bracketed = header.replace("[", "(").partition("(")
    others = [word for word in words(bracketed) if not _HINT.fullmatch(word)]
    if not bracketed or not all(map(_PAY_HINT.fullmatch, others)):
        return []
    return [meaning for meaning in _lookup(bare) if not others or meaning.field == "salary"]


def _lookup(header: str) -> list[Meaning]:
    key, in_full = header_key(header), _in_full(header)
    return (
        _BY_KEY.get(key)
        or _BY_KEY.get(_RUN_IN_FILLER.sub(r"\1", key))
        or _BY_KEY.get(_RUN_IN_DATE.sub("fecha", key))
        or _BY_WORDS.get(_in_any_order(in_full))
        or _BY_WORDS.get(_in_any_order(word for word in in_full if word not in _NEUTRAL), [])
    )


def _in_full(header: str) -> list[str]:
    return [_IN_FULL.get(word, word) for word in header_words(_E_MAIL.sub("email", header))]


def _in_any_order(header: Iterable[str]) -> str:
    return " ".join(sorted(header))


def _index(key: Callable[[str], str]) -> dict[str, list[Meaning]]:
    index: dict[str, list[Meaning]] = {}
    for field, known in HEADERS.items():
        for loose, headers in enumerate(known.split("|")):
            for rank, header in enumerate(headers.split(",")):
                index.setdefault(key(header), []).append(Meaning(bool(loose), rank, field))
    return index


_BY_KEY = _index(header_key)
_BY_WORDS = _index(lambda header: _in_any_order(_in_full(header)))
