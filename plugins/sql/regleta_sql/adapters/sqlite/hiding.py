"""`hide_columns` on SQLite: a statement meets a temporary view in place of each table that has hidden ones.

The authorizer alone will not do: it is not told of USING or NATURAL JOIN, nor of the order in which an index
gives rows. In the view a hidden column does not exist, and rows come in an order that does not depend on it.
"""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from regleta_sql.adapters.sqlite.connection import DIALECT
from regleta_sql.domain.errors import CatalogueClosed, SqlError
from regleta_sql.domain.hiding import mentioned, mentions, without_columns
from regleta_sql.domain.schema import Hidden, Table

_TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?(?:\*/|\Z) | (?:"[^"]*")+ | (?:'[^']*')+ | (?:`[^`]*`)+ | \[[^\]]*\] | \w+ | .""",
    re.DOTALL | re.VERBOSE,
)
# SQLite takes a byte order mark for a space. What follows a comment is not looked at, but assumed.
_IN_MAIN = re.compile(
    r"""(?<![a-z_])main["'`\]]?[\s\ufeff]*+(?:\.[\s\ufeff]*+)?(?:--|/\*)
    | (?<![a-z_])main["'`\]]?[\s\ufeff]*+\.(?=[\s\ufeff]*+(?P<name>.{0,300}))""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_NAME = re.compile(
    r"""(?:"[^"]*")+ | (?:'[^']*')+ | (?:`[^`]*`)+ | \[[^\]]*\] | [\w$\x80-\U0010ffff]+""", re.X
)
_INTERNALS = re.compile(r"\b(?:sqlite_(?:stat|db|seq|master|schema|stmt)|dbstat|pragma_)", re.IGNORECASE)
_LISTS_PROGRAM = re.compile(r"explain\b(?!\s+query\s+plan\b)", re.IGNORECASE)
_ROW_ID = ("rowid", "oid", "_rowid_")
_GENERATED = (2, 3)

_OBJECTS = "SELECT name, type, rootpage, sql FROM sqlite_master WHERE type IN ('table', 'view')"
_COLUMNS = "SELECT name, pk, hidden FROM pragma_table_xinfo(?, 'main') ORDER BY cid"
_REFERENCES = """SELECT "from", "table", "to", seq FROM pragma_foreign_key_list(?, 'main')"""
_INDEXES = """
    SELECT list.name, list.origin, stored.sql, stored.rootpage FROM pragma_index_list(?, 'main') AS list
    LEFT JOIN sqlite_master AS stored ON stored.type = 'index' AND stored.name = list.name
"""
_INDEXED = "SELECT name, cid FROM pragma_index_xinfo(?, 'main')"
_TRIGGERS = "SELECT tbl_name, sql FROM sqlite_master WHERE type = 'trigger'"
_ROW_ID_IN_INDEX = -1
_NO_INDEX = "NOT INDEXED"
# The OFFSET keeps SQLite from merging a view into the statement.
_APART = "LIMIT -1 OFFSET 0"
_OPENS = ("OpenRead", "ReopenIdx")

_quote = DIALECT.quote


@dataclass(frozen=True)
class _Object:
    name: str
    kind: str
    page: int
    sql: str


@dataclass(frozen=True)
class _Mask:
    """What a statement gets in place of a table or view."""

    view: str | None = None
    """The statement that creates its stand-in. With none, it is hidden whole."""
    columns: frozenset[str] = frozenset()
    hides_key: bool = False
    """Whether the order in which it stores rows is a hidden column's."""
    index_pages: frozenset[int] = frozenset()
    """The root pages of indexes on hidden columns that its stand-in leaves open to SQLite."""


