"""The text of long results, which their callers read in parts."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "regleta_results",
        Column("id", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("mount", Text, nullable=False),
        Column("name", LargeBinary, nullable=False),
        Column("redacted", Text, nullable=False),
        Column("rules", Text, nullable=False),
        Column("max_result", BigInteger, nullable=False),
        Column("parts", Integer, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_index("regleta_results_by_owner", "regleta_results", ["owner", "expires_at"])
    op.create_table(
        "regleta_result_parts",
        Column("result", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("text", LargeBinary, nullable=False),
    )
