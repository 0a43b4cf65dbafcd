"""The credentials of callers' own accounts, and the OAuth flows that are under way."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, LargeBinary, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "regleta_credentials",
        Column("owner", Text, primary_key=True),
        Column("mount", Text, primary_key=True),
        Column("key_id", Text, primary_key=True),
        Column("destination", Text, nullable=False),
        Column("sealed", LargeBinary),
        Column("saved_at", BigInteger, nullable=False),
        Column("connected_at", BigInteger),
        Column("refused", Boolean, nullable=False),
        Column("revision", BigInteger, nullable=False),
        Column("agent", Text),
    )
    op.create_index("regleta_credentials_by_revision", "regleta_credentials", ["revision"])
    op.create_table(
        "regleta_oauth_flows",
        Column("id", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("sealed", LargeBinary, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_index("regleta_oauth_flows_by_owner", "regleta_oauth_flows", ["owner", "expires_at"])
