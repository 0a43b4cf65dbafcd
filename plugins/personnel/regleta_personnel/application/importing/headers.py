"""The field that a header names, however it is spelled."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from regleta_personnel.application.importing.vocabulary import IN_FULL, by_field, keys
from regleta_personnel.application.importing.vocabulary import header_key as header_key
from regleta_personnel.application.importing.vocabulary import header_words as header_words
from regleta_personnel.domain.pay import currency_in, period_of
from regleta_personnel.domain.search import words

DATE_FIELDS = ("hired_on", "left_on", "birth_date")
NAME_PARTS = ("first_name", "middle_name", "surname_prefix", "last_name", "second_last_name")
FIELDS = tuple(by_field("headers"))

_RUN_IN_FILLER = re.compile(r"^(date|fecha|numero|nombre|codigo|centro|puesto)(of|del?)")
# Older payroll programs write FECALTA and FECNAC.
_RUN_IN_DATE = re.compile(r"^(fech?|fch)(?=alta|baja|nac|ing)")
_E_MAIL = re.compile(r"\be[- ]mail", re.IGNORECASE)
_NEUTRAL = keys("neutral")
# Brackets give a format in `Hire date (dd/mm/yyyy)`, but change the meaning of `End date (probation)`.
_DATE_FORMAT = re.compile(r"[dmyajtg]+")
_HINTS = keys("hints")
# After a salary they may also give its currency or period, but `Salary (previous)` is another amount.
_PAY_HINTS = keys("pay_hints")
_OTHER_PAY = keys("other_pay")
_PAY_ADJECTIVES = keys("pay_adjectives")


class Meaning(NamedTuple):
    loose: bool
    rank: int
    field: str


def meanings(header: str) -> list[Meaning]:
    if found := _lookup(header) or _salary_with_units(header):
        return found
    bare, _, bracketed = header.replace("[", "(").partition("(")
    others = [word for word in words(bracketed) if word not in _HINTS and not _DATE_FORMAT.fullmatch(word)]
    if not bracketed or not all(map(_is_pay_hint, others)):
        return []
    return [meaning for meaning in _lookup(bare) if not others or meaning.field == "salary"]


def _salary_with_units(header: str) -> list[Meaning]:
    """`Salary EUR`, `Lohn pro Stunde` and `Monthly gross pay`. The period of `Salary year` may be a date."""
    whole = parts = header_words(header.replace("/", " per "))
    if len(parts) > 1 and currency_in(parts[-1]):
        parts = parts[:-2] if parts[-2] in ("in", "en", "em", "per") else parts[:-1]
    if len(parts) > 2 and period_of(" ".join(parts[-2:])):
        parts = parts[:-2]
    if parts != whole and (found := _as_salary(parts)):
        return found
    bare = [word for word in parts if word not in _PAY_ADJECTIVES]
    # After every header that is listed: `Gross pay` beside `Hourly rate` is one payslip's.
    return [Meaning(True, len(_BY_KEY), "salary")] if bare != parts and _as_salary(bare) else []


def _as_salary(parts: Iterable[str]) -> list[Meaning]:
    return [meaning for meaning in _lookup(" ".join(parts)) if meaning.field == "salary"]


def _is_pay_hint(word: str) -> bool:
    return word in _PAY_HINTS or (len(word) == 3 and word.isalpha() and word not in _OTHER_PAY)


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
    return [IN_FULL.get(word, word) for word in header_words(_E_MAIL.sub("email", header))]


def _in_any_order(header: Iterable[str]) -> str:
    return " ".join(sorted(header))


def _index(key: Callable[[str], str]) -> dict[str, list[Meaning]]:
    index: dict[str, list[Meaning]] = {}
    for table, loose in ("headers", False), ("loose_headers", True):
        for field, headers in by_field(table).items():
            for rank, header in enumerate(headers):
                index.setdefault(key(header), []).append(Meaning(loose, rank, field))
    return index


_BY_KEY = _index(header_key)
_BY_WORDS = _index(lambda header: _in_any_order(_in_full(header)))
