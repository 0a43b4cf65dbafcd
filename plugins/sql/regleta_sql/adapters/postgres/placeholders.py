"""`:name` placeholders, for the drivers that spell theirs another way."""

import re
from collections.abc import Callable, Iterable, Mapping

from regleta_sql.domain.errors import SqlError

# What precedes the colon tells a placeholder from a cast (a::int) and from a slice (a[1:n]).
_PLACEHOLDER = re.compile(r"(?<![\w:\])]):([^\W\d]\w*)")


def replace_placeholders(
    sql: str, opaque: Iterable[tuple[int, int]], params: Mapping[str, object], marker: Callable[[str], str]
) -> str:
    """`sql` with `marker(name)` for each placeholder.

    `opaque` gives the start and end of each string, quoted name and comment, in order.
    """

    def replace(found: re.Match[str]) -> str:
        if found[1] not in params:
            raise SqlError(f"params has no value for :{found[1][:100]}. Give it there, with no colon.")
        return marker(found[1])

    pieces, position = [], 0
    for start, end in opaque:
        pieces += [_PLACEHOLDER.sub(replace, sql[position:start]), sql[start:end]]
        position = end
    return "".join(pieces) + _PLACEHOLDER.sub(replace, sql[position:])
