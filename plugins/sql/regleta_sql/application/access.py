"""What the current caller may learn. A rule on one tool or URI holds for all that would give the same."""

from dataclasses import dataclass
from typing import Protocol

from regleta_sql.domain.errors import SqlError

SCHEMA_URI = "schema://main"


class Policy(Protocol):
    def may_call(self, name: str) -> bool: ...

    def forbids(self, name: str) -> bool:
        """Unlike `not may_call`, false of a tool that `allow` merely leaves out."""

    def may_read(self, uri: str) -> bool: ...


@dataclass(frozen=True)
class Access:
    policy: Policy

    @property
    def rows(self) -> bool:
        return self.policy.may_call("query")

    @property
    def columns(self) -> bool:
        return self.policy.may_read(SCHEMA_URI) and not self.policy.forbids("describe_table")

    @property
    def whole_schema(self) -> bool:
        return self.columns and not self.policy.forbids("list_tables")

    def require_part_of_schema(self) -> None:
        if not self.policy.may_read(SCHEMA_URI):
            raise SqlError(
                "Refused: this shows the schema, and its resource is denied to you or needs approval."
            )

    def require_whole_schema(self) -> None:
        self.require_part_of_schema()
        if not self.whole_schema:
            raise SqlError(
                "Refused: this shows what list_tables and describe_table do, and one of them is denied to "
                "you or needs approval."
            )
