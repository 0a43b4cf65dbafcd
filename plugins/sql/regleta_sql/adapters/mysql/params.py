"""Puts `params` in place of `:name`, as literals: the driver has no other way to send a value."""

import math

from regleta_sql.adapters.mysql.tokens import Syntax, tokenize
from regleta_sql.application.port import Params
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.values import as_json


def bind(sql: str, params: Params, syntax: Syntax) -> str:
    if not params:
        return sql
    pieces, start = [], 0
    in_list, previous = [False], ""
    for token in tokenize(sql, syntax):
        if token.keyword == "(":
            in_list.append(previous == "IN")
        elif token.keyword == ")" and len(in_list) > 1:
            in_list.pop()
        elif token.keyword == "SELECT":
            in_list[-1] = False
        previous = token.keyword
        if token.kind == "placeholder":
            name = token.text[1:]
            if name not in params:
                raise SqlError(f"params has no value for :{name}.")
            if isinstance(params[name], list) and in_list[-1]:
                raise SqlError(
                    f"IN would compare with :{name} as one JSON text. Give each item a placeholder."
                )
            pieces += [sql[start : token.start], _literal(params[name], syntax)]
            start = token.start + len(token.text)
    # The spaces keep a value from joining its neighbour, as in `LIMIT:n`.
    return " ".join([*pieces, sql[start:]])


def _literal(value: object, syntax: Syntax) -> str:
    match value:
        case None:
            return "NULL"
        case int():
            return str(int(value))
        case float() if not math.isfinite(value):
            raise SqlError("MySQL has no NaN or infinity, so params cannot hold one.")
        case float():
            # Without an exponent it would be a DECIMAL.
            return repr(value) if "e" in repr(value) else f"{value!r}e0"
        case str():
            text = value.replace("\\", "\\\\") if syntax.backslash_escapes else value
            return "'" + text.replace("'", "''") + "'"
        case _:
            return _literal(as_json(value), syntax)
