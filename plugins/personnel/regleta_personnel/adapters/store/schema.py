"""The tables as the latest migration leaves them, and the text that they cannot hold."""

import re
from collections.abc import Iterator
from datetime import date

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

from regleta_personnel.domain.employee import PUBLIC_FIELDS, Employee, PersonnelError, quoted

REVISION = "0003"


class _DateAsText(TypeDecorator[date]):
    """SQLite tries a DATE column's text as a number in every comparison, which doubles a count's time."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: date | None, dialect: Dialect) -> str | None:
        return value.isoformat() if value else None

    def process_result_value(self, value: str | None, dialect: Dialect) -> date | None:
        return date.fromisoformat(value) if value else None


_Day = Date().with_variant(_DateAsText(), "sqlite")
# SQLite makes a row's own key only of a column whose type is spelt INTEGER.
_Number = BigInteger().with_variant(Integer, "sqlite")
# Sorted by code point, as Python and SQLite do, whatever the database's locale.
_Sorted = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()

employees = Table(
    "employees",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text),
    Column("email", Text),
    Column("phone", Text),
    Column("title", Text),
    Column("department", Text),
    Column("manager_id", Text),
    Column("location", Text),
    Column("hired_on", Date),
    Column("left_on", Date),
    Column("stated_status", Text),
    Column("salary", Double),
    Column("birth_date", Date),
    Column("extra", JSON, nullable=False),
    Column("currency", Text),
    Column("pay_period", Text),
)

# What the codes in a field stand for, from an imported list of departments or jobs.
code_names = Table(
    "code_names",
    metadata,
    Column("field", Text, primary_key=True),
    Column("code", Text, primary_key=True),
    Column("name", Text, nullable=False),
)

imported_headers = Table(
    "imported_headers",
    metadata,
    Column("field", Text, primary_key=True),
    Column("header", Text, nullable=False),
)

changes = Table(
    "changes",
    metadata,
    Column("number", _Number, primary_key=True),
    Column("employee_id", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("agent", Text, nullable=False),
    # ISO 8601, because neither database's timestamp keeps the author's time zone.
    Column("made_at", Text, nullable=False),
    Column("file", Text),
    Column("fields", JSON, nullable=False),
    Index("changes_by_employee", "employee_id", "number"),
)

# Hashes of the ids of people who were erased, which no newcomer gets.
erased_ids = Table("erased_ids", metadata, Column("digest", Text, primary_key=True))

# What the history is filtered and counted by, in short rows. It is derived from `changes`.
change_keys = Table(
    "change_keys",
    metadata,
    Column("number", _Number, primary_key=True, autoincrement=False),
    Column("employee_id", Text, nullable=False),
    Column("made_on", Date, nullable=False),
    Column("touched", Integer, nullable=False),
    # If it touched `extra`: the number of a change, perhaps its own, to the very same columns.
    Column("example", _Number),
)

# The rest is derived from `employees`. First, what a search filters and sorts by, in short rows.
search_keys = Table(
    "search_keys",
    metadata,
    Column("number", _Number, primary_key=True, autoincrement=False),
    Column("id", _Sorted, nullable=False),
    Column("active_until", _Day, nullable=False),
    Column("hired_on", _Day),
    Column("left_on", _Day),
    Column("salary", Double),
    Column("birth_date", Date),
    Column("manager_id", Text),
    Column("department_key", Text, nullable=False),
    Column("nameless", Boolean, nullable=False),
    Column("name_words", _Sorted, nullable=False),
    # Empty where unknown, since the two databases sort NULL differently.
    Column("currency", _Sorted, nullable=False, server_default=""),
    Column("pay_period", _Sorted, nullable=False, server_default=""),
    Column("department", Text),
    Index("search_keys_roll", "department", "active_until", "hired_on"),
    Index("search_keys_by_pay", "currency", "pay_period", "salary", "name_words", "id"),
    Index("search_keys_by_leaving", "left_on"),
    Index("search_keys_by_id", "id", unique=True),
    Index("search_keys_by_name", "name_words", "id", "active_until", "hired_on"),
    Index("search_keys_by_manager", "manager_id"),
    Index("search_keys_by_department", "department_key", "name_words", "id", "active_until", "hired_on"),
)

# The managers who are not on the staff, and the members of cycles. Finding them reads everyone.
chart_breaks = Table("chart_breaks", metadata, Column("id", _Sorted, nullable=False))

# On SQLite, an FTS5 table. On PostgreSQL `terms` is a tsvector with a GIN index, beside a copy of the keys.
search_terms = Table(
    "search_terms",
    metadata,
    Column("rowid", _Number, primary_key=True, autoincrement=False),
    Column("terms", Text, nullable=False),
)

# The words that a typo may stand for. One that nobody has any more stays, and finds nobody.
known_words = Table(
    "known_words",
    metadata,
    Column("letters", Integer, primary_key=True),
    Column("word", _Sorted, primary_key=True),
    Column("backwards", _Sorted, nullable=False),
    Index("known_words_backwards", "letters", "backwards"),
    sqlite_with_rowid=False,
)

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> bool:
    """A database cannot hold a NUL, or half of a surrogate pair."""
    return _UNSTORABLE.search(text) is None


def sanitised(text: str) -> str:
    """For a label, such as a file's name, which is no reason to refuse a change."""
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def check_storable(old: Employee | None, new: Employee) -> None:
    for field in _faulty_fields(new):
        # A fault that is stored already must not stop a change to another field.
        if old is None or getattr(old, field) != getattr(new, field):
            raise PersonnelError(
                f"The {field} of employee {quoted(new.id)} has a NUL or a lone surrogate, which is not text."
            )


def _faulty_fields(person: Employee) -> Iterator[str]:
    for field in (*PUBLIC_FIELDS, "currency"):
        if isinstance(value := getattr(person, field), str) and not storable(value):
            yield field
    if not storable("".join([*person.extra, *person.extra.values()])):
        yield "extra"
