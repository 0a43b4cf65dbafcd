"""Where each audited request came from, and why it was refused or failed."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # With no default and no index, neither database rewrites a row.
    for name in ("credential", "address", "client", "reason"):
        op.add_column("regleta_audit", Column(name, Text))
