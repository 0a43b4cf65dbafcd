"""Employees, their search keys, and the headers that they were imported from."""

from alembic import op
from sqlalchemy import JSON, Column, Date, Double, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    # `manager_id` is no foreign key: a manager may arrive in a later file, or never.
    texts = "name", "email", "phone", "title", "department", "manager_id", "location", "stated_status"
    op.create_table(
        "employees",
        Column("id", Text, primary_key=True),
        *(Column(name, Text) for name in texts),
        *(Column(name, Date) for name in ("hired_on", "left_on", "birth_date")),
        Column("salary", Double),
        Column("extra", JSON, nullable=False),
    )
    keys = "department_key", "name_words", "public_words", "sensitive_words"
    op.create_table(
        "search_keys",
        Column("id", Text, primary_key=True),
        Column("active_until", Date, nullable=False),
        *(Column(name, Text, nullable=False) for name in keys),
    )
    op.create_table(
        "imported_headers", Column("field", Text, primary_key=True), Column("header", Text, nullable=False)
    )
