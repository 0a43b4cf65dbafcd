"""A call's text as statements, with its placeholders numbered as PostgreSQL wants them."""

from dataclasses import dataclass
from itertools import groupby, islice

from regleta_sql.adapters.postgres.placeholders import replace_placeholders
from regleta_sql.adapters.postgres.tokens import Token, scan, significant
from regleta_sql.application.port import Params
from regleta_sql.domain.errors import SqlError

MAX_TOKENS = 200_000
MAX_STATEMENTS = 1_000


@dataclass(frozen=True)
class Statement:
    sql: str
    tokens: list[Token]
    values: list[object]
    """For $1, $2 and so on."""

    @property
    def verb(self) -> str:
        return next((token.bare for token in self.tokens if token.bare != "("), "")

    def after(self, prefix: str) -> "Statement":
        return Statement(prefix + self.sql, significant(prefix + self.sql), self.values)


def split(sql: str, params: Params) -> list[Statement]:
    scanned = list(islice(scan(sql), MAX_TOKENS + 1))
    if len(scanned) > MAX_TOKENS:
        raise SqlError(f"The SQL has over {MAX_TOKENS:,} words and symbols. Send a long list in params.")
    statements: list[Statement] = []
    for is_separator, run in groupby(scanned, lambda token: token.bare == ";"):
        tokens = list(run)
        if not is_separator and any(token.kind != "comment" for token in tokens):
            statements.append(_bind(sql[tokens[0].start : tokens[-1].end], params))
        if len(statements) > MAX_STATEMENTS:
            raise SqlError(f"There are too many statements. The limit is {MAX_STATEMENTS:,}.")
    if not statements:
        raise SqlError("The SQL is empty. Send a statement.")
    return statements


def _bind(sql: str, params: Params) -> Statement:
    if not params:
        return Statement(sql, significant(sql), [])
    numbers: dict[str, int] = {}
    opaque = ((token.start, token.end) for token in scan(sql) if not token.bare)
    sql = replace_placeholders(
        sql, opaque, params, lambda name: f"${numbers.setdefault(name, len(numbers) + 1)}"
    )
    return Statement(sql, significant(sql), [params[name] for name in numbers])
