"""The tables as the latest migration leaves them."""

from sqlalchemy import JSON, Column, Date, Double, MetaData, Table, Text

REVISION = "0001"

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
)

# Derived from `employees`, and kept apart so that a search scans short rows.
search_keys = Table(
    "search_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("active_until", Date, nullable=False),
    Column("department_key", Text, nullable=False),
    Column("name_words", Text, nullable=False),
    Column("public_words", Text, nullable=False),
    Column("sensitive_words", Text, nullable=False),
)

imported_headers = Table(
    "imported_headers",
    metadata,
    Column("field", Text, primary_key=True),
    Column("header", Text, nullable=False),
)
