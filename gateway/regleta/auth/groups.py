"""Who is in which group, and what a caller's tables add up to."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from regleta.calls import ArgumentRule, Grant, Grants
from regleta.settings.tables import AgentConfig, GrantConfig, GroupConfig, any_case, group_key

BUILT_IN = ("admin", "anonymous")


class Groups:
    """The groups of one config. Every answer is in the order of the file."""

    def __init__(self, tables: Mapping[str, GroupConfig]) -> None:
        self.tables = tables
        self._by_key = {group_key(name): name for name in tables}
        self._members = {
            name: re.compile("|".join(fnmatch.translate(any_case(glob)) for glob in table.members))
            for name, table in tables.items()
            if table.members
        }

    def of(self, name: str, table: AgentConfig | None, claimed: Iterable[str] = ()) -> tuple[str, ...]:
        """Those that the table or a token names, and those whose `members` match `name`."""
        found = {self.named(group) for group in (*claimed, *(table.groups if table else ()))}
        if (name := any_case(name)) not in BUILT_IN:
            found.update(group for group, members in self._members.items() if members.match(name))
        return tuple(group for group in self.tables if group in found)

    def named(self, spelling: str) -> str | None:
        return self._by_key.get(group_key(spelling))


def grant_of(table: GrantConfig) -> Grant:
    rules = (
        ArgumentRule(tools, argument, tuple(patterns))
        for tools, arguments in table.arguments.items()
        for argument, patterns in arguments.items()
    )
    return Grant(frozenset(table.allow), tuple(rules), table.read_only)


def combined(tables: Sequence[GrantConfig]) -> Grants:
    """A caller's own table comes first, if it has one. Lists add up, and the first to set a value decides."""

    def first(key: str) -> Any:
        return next((getattr(table, key) for table in tables if key in table.model_fields_set), None)

    parts = tuple(map(grant_of, tables))
    if any(isinstance(table, AgentConfig) and table.read_only for table in tables):
        # On a group it limits that group's grant, but an agent that is read-only is so in all of them.
        parts = tuple(part._replace(read_only=True) for part in parts)
    return Grants(
        parts,
        deny=frozenset(glob for table in tables for glob in table.deny),
        approve=frozenset(glob for table in tables for glob in table.approve),
        rate=first("rate"),
        searches=first("discovery") in ("search", "code"),
        scripts=first("discovery") == "code",
        admin=bool(first("admin")),
        redact=frozenset(kind for table in tables for kind in table.redact),
        max_result=first("max_result"),
        approves=frozenset(glob for table in tables for glob in table.approves),
        approval_wait=first("approval_wait"),
    )
