"""Refuses text in double quotes where a column was surely meant.

Without ANSI_QUOTES the server reads `WHERE "status" <> 'keep'` as two texts, which is true of every row.
Double quotes are also a usual way to write text here, so `WHERE name = "Ana"` has to keep working.
"""

from regleta_sql.adapters.mysql.guard import verb
from regleta_sql.adapters.mysql.tokens import Token
from regleta_sql.domain.errors import QuotedName

_STARTS_A_CONDITION = ("WHERE", "HAVING", "ON", "WHEN", "AND", "OR", "XOR", "NOT", "(")
_COMPARES = ("=", "<", ">", "!", "IS", "IN", "NOT", "LIKE", "BETWEEN", "REGEXP", "RLIKE")
_COMPUTES = ("+", "-", "*", "/", "%")
_AGGREGATES = ("SUM", "AVG", "MIN", "MAX", "COUNT", "GROUP_CONCAT", "STDDEV", "VARIANCE")
_OF_A_COLUMN = ("LOWER", "UPPER", "TRIM", "LENGTH", "COALESCE", "IFNULL", "ISNULL", "ABS", "ROUND")


def check_double_quotes(tokens: list[Token]) -> None:
    words = ["", "", *(token.keyword for token in tokens), ""]
    takes_a_column = _AGGREGATES + (_OF_A_COLUMN if verb(tokens) in ("UPDATE", "DELETE") else ())
    for place, token in enumerate(tokens):
        # Dates, numbers and patterns do not start like a name.
        if token.kind != "string" or token.text[0] != '"' or not token.text[1].isidentifier():
            continue
        function, before, _, after = words[place : place + 4]
        if (
            (before in _STARTS_A_CONDITION and after in _COMPARES)
            or (before == "(" and function in takes_a_column)
            or before in ("BY", "DISTINCT", "WHERE", *_COMPUTES)
            or after in _COMPUTES
        ):
            raise QuotedName(token.text[1:-1])
