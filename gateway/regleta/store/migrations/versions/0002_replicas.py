"""What replicas share in place of a data folder, and how much of the audit each process has written."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text, text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "regleta_facts", Column("name", Text, primary_key=True), Column("value", Text, nullable=False)
    )
    op.create_table(
        "regleta_audit_writers",
        Column("writer", Text, primary_key=True),
        Column("batch", BigInteger, nullable=False),
        Column("time", BigInteger, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # So far it was partial only on SQLite.
        index, table = "regleta_audit_by_outcome", "regleta_audit"
        op.drop_index(index, table)
        op.create_index(index, table, ["outcome", "time"], postgresql_where=text("outcome <> 'ok'"))
