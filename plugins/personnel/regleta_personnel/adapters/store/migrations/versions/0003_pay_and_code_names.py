"""Each salary's currency and pay period, and the names of departments and jobs by their codes."""

import re
from collections.abc import Callable, Container, Mapping
from functools import cache
from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Date,
    Integer,
    Row,
    Text,
    bindparam,
    cast,
    column,
    select,
    table,
)

from regleta_personnel.domain.pay import currency_in, currency_of, may_stand_for, period_in, period_of

revision = "0003"
down_revision = "0002"

_Number = BigInteger().with_variant(Integer, "sqlite")
_Sorted = Text().with_variant(Text(collation="C"), "postgresql")

_employees = table(
    "employees", *map(column, ("id", "salary", "currency", "pay_period")), column("extra", JSON)
)
_changes = table("changes", *map(column, ("number", "employee_id", "file")), column("fields", JSON))

# Where a file's amounts differed in what stood beside them, revision 0002 kept that as `HEADER (currency)`.
_LABEL = " (currency)"
_PERIOD = re.compile(r"(?i)(?:/ ?|per |al |por )[^\W\d]+$")
_CURRENCY_HEADERS = ("currency", "currency code", "salary currency", "pay currency", "moneda", "divisa")
# Not a pay frequency or period, since an annual salary may be paid by the month.
_PERIOD_HEADERS = ("pay basis", "salary basis", "rate type", "pay rate type", "pay unit", "salary period")


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        _keep_days_as_text()
    for name in "currency", "pay_period":
        op.add_column("employees", Column(name, Text))
        op.add_column("search_keys", Column(name, _Sorted, nullable=False, server_default=""))
    op.create_index(
        "search_keys_by_pay", "search_keys", ["currency", "pay_period", "salary", "name_words", "id"]
    )
    op.create_index("search_keys_by_leaving", "search_keys", ["left_on"])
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
        Column("example", _Number),
    )
    op.add_column("search_keys", Column("department", Text))
    op.create_index("search_keys_roll", "search_keys", ["department", "active_until", "hired_on"])
    op.create_table("chart_breaks", Column("id", _Sorted, nullable=False))
    if op.get_bind().dialect.name == "postgresql":
        _keep_keys_with_terms()
    _recover_units(op.get_bind())


def _keep_days_as_text() -> None:
    op.execute("DELETE FROM search_keys")
    with op.batch_alter_table("search_keys") as keys:
        for name in "active_until", "hired_on", "left_on":
            keys.alter_column(name, type_=Text)


def _keep_keys_with_terms() -> None:
    op.drop_table("search_terms")
    op.execute("CREATE TABLE search_terms (LIKE search_keys, terms tsvector NOT NULL, PRIMARY KEY (number))")
    op.alter_column("search_terms", "number", new_column_name="rowid")
    op.drop_column("search_terms", "department")
    # Every search reads the whole list of pending entries, so it is kept short.
    op.execute(
        "CREATE INDEX search_terms_by_term ON search_terms USING gin (terms)"
        " WITH (gin_pending_list_limit = 512)"
    )


def _recover_units(connection: Connection) -> None:
    """From `extra`, where they are certain. Whatever is in doubt stays there, and the unit is unknown."""
    header = connection.exec_driver_sql("SELECT header FROM imported_headers WHERE field = 'salary'").scalar()
    of_salary = select(_changes).where(cast(_changes.c.fields, Text).contains('"salary": '))
    latest = {row.employee_id: row for row in connection.execute(of_salary.order_by(_changes.c.number))}
    # A large staff has few headers and spellings.
    currencies, periods, units_in = cache(currency_of), cache(period_of), cache(_units_in)

    def stated(
        extra: Mapping[str, str], headers: Container[str], read: Callable[[str], Any]
    ) -> set[str | None]:
        return {read(text) for name, text in extra.items() if name.lower().replace("_", " ") in headers}

    found = []
    for person in connection.execute(select(_employees).where(_employees.c.salary.is_not(None))).all():
        extra = person.extra
        label = _current_label(extra, latest.get(person.id), header)
        sign, period = units_in(extra[label]) if label else (None, None)
        named = stated(extra, _CURRENCY_HEADERS, currencies)
        currency = _agreed(named if any(may_stand_for(sign, each) for each in named) else {sign, *named})
        pay_period = _agreed({period, *stated(extra, _PERIOD_HEADERS, periods)})
        if (currency or not sign) and (pay_period or not period) and (sign or period):
            del extra[label]
        if currency or pay_period:
            found.append(
                {"person": person.id, "currency": currency, "pay_period": pay_period, "extra": extra}
            )
    if found:
        connection.execute(_employees.update().where(_employees.c.id == bindparam("person")), found)


def _current_label(extra: Mapping[str, str], latest: Row[Any] | None, header: str | None) -> str | None:
    """An agent's new salary, or one from a column of another name, left the old salary's label in place."""
    labels = [name for name in extra if name.endswith(_LABEL)]
    if latest is None:
        return labels[0] if len(labels) == 1 else None
    written = [name for name in labels if f"extra.{name}" in latest.fields]
    kept = [name for name in labels if latest.file and name == f"{header}{_LABEL}"]
    return next(iter(written or kept), None)


def _units_in(label: str) -> tuple[str | None, str | None]:
    """A currency that is not known is kept as it was written, so that it equals no other."""
    sign = _PERIOD.sub("", label).strip()
    return currency_of(sign) or currency_in(sign) or sign or None, period_in(label)


def _agreed(values: set[str | None]) -> str | None:
    known = values - {None}
    return known.pop() if len(known) == 1 else None
