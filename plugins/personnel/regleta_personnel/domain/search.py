"""What a search asks for, how text is compared, and who matches.

The store keeps each employee's `SearchKeys`, so a change to them needs a migration that rebuilds them.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Literal, NamedTuple

import regleta.text
from regleta_personnel.domain.employee import Employee, Status

# Chinese, Japanese and Korean names have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[^\W_]")

_MIN_FUZZY_LENGTH = 3

# Digits with anything between them but a letter, or a mark that parts two numbers.
_DIALLED = re.compile(r"(?<![^\W_])[0-9](?>[^\w,;#]*+(?<! / )[0-9])*+")
_MIN_PHONE_DIGITS = 7
_MAX_COUNTRY_CODE = 3

SortField = Literal["name", "hired_on", "left_on", "salary", "birth_date"]


class SearchKeys(NamedTuple):
    """Folded text. A space comes before every word, so `" ana" in text` finds the start of one."""

    name_words: str
    public_words: str
    sensitive_words: str
    department_key: str

    @classmethod
    def of(cls, person: Employee) -> "SearchKeys":
        public = person.id, person.email, person.phone, person.title, person.department, person.location
        name_words = _spaced(person.name)
        return cls(
            name_words=name_words,
            public_words=name_words + _spaced(*public),
            sensitive_words=_spaced(person.salary, person.birth_date, *person.extra.values()),
            department_key=department_key(person.department or ""),
        )


class PhoneKey(NamedTuple):
    """A number's digits from the last, so that one without its country code is the start of one with it."""

    digits: str
    whole: bool

    def matches(self, stored: str) -> bool:
        return stored == self.digits if self.whole else stored.startswith(self.digits)


class Matches(NamedTuple):
    page: Sequence[Employee]
    total: int


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Every word of `query` must start a word of the employee's, and every filter must hold."""

    today: date
    query: str = ""
    fuzzy: bool = False
    """Whether a word of the query may instead be one typo away from a public word."""
    sensitive: bool = False
    """Whether the caller may know the sensitive fields, and a leaving date that is still to come."""
    department: str | None = None
    title: str | None = None
    """Whole words of the title, in any order. `location` is read in the same way."""
    location: str | None = None
    manager_id: str | None = None
    hired_from: date | None = None
    hired_to: date | None = None
    left_from: date | None = None
    left_to: date | None = None
    hired_month: int | None = None
    status: Status | None = None
    hidden: frozenset[str] = frozenset()
    """The ids of people who never match."""

    @property
    def prefixes(self) -> list[str]:
        return [f" {word}" for word in dict.fromkeys(words(self.query))]

    @cached_property
    def phones(self) -> Mapping[str, Sequence[PhoneKey]]:
        """For each word of the query that is part of a phone number, the numbers that stand for it too."""
        found: dict[str, Sequence[PhoneKey]] = {}
        for written in _DIALLED.findall(fold(self.query)):
            for digits in phone_keys(written):
                national = (digits[:-cut].rstrip("0") for cut in range(1, _MAX_COUNTRY_CODE + 1))
                keys = [PhoneKey(each, whole=True) for each in national if len(each) >= _MIN_PHONE_DIGITS]
                found |= dict.fromkeys(words(written), (PhoneKey(digits, whole=False), *keys))
        return found

    @property
    def wordless(self) -> bool:
        """Whether some text was asked for that has no word, and so matches nobody."""
        return any(text and not words(text) for text in (self.query, self.title, self.location))

    def matches(self, person: Employee) -> bool:
        return (
            self._passes_filters(person) and not self.wordless and (not self.query or self._has_words(person))
        )

    def _left_on(self, person: Employee) -> date | None:
        return (person if self.sensitive else person.without_planned_leaving(self.today)).left_on

    def _passes_filters(self, person: Employee) -> bool:
        hired = person.hired_on
        return (
            person.id not in self.hidden
            and self.status in (None, person.status(self.today))
            and self.manager_id in (None, person.manager_id)
            and _within(hired, self.hired_from, self.hired_to)
            and _within(self._left_on(person), self.left_from, self.left_to)
            and self.hired_month in (None, hired and hired.month)
            and (
                self.department is None
                or department_key(self.department) == department_key(person.department or "")
            )
            and _holds_words(person.title, self.title)
            and _holds_words(person.location, self.location)
        )

    def _has_words(self, person: Employee) -> bool:
        keys = SearchKeys.of(person)
        text = keys.public_words + keys.sensitive_words if self.sensitive else keys.public_words
        return all(
            prefix in text or self._fuzzy_match(keys.public_words, prefix) or self._dials(person, prefix)
            for prefix in self.prefixes
        )

    def _dials(self, person: Employee, prefix: str) -> bool:
        asked = self.phones.get(prefix.strip(), ())
        return any(key.matches(stored) for key in asked for stored in phone_keys(person.phone or ""))

    def _fuzzy_match(self, text: str, prefix: str) -> bool:
        typed = prefix.strip()
        return (
            self.fuzzy
            and may_be_mistyped(typed)
            and any(regleta.text.one_edit_apart(typed, word) for word in text.split() if word.isalpha())
        )


