"""Who is signed in to the account page."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "regleta_browser_sessions",
        Column("digest", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("proof", JSON, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
