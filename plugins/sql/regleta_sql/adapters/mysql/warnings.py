"""The server only warns when it cuts a result. That becomes an error, and other warnings join the answer."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from regleta_sql.adapters.mysql.statements import Token
from regleta_sql.domain.errors import SqlError

_MOST_SHOWN = 10
_REWRITTEN_QUERY = 1003
_CUT_RESULTS = {
    1256: "an uncompressed value is over max_allowed_packet. Work on smaller values.",
    1260: "GROUP_CONCAT or JSON_ARRAYAGG passed group_concat_max_len. Aggregate less, or select the rows.",
    1301: "a value is over max_allowed_packet. Work on smaller values.",
    1931: "it passed max_recursive_iterations or LIMIT ROWS EXAMINED. Recurse less, or drop that limit.",
    4040: "JSON is nested deeper than the server reads.",
}
_CUT_VALUES = dict.fromkeys(
    (1264, 1265, 1406, 1916),
    "a value does not fit its type. Use a wider one; in a recursive CTE, CAST the first SELECT's columns.",
)
# A message may quote any value that the server met, even behind a view, so it is shown only up to there.
_OPENING_WORDS = re.compile(r"Division by 0|[A-Za-z_ ,-]{0,120}")


class Condition(NamedTuple):
    """A row of SHOW WARNINGS."""

    level: str
    code: int
    message: str

    def __str__(self) -> str:
        opening = _OPENING_WORDS.match(self.message)
        words = opening[0] if opening else ""
        return f"{words.rstrip()}{'' if words == self.message else ' …'} ({self.level.lower()} {self.code})"


def reviewed(conditions: Sequence[Condition], complete: bool, *, write: Sequence[Token] = ()) -> list[str]:
    """The warnings to show. A `write` with IGNORE has asked for values to be cut to fit."""
    ignores = any(token.keyword == "IGNORE" for token in write[:3])
    cuts = _CUT_RESULTS if ignores else _CUT_RESULTS | _CUT_VALUES
    outcome = " It was rolled back, unless it was DDL or changed a MyISAM table." if write else ""
    for level, code, _ in conditions:
        if level == "Warning" and code in cuts:
            raise SqlError(f"The server cut the statement's result: {cuts[code]} (warning {code}){outcome}")
    kept = (each for each in conditions if each.level != "Error" and each.code != _REWRITTEN_QUERY)
    shown = list(dict.fromkeys(map(str, kept)))
    if not complete:
        raise SqlError(
            "The statement gave more warnings than the server keeps, so a cut result could go unseen. "
            f"Remove their cause, as with CAST or NULLIF: {'; '.join(shown[:_MOST_SHOWN])}.{outcome}"
        )
    more = len(shown) - _MOST_SHOWN
    return shown[:_MOST_SHOWN] + ([f"And {more} more kinds."] if more > 0 else [])
