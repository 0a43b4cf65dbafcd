"""What a search asks for, and who matches it.

The store keeps each employee's `SearchKeys`, so a change to them needs a migration that rebuilds them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from regleta_personnel.domain.employee import Employee, Status
from regleta_personnel.domain.text import fold, words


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


def department_key(department: str) -> str:
    return " ".join(fold(department).split())


def _spaced(*values: object) -> str:
    text = fold(" ".join(str(value) for value in values if value is not None))
    # O'Brien is typed both with its apostrophe and without.
    joined = [word.replace("'", "") for word in text.split() if "'" in word]
    return "".join(f" {word}" for word in words(" ".join([text, *joined])))


@dataclass(frozen=True, kw_only=True)
class Search:
    """Every word of `query` must start a word of the employee's."""

    today: date
    query: str = ""
    department: str | None = None
    status: Status | None = "active"
    sensitive: bool = False
    """Whether the query may also match the sensitive fields."""
    offset: int = 0
    limit: int

    @property
    def prefixes(self) -> list[str]:
        return [f" {word}" for word in dict.fromkeys(words(self.query))]

    def matches(self, person: Employee) -> bool:
        keys = SearchKeys.of(person)
        text = keys.public_words + keys.sensitive_words if self.sensitive else keys.public_words
        return (
            self.status in (None, person.status(self.today))
            and (self.department is None or department_key(self.department) == keys.department_key)
            and all(prefix in text for prefix in self.prefixes)
        )

    def rank(self, person: Employee) -> tuple[bool, bool, str, str]:
        """The employee whose id was asked for, then matches by name, then the rest; each by name."""
        name = _spaced(person.name)
        by_name = all(prefix in name for prefix in self.prefixes)
        return person.id != self.query, not by_name, name, person.id


class Matches(NamedTuple):
    page: Sequence[Employee]
    total: int
