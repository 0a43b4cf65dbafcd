"""Registered OAuth clients, people's sign-ins, and the digests of their codes and tokens."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "regleta_clients",
        Column("id", Text, primary_key=True),
        Column("secret_digest", Text),
        Column("details", JSON, nullable=False),
        Column("address", Text),
        Column("owner", Text),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_index("regleta_clients_by_address", "regleta_clients", ["address", "expires_at"])
    op.create_index("regleta_clients_by_owner", "regleta_clients", ["owner", "expires_at"])
    op.create_table(
        "regleta_sign_ins",
        Column("id", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("agent", Text, nullable=False),
        Column("client", Text, nullable=False),
        Column("request", JSON, nullable=False),
        Column("proof", JSON, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("refreshed_at", BigInteger),
        Column("locked_until", BigInteger),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_index("regleta_sign_ins_by_owner", "regleta_sign_ins", ["owner"])
    op.create_index("regleta_sign_ins_by_client", "regleta_sign_ins", ["client"])
    op.create_table(
        "regleta_tokens",
        Column("digest", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("sign_in", Text, nullable=False),
        Column("used_at", BigInteger),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_index("regleta_tokens_by_sign_in", "regleta_tokens", ["sign_in"])
    op.create_index("regleta_tokens_by_kind", "regleta_tokens", ["kind", "expires_at"])
