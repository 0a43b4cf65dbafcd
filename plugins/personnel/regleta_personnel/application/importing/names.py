"""People's names: joined from their parts, or turned round where a column writes `Surname, Given`."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import NamedTuple

from regleta_personnel.application.importing.headers import NAME_PARTS
from regleta_personnel.application.importing.table import Column, Findings
from regleta_personnel.application.importing.vocabulary import header_key, keys
from regleta_personnel.domain.employee import Employee, quoted
from regleta_personnel.domain.search import fold, words

_GENERATIONS = keys("generations")
_SUFFIXES = _GENERATIONS | keys("credentials")
_PARTICLES = keys("particles")
_SURNAME_FIRST = keys("surname_first")
_GIVEN_NAMES = keys("given_names")
_SURNAMES = keys("first_surnames")
_ANNOTATION = re.compile(r" \(([^()]+)\)$")
# CCNP, MEng, PharmD and Dipl.-Kfm., but not JoAnn.
_ABBREVIATION = re.compile(r"[A-Z]{2}|[A-Z.)]$")
_INITIAL = re.compile(r"[A-Z]\.")
_UNPRONOUNCEABLE = re.compile(r"^[b-df-hj-np-tv-xz]{3,}$|\d")


class _Order(Enum):
    """What one name shows of how its column is written."""

    GIVEN_FIRST = auto()
    SURNAME_FIRST = auto()
    # `Roa Gil, Ana` has the shape of `Kai Dorn, Notary`.
    UNCLEAR = auto()


class _Name(NamedTuple):
    order: _Order
    given_first: str
    suffixes: list[str]


def name_columns(fields: Mapping[str, Column]) -> list[Column]:
    return [fields[part] for part in ("name", *NAME_PARTS) if part in fields]


def is_partial(fields: Collection[str]) -> bool:
    """Whether the file has given names or surnames, but not both."""
    parts = {part for part in NAME_PARTS if part in fields}
    return bool(parts) and not {"first_name", "last_name"} <= parts


def read_names(
    fields: Mapping[str, Column], staff: Mapping[str, Employee], findings: Findings
) -> dict[int, str]:
    if "name" not in fields:
        parts = [column.values for column in name_columns(fields)]
        rows = fields["id"].row_numbers
        return {row: " ".join([part[row] for part in parts if row in part]) for row in rows}
    column, ids = fields["name"], fields["id"].values
    if column.verbatim:
        return column.values
    names = {row: _without_annotation(name, ids.get(row)) for row, name in column.values.items()}
    parsed = {name: _parse(name) for name in names.values() if "," in name}
    orders = {text: name.order for text, name in parsed.items()}
    if parsed and header_key(column.header) not in _SURNAME_FIRST:
        emails = fields["email"].values if "email" in fields else {}
        for row, text in names.items():
            if orders.get(text) is _Order.UNCLEAR:
                orders[text] = _order_by_words(
                    text, parsed[text], staff.get(ids.get(row, "")), emails.get(row)
                )
        if not _is_surname_first({*names.values()}, orders):
            orders = dict.fromkeys(orders, _Order.GIVEN_FIRST)
    turned = {
        text: ", ".join([name.given_first, *name.suffixes])
        for text, name in parsed.items()
        if orders[text] is not _Order.GIVEN_FIRST
    }
    _note_doubt({text: name for text, name in parsed.items() if text not in turned}, findings)
    return {row: turned.get(name, name) for row, name in names.items()}


def without_credentials(text: str) -> str:
    """A name to look someone up by, given name first. Jr. stays, since Sr. is someone else."""
    name = _parse(text)
    return " ".join([name.given_first, *(part for part in name.suffixes if header_key(part) in _GENERATIONS)])


def in_any_order(name: str) -> str:
    return " ".join(sorted(words(name)))


def _order_by_words(text: str, name: _Name, stored: Employee | None, email: str | None) -> _Order:
    """For a name whose shape does not tell: which side of the comma has the given name."""
    head, stored_head = text.partition(",")[0], ((stored and stored.name) or "").partition(",")[0]
    before, after = _first_word(head), _first_word(name.given_first)
    if head == stored_head and stored and stored.name != text:
        return _Order.GIVEN_FIRST
    if after in words((email or "").partition("@")[0]):
        return _Order.SURNAME_FIRST
    if before in _GIVEN_NAMES:
        return _Order.UNCLEAR if after in _GIVEN_NAMES else _Order.GIVEN_FIRST
    is_known = after in _GIVEN_NAMES or before in _SURNAMES or after == _first_word(stored_head)
    return _Order.SURNAME_FIRST if is_known else _Order.UNCLEAR


def _is_surname_first(names: Collection[str], orders: Mapping[str, _Order]) -> bool:
    """Names that are unclear go with the others, but do not decide: they may all end in a title."""
    votes = Counter(orders.values())
    against = votes[_Order.GIVEN_FIRST] + sum(" " in name for name in names if name not in orders)
    return votes[_Order.SURNAME_FIRST] >= max(against, votes[_Order.UNCLEAR])


def _first_word(name: str) -> str:
    return next(iter(words(name)), "")


def _note_doubt(parsed: Mapping[str, _Name], findings: Findings) -> None:
    if doubtful := [text for text, name in parsed.items() if name.order is not _Order.GIVEN_FIRST]:
        others = f", as were {len(doubtful) - 1:,} more like it" if doubtful[1:] else ""
        findings.notes.append(
            f"{quoted(doubtful[0])} was left as written{others}. "
            "If the surname comes first, head the column 'Last name, first name'."
        )


def _parse(text: str) -> _Name:
    head, *rest = [part.strip() for part in text.split(",") if part.strip()] or [text]
    lone = _is_one_surname(head)
    cased = not text.isupper()
    # After a lone surname, KAI and J.P. are given names; after a whole name they are credentials.
    given = next((part for part in rest if not _is_suffix(part, by_capitals=cased and not lone)), None)
    if given is None:
        return _Name(_Order.GIVEN_FIRST, head, rest)
    rest.remove(given)
    if cased and not all(_is_suffix(part, by_capitals=True) for part in rest):
        return _Name(_Order.GIVEN_FIRST, text, [])
    before, _, last = given.rpartition(" ")
    order = _Order.SURNAME_FIRST if lone or (before and _INITIAL.fullmatch(last)) else _Order.UNCLEAR
    if before and header_key(last) in _SUFFIXES:
        given, rest = before, [last, *rest]
    return _Name(order, f"{given} {head}", rest)


def _is_one_surname(text: str) -> bool:
    """As `van der Berg` is. With its capital, the Van of `Van Tran` may be a given name."""
    *before, _ = [word for word in text.split() if header_key(word) not in _GENERATIONS] or [text]
    return all(word.lower() in _PARTICLES and (before[1:] or not word.istitle()) for word in before)


def _is_suffix(part: str, *, by_capitals: bool) -> bool:
    return all(
        "".join(words(word)) in _SUFFIXES
        or _UNPRONOUNCEABLE.search(fold(word))
        or (by_capitals and _ABBREVIATION.search(word.rstrip("®™")))
        for word in part.split()
    )


def _without_annotation(name: str, employee_id: str | None) -> str:
    """Workday adds the id to a name, or that its owner is on leave, which is not for every agent to see."""
    while (annotation := _ANNOTATION.search(name)) and annotation[1] in (employee_id, "On Leave"):
        name = name[: annotation.start()]
    return name
