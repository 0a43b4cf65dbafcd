"""What an import reads and writes, within its one transaction."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Text, bindparam, cast, func, select

from regleta_personnel.adapters.store.history import change_of
from regleta_personnel.adapters.store.people import People, change_row
from regleta_personnel.adapters.store.schema import changes, code_names, imported_headers, sanitised
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import Employee

_BATCH = 5_000


@dataclass(frozen=True)
class StoreImport:
    people: People

    def employees(self) -> dict[str, Employee]:
        return self.people.all()

    def headers(self) -> dict[str, str]:
        return {row.field: row.header for row in self.people.connection.execute(select(imported_headers))}

    def edited_by_agents(self) -> set[str]:
        edited = select(changes.c.employee_id).where(changes.c.file.is_(None)).distinct()
        return set(self.people.connection.scalars(edited))

    def histories(self, ids: Collection[str]) -> Mapping[str, Sequence[Change]]:
        found, wanted = defaultdict(list), list(ids)
        for start in range(0, len(wanted), _BATCH):
            entries = select(changes).where(changes.c.employee_id.in_(wanted[start : start + _BATCH]))
            for row in self.people.connection.execute(entries.order_by(changes.c.number)):
                found[row.employee_id].append(change_of(row))
        return dict(found)

    def code_names(self, field: str) -> dict[str, str]:
        listed = select(code_names).where(code_names.c.field == field)
        return {row.code: row.name for row in self.people.connection.execute(listed)}

    def save(
        self, changed: Sequence[tuple[Employee | None, Employee]], headers: Mapping[str, str], author: Author
    ) -> None:
        self.people.save(changed, author)
        connection = self.people.connection
        connection.execute(imported_headers.delete().where(imported_headers.c.field.in_(headers)))
        for name, header in headers.items():
            connection.execute(imported_headers.insert().values(field=name, header=sanitised(header)))

    def record(self, entries: Sequence[Change]) -> None:
        if entries:
            self.people.backend.insert(self.people.connection, changes, list(map(change_row, entries)))

    def save_code_names(self, field: str, names: Mapping[str, str]) -> None:
        connection = self.people.connection
        connection.execute(code_names.delete().where(code_names.c.field == field))
        rows = [{"field": field, "code": code, "name": name} for code, name in names.items()]
        connection.execute(code_names.insert(), rows)

    def rename(
        self,
        field: str,
        renamed: Mapping[str, str],
        changed: Sequence[tuple[Employee, Employee]],
        author: Author,
    ) -> None:
        connection = self.people.connection
        last_before = connection.scalar(select(func.max(changes.c.number))) or 0
        self.people.save(changed, author)
        mentions = cast(changes.c.fields, Text).contains(f'"{field}"')
        rewritten: list[dict[str, Any]] = []
        for number, fields in connection.execute(select(changes.c.number, changes.c.fields).where(mentions)):
            if number > last_before:
                rewritten.append({"entry": number, "fields": {f"{field}_name": fields[field]}})
            elif not renamed.keys().isdisjoint(values := fields.get(field, ())):
                named = [renamed.get(value, value) for value in values]
                # Two codes may get one name, and an older name is no code's any longer.
                original = {f"{field}_as_recorded": values}
                rewritten.append({"entry": number, "fields": original | fields | {field: named}})
        if rewritten:
            connection.execute(changes.update().where(changes.c.number == bindparam("entry")), rewritten)
