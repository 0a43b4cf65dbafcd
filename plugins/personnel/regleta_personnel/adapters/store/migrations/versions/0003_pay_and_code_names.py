"""Each salary's currency and pay period, and the names of departments and jobs by their codes."""

from alembic import op
from sqlalchemy import BigInteger, Column, Date, Integer, Text

revision = "0003"
down_revision = "0002"

_Number = BigInteger().with_variant(Integer, "sqlite")
_Sorted = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in "currency", "pay_period":
        op.add_column("employees", Column(name, Text))
        op.add_column("search_keys", Column(name, _Sorted, nullable=False, server_default=""))
    op.create_index("search_keys_by_pay", "search_keys", ["currency", "pay_period", "salary"])
    op.create_index("search_keys_by_leaving", "search_keys", ["left_on"])
    op.create_index("search_keys_by_hiring", "search_keys", ["hired_on"])
    op.create_table(
        "code_names",
        Column("field", Text, primary_key=True),
        Column("code", Text, primary_key=True),
        Column("name", Text, nullable=False),
    )
    op.create_table("erased_ids", Column("digest", Text, primary_key=True))
    op.create_table(
        "change_keys",
        Column("number", _Number, primary_key=True, autoincrement=False),
        Column("employee_id", Text, nullable=False),
        Column("made_on", Date, nullable=False),
        Column("touched", Integer, nullable=False),
    )
