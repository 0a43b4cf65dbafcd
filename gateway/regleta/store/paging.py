"""Pages of rows in order of time. A cursor names the last row, so new rows do not shift a page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, RowMapping, Select, literal, tuple_

from regleta.errors import InvalidCursor
from regleta.store.tables import microseconds, moment

_CURSOR = re.compile(r"([0-9]{1,17})-([0-9a-f]{1,18})")


@dataclass(frozen=True)
class Paging:
    limit: int
    cursor: str | None = None
    oldest_first: bool = False

    def fetch(
        self, connection: Connection, query: Select[Any], time: Column[datetime]
    ) -> tuple[Sequence[RowMapping], str | None]:
        order = time, time.table.c.id
        if self.cursor:
            place, last = tuple_(*order), tuple_(*map(literal, self._last(order[1]), (c.type for c in order)))
            query = query.where(place > last if self.oldest_first else place < last)
        query = query.order_by(*(column if self.oldest_first else column.desc() for column in order))
        rows = connection.execute(query.limit(literal(self.limit + 1, BigInteger))).mappings().all()
        if len(rows) <= self.limit:
            return rows, None
        final = rows[self.limit - 1]
        return rows[: self.limit], f"{microseconds(final[time.name])}-{final['id']}"

    def _last(self, id_column: Any) -> tuple[datetime, object]:
        if (found := _CURSOR.fullmatch(self.cursor or "")) is None:
            raise InvalidCursor
        try:
            return moment(int(found[1])), id_column.type.python_type(found[2])
        except ValueError:
            raise InvalidCursor from None
