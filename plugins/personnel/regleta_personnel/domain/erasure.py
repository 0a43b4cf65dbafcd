"""How other people's rows and history mention someone, and what they hold once that person is erased."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

from regleta_personnel.domain.editing import Change
from regleta_personnel.domain.employee import EXTRA_PREFIX, Employee
from regleta_personnel.domain.search import fold, words

ERASED = "[erased]"

# With combining accents, which `\w` leaves out.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+")
_NAMES_A_PERSON = re.compile(
    r"manager|supervis|report|boss|mentor|buddy|approver|jefe|responsa|vorgesetzt|gestor|leidinggevend"
)
_FREE_TEXT = ("title", "department", "location")
_MIN_PHONE_DIGITS = 7
_TEXTS_CACHED = 65_536


class Mentions:
    """Of one person, by any name, email or phone that they have had, or by their id."""

    def __init__(self, person: Employee, history: Collection[Change], others: Collection[Employee]) -> None:
        self._id = person.id
        self._names = [name for name in map(words, _ever(person, history, "name")) if name]
        own_names = set(map(frozenset, self._names))
        names = {other.id: frozenset(words(other.name or "")) for other in others}
        self._namesakes = {other for other, name in names.items() if name in own_names}
        self._other_names = set(names.values()) - own_names
        contacts = _ever(person, history, "email") | {
            phone
            for phone in _ever(person, history, "phone")
            if sum(map(str.isdigit, phone)) >= _MIN_PHONE_DIGITS
        }
        # A switchboard or a shared mailbox is not theirs alone.
        contacts -= {contact for other in others for contact in (other.email, other.phone)}
        # A bare number may be anything, such as how many children someone has.
        if not person.id.isalpha() and any(map(str.isalpha, person.id)):
            contacts.add(person.id)
        choices = "|".join(map(re.escape, sorted(contacts, key=len, reverse=True))) or "(?!)"
        self._contacts = re.compile(rf"(?<![\w.-])(?:{choices})(?![\w-]|\.\w)", re.IGNORECASE)
        self._without = lru_cache(_TEXTS_CACHED)(self._scrubbed)

    def removed_from(self, other: Employee) -> Employee:
        keeps_name = self._means_a_namesake(other)
        extra = {
            header: kept
            for header, text in other.extra.items()
            if (kept := self._value(EXTRA_PREFIX + header, text, keeps_name))
        }
        fields = {
            name: self._value(name, getattr(other, name), keeps_name) for name in (*_FREE_TEXT, "manager_id")
        }
        if extra == other.extra and all(getattr(other, name) == kept for name, kept in fields.items()):
            return other
        return replace(other, extra=extra, **fields)  # type: ignore[arg-type]

    def removed_from_change(self, change: Change) -> dict[str, tuple[str | None, str | None]]:
        """The fields that are left of it."""
        keeps_name = change.employee_id in self._namesakes
        pairs = {
            name: (self._value(name, old, keeps_name), self._value(name, new, keeps_name))
            for name, (old, new) in change.fields.items()
        }
        return {name: (old, new) for name, (old, new) in pairs.items() if old != new}

    def removed_from_text(self, text: str) -> str:
        return self._without(text, False)

    def _means_a_namesake(self, other: Employee) -> bool:
        return other.id in self._namesakes or other.manager_id in self._namesakes

    def _value(self, field: str, text: str | None, keeps_name: bool) -> str | None:
        if text is None or field == "manager_id":
            return None if text == self._id else text
        if field not in _FREE_TEXT and not field.startswith(EXTRA_PREFIX):
            return text
        is_theirs = text == self._id or (not keeps_name and _is_one_word_of(text, self._names))
        if is_theirs and _NAMES_A_PERSON.search(fold(field)):
            return None
        kept = self._without(text, keeps_name)
        return None if kept == ERASED else kept

    def _scrubbed(self, text: str, keeps_name: bool) -> str:
        text = self._contacts.sub(ERASED, text)
        found = frozenset(words(text))
        if keeps_name or found in self._other_names:
            return text
        for name in self._names:
            if name[0] in found:
                for start, end in reversed(list(_spans(text, name))):
                    text = text[:start] + ERASED + text[end:]
        return text


def _ever(person: Employee, history: Iterable[Change], field: str) -> set[str]:
    earlier = (text for change in history for text in change.fields.get(field, ()))
    return set(filter(None, [getattr(person, field), *earlier]))


def _is_one_word_of(text: str, names: Iterable[list[str]]) -> bool:
    return any(len(name) == 1 and name == words(text) for name in names)


def _spans(text: str, name: list[str]) -> Iterator[tuple[int, int]]:
    """Where the name's first word stands with another of its words, in any order, with any initials."""

    def belongs(match: re.Match[str]) -> bool:
        is_initial = text[match.end() : match.end() + 1] == "." and len(match[0]) == 1
        return is_initial or set(words(match[0])) <= set(name)

    for is_name, matches in groupby(_WORD.finditer(text), belongs):
        run = list(matches)
        start, end = run[0].start(), run[-1].end()
        held = [word for word in words(text[start:end]) if word in name]
        if is_name and name[0] in held and len(set(held)) > 1:
            yield start, end
