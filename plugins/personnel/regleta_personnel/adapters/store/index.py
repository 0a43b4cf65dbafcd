"""The full-text index: each person's terms, what a search asks of them, and the words that correct a typo.

A term is a folded word behind one letter that says where it is from, so one index serves every question.
Terms have only letters and digits, which mean nothing in either database's query language.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, union
from sqlalchemy.dialects import postgresql, sqlite

from regleta.text import one_edit_apart
from regleta_personnel.adapters.store.schema import known_words
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import Filters, SearchKeys, may_be_mistyped, phone_keys, words

_NAME, _PUBLIC, _SENSITIVE, _TITLE, _LOCATION, _PHONE = "npstld"
# PostgreSQL refuses a term of 2 kB.
MAX_WORD_LENGTH = 250

_LAST_CHARACTER = "\U0010ffff"


class Term(NamedTuple):
    text: str
    whole: bool
    """If not, it stands for every term that starts with it."""


TermQuery = Sequence[Sequence[Term]]
"""A person must have at least one term of each group."""
Corrections = Mapping[str, Sequence[str]]
"""For each word of a query, the words that it may be a typo for."""


def terms_of(person: Employee, keys: SearchKeys) -> str:
    found = {
        _NAME: keys.name_words.split(),
        _PUBLIC: keys.public_words.split(),
        _SENSITIVE: keys.sensitive_words.split(),
        _TITLE: words(person.title or ""),
        _LOCATION: words(person.location or ""),
        _PHONE: phone_keys(person.phone or ""),
    }
    return " ".join([source + word[:MAX_WORD_LENGTH] for source, held in found.items() for word in held])


def terms_match(terms: str, wanted: TermQuery) -> bool:
    """What the index would say of one person."""
    spaced = f" {terms} "
    return all(any(f" {term.text}{' ' * term.whole}" in spaced for term in group) for group in wanted)


def query_anywhere(search: Filters, corrections: Corrections) -> TermQuery:
    """Of everyone who matches."""
    sources = [_PUBLIC, _SENSITIVE] if search.sensitive else [_PUBLIC]
    groups = dict(zip(corrections, _word_terms(sources, corrections), strict=True))
    for typed in groups.keys() & search.phones:
        groups[typed] += [_term(_PHONE, key.digits, whole=key.whole) for key in search.phones[typed]]
    return [*groups.values(), *_filters(search)]


def query_in_name(search: Filters, corrections: Corrections) -> TermQuery:
    """Of those who match by name alone."""
    return [*_word_terms([_NAME], corrections), *_filters(search)]


def _word_terms(sources: Sequence[str], corrections: Corrections) -> Iterator[list[Term]]:
    for typed, meant in corrections.items():
        starts = [_term(source, typed, whole=False) for source in sources]
        yield starts + [_term(sources[0], word, whole=True) for word in meant]


def _filters(search: Filters) -> Iterator[list[Term]]:
    for source, asked in (_TITLE, search.title), (_LOCATION, search.location):
        for word in dict.fromkeys(words(asked or "")):
            yield [_term(source, word, whole=True)]


def _term(source: str, word: str, *, whole: bool) -> Term:
    return Term(source + word[:MAX_WORD_LENGTH], whole)


def add_known_words(connection: Connection, words: Iterable[str]) -> None:
    rows = [
        {"letters": len(word), "word": word, "backwards": word[::-1]}
        for word in sorted(words)
        if word.isalpha() and len(word) <= MAX_WORD_LENGTH
    ]
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    if rows:
        connection.execute(insert(known_words).on_conflict_do_nothing(), rows)


def corrections(connection: Connection, typed: str) -> list[str]:
    if not may_be_mistyped(typed):
        return []
    # A typo touches at most two neighbours, so it spares what is before the middle letter or what is after.
    middle = len(typed) // 2
    spared = (known_words.c.word, typed[:middle]), (known_words.c.backwards, typed[:middle:-1])
    near = known_words.c.letters.in_([len(typed) - 1, len(typed), len(typed) + 1])
    candidates = union(
        *(
            select(known_words.c.word).where(near, column >= start, column < start + _LAST_CHARACTER)
            for column, start in spared
        )
    )
    # A typo adds at most one letter and loses at most one, which is quicker to check.
    letters = set(typed)
    alike = (
        word for word in connection.scalars(candidates).all() if len(letters.symmetric_difference(word)) <= 2
    )
    return [word for word in alike if one_edit_apart(typed, word)]
