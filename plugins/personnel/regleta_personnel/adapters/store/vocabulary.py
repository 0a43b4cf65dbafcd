"""The public words of the whole staff, among which a typo's meaning is looked for."""

from collections.abc import Iterable

from sqlalchemy import Connection, select, union
from sqlalchemy.dialects import postgresql, sqlite

from regleta_personnel.adapters.store.schema import known_words
from regleta_personnel.adapters.store.terms import LONGEST_WORD
from regleta_personnel.domain.typos import may_be_mistyped, one_slip_apart

_LAST_CHARACTER = "\U0010ffff"


def learn(connection: Connection, words: Iterable[str]) -> None:
    rows = [
        {"letters": len(word), "word": word, "backwards": word[::-1]}
        for word in sorted(words)
        if word.isalpha() and len(word) <= LONGEST_WORD
    ]
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    if rows:
        connection.execute(insert(known_words).on_conflict_do_nothing(), rows)


def corrections(connection: Connection, typed: str) -> list[str]:
    if not may_be_mistyped(typed):
        return []
    # A slip touches at most two neighbours, so it spares what is before the middle letter or what is after.
    middle = len(typed) // 2
    spared = (known_words.c.word, typed[:middle]), (known_words.c.backwards, typed[:middle:-1])
    near = known_words.c.letters.in_([len(typed) - 1, len(typed), len(typed) + 1])
    candidates = union(
        *(
            select(known_words.c.word).where(near, column >= start, column < start + _LAST_CHARACTER)
            for column, start in spared
        )
    )
    return [word for word in connection.scalars(candidates).all() if one_slip_apart(typed, word)]