class HiddenColumns:
    """Reads the definitions of only those tables and views that it is asked about."""

    def __init__(self, connection: sqlite3.Connection, hidden: Hidden) -> None:
        self._connection = connection
        self._hidden = hidden
        # The schema must not change between this reading and the statement.
        if not connection.in_transaction:
            connection.execute("BEGIN")
        self._objects = {_key(row[0]): _Object(*row) for row in connection.execute(_OBJECTS)}
        self._masks: dict[str, _Mask | None] = {}
        self._answers: dict[tuple[str, tuple[str, ...]], list[Any]] = {}

    def cover(self, sql: str) -> set[str]:
        """Makes the stand-ins that `sql` needs, and gives the names in it that are hidden whole."""
        # A program's page numbers depend on the sizes of values.
        if "sqlite_temp_" in sql.lower() or _LISTS_PROGRAM.match(sql):
            raise CatalogueClosed
        masks = self._masks_in(sql)
        if self._goes_around(sql, masks):
            raise SqlError("Refused: name tables without `main.` in this database.")
        self._define([mask.view for mask in self._masks.values() if mask and mask.view])
        return {name.lower() for name, mask in masks.items() if not mask.view}

    def revise(self, program: Sequence[Sequence[Any]]) -> bool:
        """Changes the stand-ins that the program reads badly. If so, it must be checked again."""
        opened = {cursor: page for _, opcode, cursor, page, *_ in program if opcode in _OPENS}
        pages = {page for _, opcode, _, page, *_ in program if opcode in _OPENS}
        scans = [
            opened[cursor] for _, opcode, cursor, *_ in program if opcode == "Rewind" and cursor in opened
        ]
        statements = []
        for key, mask in self._masks.items():
            if not mask or not mask.view:
                continue
            table = self._objects[key]
            if mask.index_pages & pages:
                view = f"{mask.view} {_NO_INDEX}"
            elif len(scans) > 1 and table.page in scans and mask.view.endswith(_NO_INDEX):
                # The scans may be nested. SQLite builds an index for a join on a subquery that stays apart.
                view = f"{mask.view} {_APART}"
            else:
                continue
            statements += [f"DROP VIEW temp.{_quote(table.name)}", view]
            self._masks[key] = replace(mask, view=view, index_pages=frozenset())
        if statements:
            self._define(statements)
        return bool(statements)

    def unwritable(self) -> set[str]:
        """A change to these could copy a hidden value, or succeed or fail by one."""
        names = set()
        for key, found in self._objects.items():
            if mask := self._mask(key):
                names.add(found.name)
                # A parent's change is checked against its children, and may cascade to them.
                names.update(parent for _, parent, *_ in self._rows(_REFERENCES, found.name) if mask.columns)
        for table, sql in self._rows(_TRIGGERS):
            if self._masks_in(sql) or _INTERNALS.search(sql):
                names.add(table)
        return {name.lower() for name in names}

    def visible(self, tables: tuple[Table, ...]) -> tuple[Table, ...]:
        masks = {table.name: self._mask(_key(table.name)) for table in tables}
        gone = {name for name, mask in masks.items() if mask and not mask.view}
        shown = []
        for table in tables:
            if table.name in gone:
                continue
            keys = tuple(key for key in table.foreign_keys if key.target not in gone)
            left = replace(table, foreign_keys=keys)
            if mask := masks[table.name]:
                left = without_columns(left, mask.columns)
                # A large table's estimate is the span of its row ids.
                left = replace(left, row_estimate=None) if mask.hides_key else left
            shown.append(left)
        return tuple(shown)

    def names(self) -> list[tuple[str, str, str]]:
        return [
            ("main", found.name, name)
            for found in self._objects.values()
            for name, *_ in self._columns(found.name)
        ]

    def _define(self, statements: list[str]) -> None:
        (query_only,) = self._connection.execute("PRAGMA query_only").fetchone()
        self._connection.execute("PRAGMA query_only = OFF")
        for statement in statements:
            self._connection.execute(statement)
        self._connection.execute(f"PRAGMA query_only = {query_only}")

    def _masks_in(self, sql: str, but: str = "") -> dict[str, _Mask]:
        names = mentioned(sql, (found.name for key, found in self._objects.items() if key != but))
        return {name: mask for name in names if (mask := self._mask(_key(name)))}

    def _goes_around(self, sql: str, masks: dict[str, _Mask]) -> bool:
        """`main.staff` is the table itself, whatever stands in for `staff`."""
        for qualifier in _IN_MAIN.finditer(sql) if masks else ():
            name = _NAME.match(qualifier["name"] or "")
            if not name or name.end() == len(name.string) >= 300 or mentions(name[0], masks):
                return True
        return False

    def _mask(self, key: str) -> _Mask | None:
        """None for what is served as it is."""
        if key not in self._masks:
            # Views that seem to use each other, and reach a hidden column, are hidden.
            self._masks[key] = _Mask()
            found = self._objects[key]
            judge = self._table if found.page else self._view if found.kind == "view" else self._virtual
            self._masks[key] = judge(found)
        return self._masks[key]

    def _table(self, table: _Object) -> _Mask | None:
        owner = self._objects.get(_key(table.name.rpartition("_")[0]))
        if owner and owner.kind == "table" and not owner.page and self._mask(_key(owner.name)):
            return _Mask()  # It stores a virtual table that is hidden.
        columns = self._columns(table.name)
        hidden = frozenset(name for name, *_ in columns if self._is_hidden(table, name, frozenset()))
        if not hidden:
            return None
        shown = [_quote(name) for name, *_ in columns if name not in hidden]
        if not shown:
            return _Mask(columns=hidden)
        access, hides_key = self._access(table, hidden, [name for name, position, _ in columns if position])
        pages = frozenset() if hides_key or access != _NO_INDEX else self._avoidable_indexes(table, hidden)
        select = f"SELECT {', '.join(shown)} FROM main.{_quote(table.name)} {'' if pages else access}"
        if hides_key:
            # Only identical rows tie.
            order = ", ".join(f"{name} COLLATE BINARY, typeof({name})" for name in shown)
            select += f" ORDER BY {order} {_APART}"
        return _Mask(f"CREATE TEMP VIEW {_quote(table.name)} AS {select}", hidden, hides_key, pages)

    def _is_hidden(self, table: _Object, column: str, asked: frozenset[tuple[str, str]]) -> bool:
        """By name, or because it is computed from a hidden column, or refers to one and so repeats it."""
        if self._hidden.covers_column("main", table.name, column):
            return True
        if (table.name, column) in asked:
            return False
        sources = self._sources(table, column)
        return any(self._is_hidden(*source, asked | {(table.name, column)}) for source in sources)

    def _sources(self, table: _Object, column: str) -> Iterator[tuple[_Object, str]]:
        columns = self._columns(table.name)
        for position, (name, _, kind) in enumerate(columns):
            if name == column and kind in _GENERATED:
                formula = _parenthesized(table.sql, position)
                yield from ((table, other) for other in mentioned(formula, (other for other, *_ in columns)))
        for child, target, named, position in self._rows(_REFERENCES, table.name):
            if child == column and (parent := self._objects.get(_key(target))):
                for name, in_key, _ in self._columns(parent.name):
                    if _key(name) == _key(named) if named else in_key == position + 1:
                        yield parent, name

    def _access(self, table: _Object, hidden: frozenset[str], key: list[str]) -> tuple[str, bool]:
        """The clause that keeps SQLite off indexes on hidden columns, and whether the key is hidden."""
        stored_by, clause, telling = key if len(key) == 1 else [], _NO_INDEX, False
        for index, origin, sql, _ in self._rows(_INDEXES, table.name):
            parts = self._rows(_INDEXED, index)
            telling |= self._index_uses(index, sql, hidden)
            if origin == "pk" and any(position == _ROW_ID_IN_INDEX for _, position in parts):
                stored_by = []
            elif origin == "pk":
                # WITHOUT ROWID, where NOT INDEXED has no effect.
                stored_by, clause = key, f"INDEXED BY {_quote(index)}"
        return clause if telling else "", not hidden.isdisjoint(stored_by)

    def _avoidable_indexes(self, table: _Object, hidden: frozenset[str]) -> frozenset[int]:
        """The root pages of its indexes on hidden columns, or none if one of them has a shown column too.

        SQLite weighs such a mixed index by statistics of hidden values, so even its choice would tell.
        """
        shown = frozenset(name for name, *_ in self._columns(table.name)) - hidden
        pages = set()
        for index, _, sql, page in self._rows(_INDEXES, table.name):
            if self._index_uses(index, sql, hidden):
                if self._index_uses(index, sql, shown):
                    return frozenset()
                pages.add(page)
        return frozenset(pages)

    def _index_uses(self, index: str, sql: str | None, columns: frozenset[str]) -> bool:
        return any(name in columns for name, _ in self._rows(_INDEXED, index)) or mentions(sql, columns)

    def _view(self, view: _Object) -> _Mask | None:
        if self._shows_hidden(view):
            return _Mask()
        if not self._reaches_hidden(view):
            return None
        masks = self._masks_in(view.sql, but=_key(view.name))
        hidden = {name for mask in masks.values() for name in mask.columns}
        if (
            not all(mask.view for mask in masks.values())
            or self._goes_around(view.sql, masks)
            or mentions(view.sql, ["natural", "indexed", *_ROW_ID])
            or (mentions(view.sql, ["using"]) and mentions(view.sql, hidden))
            or self._reads_hidden(view)
        ):
            return _Mask()
        # A temporary copy finds the stand-ins. SQLite stores every view with this same beginning.
        return _Mask(f"CREATE TEMP VIEW {view.sql.removeprefix('CREATE VIEW ')}")

    def _reaches_hidden(self, view: _Object) -> bool:
        """Views may name each other, since a column can have a view's name."""
        reached, names = [view], [found.name for found in self._objects.values()]
        for current in reached:
            for found in (self._objects[_key(name)] for name in mentioned(current.sql, names)):
                if self._shows_hidden(found) if found.kind == "view" else self._mask(_key(found.name)):
                    return True
                if found.kind == "view" and found not in reached:
                    reached.append(found)
        return False

    def _reads_hidden(self, view: _Object) -> bool:
        read: list[tuple[str, str]] = []

        def note(action: int, table: str | None, column: str | None, *_: object) -> int:
            if action == sqlite3.SQLITE_READ and table and column:
                read.append((_key(table), column))
            return sqlite3.SQLITE_OK

        self._connection.set_authorizer(note)
        try:
            self._connection.execute(f"EXPLAIN SELECT * FROM main.{_quote(view.name)}").close()
        except sqlite3.OperationalError as error:
            _raise_unless_stale(error)
            return True
        finally:
            self._connection.set_authorizer(None)
        masks = ((self._masks.get(table), column) for table, column in read)
        return any(mask and column in mask.columns for mask, column in masks)

    def _virtual(self, table: _Object) -> _Mask | None:
        """A search covers every column of a full-text table, and its content may be another table's."""
        columns = [name for name, *_ in self._columns(table.name)]
        reveals = any(
            not mask.view
            or mask.hides_key
            or self._objects[_key(name)].kind == "view"
            or mentions(" ".join([table.sql, *columns]), mask.columns)
            for name, mask in self._masks_in(table.sql, but=_key(table.name)).items()
        )
        return _Mask() if reveals or self._shows_hidden(table) else None

    def _shows_hidden(self, found: _Object) -> bool:
        """Whether it has a hidden column of its own, or reads the catalogue."""
        if _INTERNALS.search(found.sql):
            return True
        columns = self._columns(found.name)
        return any(self._hidden.covers_column("main", found.name, name) for name, *_ in columns)

    def _columns(self, table: str) -> list[tuple[str, int, int]]:
        try:
            return self._rows(_COLUMNS, table)
        except sqlite3.OperationalError as error:
            _raise_unless_stale(error)
            return []

    def _rows(self, sql: str, *values: str) -> list[Any]:
        if (sql, values) not in self._answers:
            self._answers[sql, values] = self._connection.execute(sql, values).fetchall()
        return self._answers[sql, values]


def _key(name: str) -> str:
    """SQLite ignores the case of ASCII letters only."""
    return name.encode().lower().decode()


def _raise_unless_stale(error: sqlite3.OperationalError) -> None:
    """A stale view or a missing module spoils one table. A lock or an interruption spoils the call."""
    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_ERROR:
        raise error


def _parenthesized(create_table: str, position: int) -> str:
    """What the definition of the column at `position` has in parentheses, which includes its formula."""
    depth, current, found = 0, 0, []
    for token in _TOKEN.findall(create_table):
        depth += (token == "(") - (token == ")")
        current += depth == 1 and token == ","
        if depth > 1 and current == position:
            found.append(token)
    return "".join(found)
