"""Refuses a REPLACE that loses other tables' rows: it deletes the old row, and foreign keys act on that."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from regleta_sql.adapters.mysql.guard import verb
from regleta_sql.adapters.mysql.params import bind
from regleta_sql.adapters.mysql.session import Session
from regleta_sql.adapters.mysql.tokens import Token
from regleta_sql.domain.errors import ReplaceCascades
from regleta_sql.domain.hiding import Hidden

_BEFORE_THE_TABLE = ("REPLACE", "LOW_PRIORITY", "DELAYED", "INTO")
_ACTING_KEYS = """
    SELECT part.TABLE_SCHEMA, part.TABLE_NAME, part.CONSTRAINT_NAME, part.COLUMN_NAME
    FROM information_schema.REFERENTIAL_CONSTRAINTS AS link
    JOIN information_schema.KEY_COLUMN_USAGE AS part USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, TABLE_NAME)
    WHERE link.DELETE_RULE IN ('CASCADE', 'SET NULL')
      AND part.REFERENCED_TABLE_SCHEMA = :schema AND part.REFERENCED_TABLE_NAME = :parent
      AND (part.TABLE_SCHEMA, part.TABLE_NAME) <> (:schema, :parent)
"""


@contextmanager
def keeping_children(session: Session, tokens: list[Token], hidden: Hidden, database: str) -> Iterator[None]:
    """The caller rolls back on a refusal."""
    if verb(tokens) != "REPLACE":
        yield
        return
    name = [token.identifier or token.keyword for token in tokens if token.keyword not in _BEFORE_THE_TABLE]
    schema, parent = name[0:3:2] if name[1:2] == ["."] and name[2:] else (database, "".join(name[:1]))
    filled, quote = defaultdict(list), session.dialect.quote
    keys = bind(_ACTING_KEYS, {"schema": schema, "parent": parent}, session.syntax)
    for child_schema, child, key, column in session.fetch(keys):
        filled[child_schema, child, key].append(f"{quote(column)} IS NOT NULL")

    def referring_rows() -> list[int]:
        return [
            session.fetch(
                f"SELECT COUNT(*) FROM {quote(key[0])}.{quote(key[1])} WHERE {' AND '.join(tests)}"
            )[0][0]
            for key, tests in filled.items()
        ]

    before = referring_rows()
    yield
    for (child_schema, child, _), was, now in zip(filled, before, referring_rows(), strict=True):
        if now < was:
            shown = "another table" if hidden.covers(child_schema, child) else child
            raise ReplaceCascades(parent, shown, "ON DUPLICATE KEY UPDATE")
