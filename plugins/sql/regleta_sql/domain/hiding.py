"""The `hide` setting: tables that stay out of the schema and are refused in statements."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Hidden:
    patterns: tuple[str, ...] = ()
    """Globs, in any letter case, on a table's name or on `schema.name`."""

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def covers(self, schema: str, table: str) -> bool:
        spellings = (table.casefold(), f"{schema}.{table}".casefold())
        return any(fnmatchcase(name, pattern.casefold()) for pattern in self.patterns for name in spellings)
