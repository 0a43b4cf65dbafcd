"""What an approver needs to know of a request, and the reason for a denial."""

from alembic import op
from sqlalchemy import JSON, Column, Text

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for name in ("digest", "full_name", "tested_by", "credential", "key_tag", "address", "client", "reason"):
        op.add_column("regleta_approvals", Column(name, Text))
    for name in ("owners", "waiters", "denied_before"):
        op.add_column("regleta_approvals", Column(name, JSON))
    op.execute("UPDATE regleta_approvals SET digest = fingerprint")
    op.create_index("regleta_approvals_by_digest", "regleta_approvals", ["digest"])
