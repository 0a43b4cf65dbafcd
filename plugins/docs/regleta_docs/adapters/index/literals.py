"""Which pages hold a text as it is, even inside a word: trigrams name the suspects, and a scan decides."""

import json
from collections.abc import Iterable
from sqlite3 import Connection

from regleta_docs.adapters.index.tokens import quoted

_MOST_TRIGRAMS = 24


def suspects(connection: Connection, folded: str) -> set[int]:
    """Every page that holds `folded`, and some that only hold its pieces."""
    if len(folded) < 3:
        rows = connection.execute(
            "SELECT term FROM trigram_list WHERE term >= ? AND term <= ?", (folded, folded + "\U0010ffff" * 2)
        )
        return {page for (trigram,) in rows.fetchall() for page in _with(connection, [trigram])}
    starts = range(0, len(folded) - 2, 1 + len(folded) // _MOST_TRIGRAMS)
    return _with(connection, {folded[at : at + 3] for at in starts})


def holders(connection: Connection, pages: Iterable[int], text: str, *, as_typed: bool = False) -> set[int]:
    """Those of `pages` that hold `text`, which is folded unless `as_typed`."""
    rows = connection.execute(
        f"SELECT id, CAST({'plain' if as_typed else 'folded'} AS BLOB) FROM texts "
        "WHERE id IN (SELECT value FROM json_each(?))",
        (json.dumps(list(pages)),),
    )
    # Python searches bytes faster than SQLite's instr.
    wanted = text.encode()
    return {page for page, content in rows if wanted in content}


def _with(connection: Connection, trigrams: Iterable[str]) -> set[int]:
    [pages] = connection.execute(
        "SELECT json_group_array(rowid) FROM trigrams(?)", (" AND ".join(map(quoted, trigrams)),)
    ).fetchone()
    return set(json.loads(pages))
