"""The `hide` setting: tables that stay out of the schema and are refused in statements."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

# A name that is all in brackets is one in SQL Server's quotes, and no glob.
_WILDCARD = re.compile(r"[*?]|.\[.+\]|\[.+\].")


@dataclass(frozen=True)
class Hidden:
    patterns: tuple[str, ...] = ()
    """Globs, in any letter case, on a table's name or on `schema.name`."""

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def covers(self, schema: str, table: str) -> bool:
        spellings = (table.casefold(), f"{schema}.{table}".casefold())
        return any(
            name == pattern or fnmatchcase(name, pattern)
            for pattern in map(str.casefold, self.patterns)
            for name in spellings
        )

    def unmatched(self, tables: Iterable[tuple[str, str]]) -> list[str]:
        """The entries without a wildcard that name none of these tables, each a schema and a name."""
        known = {name.casefold() for schema, table in tables for name in (table, f"{schema}.{table}")}
        return [
            entry for entry in self.patterns if not _WILDCARD.search(entry) and entry.casefold() not in known
        ]
