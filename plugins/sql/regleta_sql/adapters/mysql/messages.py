"""Words the driver's failures so that a model, or whoever set the url, can act on them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pymysql import MySQLError
from pymysql.constants import CR, ER

from regleta_sql.domain.errors import SqlError, UnknownName

_MISSING_TABLE = re.compile(r"Table '(.*)' doesn't exist", re.DOTALL)
_MISSING_COLUMN = re.compile(r"Unknown column '(.*)' in '", re.DOTALL)
_READ_ONLY_TRANSACTION = 1792


@contextmanager
def explained(database: str) -> Iterator[None]:
    try:
        yield
    except MySQLError as error:
        code, message = error.args if len(error.args) == 2 else (0, str(error))
        raise _failure(code, message, database) from None


def _failure(code: int, message: str, database: str) -> SqlError:
    if code == ER.NO_SUCH_TABLE and (missing := _MISSING_TABLE.match(message)):
        return UnknownName("table", missing[1].removeprefix(f"{database}."))
    if code == ER.BAD_FIELD_ERROR and (missing := _MISSING_COLUMN.match(message)):
        return UnknownName("column", missing[1])
    if code == _READ_ONLY_TRANSACTION:
        return SqlError("Refused: this tool is read-only, and the statement would change something.")
    if code in (0, CR.CR_SERVER_LOST, CR.CR_SERVER_GONE_ERROR):
        return SqlError("The connection to the database was lost. The next call will open a new one.")
    return SqlError(f"{message} (error {code})")