@dataclass(frozen=True, kw_only=True)
class Search(Filters):
    """One page of those who pass the filters."""

    status: Status | None = "active"
    sort: SortField | None = None
    descending: bool = False
    offset: int = 0
    limit: int

    def among(self, people: Iterable[Employee]) -> "Matches":
        found = self.in_order(filter(self.matches, people))
        return Matches(found[self.offset : self.offset + self.limit], len(found))

    def in_order(self, people: Iterable[Employee]) -> list[Employee]:
        """By `sort`, with unknown values last and ties by name. With no `sort`, the best match first."""
        by_name = sorted(people, key=lambda person: (_spaced(person.name), person.id))
        if (sort := self.sort) is None:
            return sorted(by_name, key=self._rank)
        known = [person for person in by_name if self._sort_key(person, sort) is not None]
        known.sort(key=lambda person: self._sort_key(person, sort), reverse=self.descending)
        return known + [person for person in by_name if self._sort_key(person, sort) is None]

    def _sort_key(self, person: Employee, sort: SortField) -> Any:
        value = self._left_on(person) if sort == "left_on" else getattr(person, sort)
        if value is not None and sort == "salary":
            # Amounts are compared only within one currency and pay period.
            return person.currency or "", person.pay_period or "", value
        return _spaced(value) if value is not None and sort == "name" else value

    def _rank(self, person: Employee) -> tuple[bool, bool]:
        """The employee whose id was asked for, then matches by name, then the rest."""
        name = _spaced(person.name)
        by_name = all(prefix in name or self._fuzzy_match(name, prefix) for prefix in self.prefixes)
        return person.id != self.query, not by_name


def fold(text: str) -> str:
    """With every mark dropped, as in the terms that stores already hold."""
    return regleta.text.fold(text, all_marks=True)


def words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def phone_keys(text: str) -> list[str]:
    """Each number's digits from the last, without the zeros that are dialled before it."""
    written = _DIALLED.findall(fold(text).replace("(0)", ""))
    numbers = ("".join(filter(str.isdecimal, each)).lstrip("0") for each in written)
    return [digits[::-1] for digits in numbers if len(digits) >= _MIN_PHONE_DIGITS]


def may_be_mistyped(word: str) -> bool:
    """A number with one other digit is another number, and a short word is one edit from too many."""
    return len(word) >= _MIN_FUZZY_LENGTH and word.isalpha()


def department_key(department: str) -> str:
    return " ".join(fold(department).split())


def _spaced(*values: object) -> str:
    text = fold(" ".join([str(value) for value in values if value is not None]))
    if "'" in text:
        # O'Brien is typed both with its apostrophe and without.
        text = " ".join([text, *(word.replace("'", "") for word in text.split() if "'" in word)])
    return " ".join(["", *words(text)])


def _within(day: date | None, first: date | None, last: date | None) -> bool:
    return not (first or last) or (day is not None and (first or day) <= day <= (last or day))


def _holds_words(text: str | None, asked: str | None) -> bool:
    return asked is None or set(words(asked)) <= set(words(text or ""))
