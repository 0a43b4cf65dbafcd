"""Keys, audit, activity, approvals, pins and usage."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, Integer, Text, text

revision = "0001"
down_revision = None

_SERIAL = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "regleta_revisions",
        Column("topic", Text, primary_key=True),
        Column("number", BigInteger, nullable=False),
    )
    op.create_table(
        "regleta_keys",
        Column("id", Text, primary_key=True),
        Column("digest", Text, nullable=False, unique=True),
        Column("agent", Text, nullable=False),
        Column("label", Text),
        Column("created_at", BigInteger, nullable=False),
        Column("created_by", Text, nullable=False),
        Column("expires_at", BigInteger),
        Column("last_used_at", BigInteger),
        Column("revoked_at", BigInteger),
    )
    op.create_table(
        "regleta_audit",
        Column("id", _SERIAL, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("agent", Text, nullable=False),
        Column("method", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("mount", Text),
        Column("outcome", Text, nullable=False),
        Column("duration_ms", Double, nullable=False),
        Column("detail", Text),
        Column("arguments", Text),
    )
    op.create_index("regleta_audit_by_time", "regleta_audit", ["time"])
    for column in ("agent", "name", "mount"):
        op.create_index(f"regleta_audit_by_{column}", "regleta_audit", [column, "time"])
    op.create_index(
        "regleta_audit_by_outcome", "regleta_audit", ["outcome", "time"], sqlite_where=text("outcome <> 'ok'")
    )
    counts = ("calls", "errors", "refused", *(f"bin_{number}" for number in range(22)))
    op.create_table(
        "regleta_activity",
        Column("grain", Integer, primary_key=True),
        Column("dimension", Text, primary_key=True),
        Column("start", BigInteger, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("slowest_ms", Double, nullable=False),
        Column("total_ms", Double, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in counts),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "regleta_approvals",
        Column("id", Text, primary_key=True),
        Column("fingerprint", Text, unique=True),
        Column("agent", Text, nullable=False),
        Column("method", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("mount", Text, nullable=False),
        Column("arguments", JSON),
        Column("state", Text, nullable=False),
        Column("requested_at", BigInteger, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
        Column("decided_by", Text),
        Column("decided_at", BigInteger),
    )
    op.create_index("regleta_approvals_by_state", "regleta_approvals", ["state", "agent"])
    op.create_index("regleta_approvals_by_time", "regleta_approvals", ["requested_at"])
    op.create_table("regleta_pinned_mounts", Column("mount", Text, primary_key=True))
    op.create_table(
        "regleta_pins",
        Column("mount", Text, primary_key=True),
        Column("tool", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("accepted", JSON),
        Column("accepted_digest", Text),
        Column("proposed", JSON),
        Column("proposed_digest", Text),
        Column("seen_at", BigInteger, nullable=False),
    )
    op.create_table(
        "regleta_usage",
        Column("id", _SERIAL, primary_key=True),
        Column("process", Text, nullable=False),
        Column("agent", Text, nullable=False),
        Column("time", Double, nullable=False),
        Column("calls", Integer, nullable=False),
        Column("expires", Double, nullable=False),
        sqlite_autoincrement=True,
    )
