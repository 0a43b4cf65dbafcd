"""The server's errors, worded so that a model can correct its statement."""

from regleta_sql.adapters.postgres.guard import READ_ONLY
from regleta_sql.adapters.postgres.session import ServerError
from regleta_sql.adapters.postgres.statements import Statement
from regleta_sql.adapters.postgres.tokens import dotted_name
from regleta_sql.domain.errors import SqlError, UnknownName, echoed

_UNDEFINED_TABLE, _UNDEFINED_COLUMN, _READ_ONLY_TRANSACTION = "42P01", "42703", "25006"
_CAST = "Give the placeholder a type, as in :name::text."
_ADVICE = {
    "42P18": _CAST,
    "42P08": _CAST,
    "57P01": "The server is restarting, or ended this session: try again.",
}


def explain(error: ServerError, statement: Statement | None = None) -> SqlError:
    """Goes by codes and positions, because the server's wording follows its language."""
    if error.code == _READ_ONLY_TRANSACTION:
        return SqlError(f"{READ_ONLY} PostgreSQL says: {error}.")
    advice = _ADVICE.get(error.code, "")
    if statement and error.position:
        start = error.position - 1
        name = dotted_name(statement.tokens, start)
        if name and error.code == _UNDEFINED_COLUMN:
            return UnknownName("column", name)
        # The other routine reports an alias that FROM does not define, and its own words say that best.
        if name and error.code == _UNDEFINED_TABLE and error.routine != "errorMissingRTE":
            return UnknownName("table", name)
        if statement.sql[start : start + 1] == ":":
            advice = "If this is a placeholder, give its value in params."
        elif not advice and (there := statement.sql[start : start + 60]):
            advice = f"See the SQL from: {there}"
    parts = (f"{str(error).strip().removesuffix('.')}.", error.detail, error.hint, advice)
    return SqlError(" ".join(echoed(part) for part in parts if part))
