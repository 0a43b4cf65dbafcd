"""Why a call was refused or failed, in the words that the audit keeps. No caller is told them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from regleta import naming
from regleta.auth.authentication import Agents
from regleta.auth.policy import Policy, Rules
from regleta.calls import Call, Caller, Result
from regleta.catalogue import Entry, View
from regleta.errors import quoted
from regleta.masking import LONGEST_SECRET, MASK, Secrets
from regleta.mounts.listing import Kind
from regleta.pipeline.steps import delivery_of

LONGEST_REASON = 500

_EVERYTHING = Policy(["*"])
_WORD = re.compile(r"[^\W_]{3,}")
_MOST_SEARCHED = 65_536
_KNOWN_PATTERNS = 4096


class Unmatched(NamedTuple):
    """What an admin may know of a name that means nothing to its caller."""

    name: str
    mount: str | None
    reason: str
    denied: bool = True
    exists: bool = True
    entries: Sequence[Entry] = ()


class Refusals:
    """Finds the rule behind a refusal. Only a refused call pays for that."""

    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._rules = lru_cache(_KNOWN_PATTERNS)(partial(Rules, any_case=True))

    def unmatched(self, call: Call) -> Unmatched:
        """The agent cannot tell what is forbidden from what is absent, but an admin can."""
        delivery = delivery_of(call)
        caller, kind, catalogue = delivery.caller, delivery.kind, delivery.view.catalogue
        if found := View(catalogue, _EVERYTHING).find(kind, call.name):
            name, owner = (found[0].name, found[0].mount) if len(found) == 1 else (call.name, None)
            return Unmatched(name, owner, self._of_entry(caller, delivery.view, found[0]), entries=found)
        if kind is Kind.TOOL and (withholder := catalogue.withholder(call.name)):
            section, own = withholder
            mount = section.mount.name
            if entry := section.hidden.get(own):
                why = f"Hidden by [mounts.{mount}.tools.{own}]."
                return Unmatched(call.name, mount, why, entries=[entry])
            return Unmatched(
                call.name, mount, "Withheld until an admin accepts its definition (see the pins)."
            )
        mount = naming.apparent_mount(call.name, is_uri=kind.is_uri)
        known = mount if mount in catalogue.sections else None
        why = f"There is no such {kind.noun}."
        if known and (state := catalogue.sections[mount].mount.state) != "ready":
            why = f"The mount {mount!r} is not ready: its state is {state}."
        allowed = delivery.view.permissions.allows_name(mount, call.name, call.name)
        if not allowed:
            why = f"{self.of_names(caller, mount, [call.name[:LONGEST_REASON]])} {why}"
        return Unmatched(call.name, known, why, denied=not allowed, exists=False)

    def of_names(self, caller: Caller, mount: str, names: Sequence[str]) -> str:
        return self._denial(caller, mount, names, are_uris=False) or self._no_allow(caller)

    def _of_entry(self, caller: Caller, view: View, entry: Entry) -> str:
        names = (entry.full_name, *entry.all_names)
        if denial := self._denial(caller, entry.mount, names, are_uris=entry.kind.is_uri):
            return denial
        if view.permissions.deny.cover(entry.mount, *names):
            return "Denied by a `deny` entry on another name of it."
        if entry.name in entry.section.app_only and view.permissions.allows_name(
            entry.mount, *names, writes=entry.writes
        ):
            return "It is only for an MCP App, and a model called it."
        for heading, table in self._agents.sources(self._agents.renewed(caller)).items():
            if table.read_only and entry.writes and Rules(table.allow).cover(entry.mount, *names[:2]):
                return f"It is not marked read-only, and [{heading}] has `read_only`."
        return self._no_allow(caller)

    def _denial(self, caller: Caller, mount: str, names: Sequence[str], *, are_uris: bool) -> str | None:
        for heading, table in self._agents.sources(self._agents.renewed(caller)).items():
            for pattern in table.deny:
                if self._rules((pattern,)).cover_any(mount, names, are_uris=are_uris):
                    return f"Denied by {quoted(pattern)} in `deny` of [{heading}]."
        if mount and caller.mounts is not None and mount not in caller.mounts:
            return "It is outside the mounts that the client has narrowed itself to."
        return None

    def _no_allow(self, caller: Caller) -> str:
        tables = ", ".join(f"[{heading}]" for heading in self._agents.sources(self._agents.renewed(caller)))
        if tables and not caller.grants.parts:
            return f"No `allow` entry of {tables} is in force."
        return f"No `allow` entry of {tables or 'any table'} covers it."


def error_text(result: Result) -> str:
    """A tool's own words. Its other content is data."""
    content = result.get("content")
    blocks = (block for block in content if isinstance(block, dict)) if isinstance(content, list) else ()
    return next((text for block in blocks if isinstance(text := block.get("text"), str)), "")


def without_data(message: str, private: object, secrets: Secrets) -> str:
    """An error's first line, less each word of the `private` arguments.

    Errors often repeat what they were given, and quote rows or a stack in their further lines.
    """
    line = secrets.mask(message[: LONGEST_REASON + LONGEST_SECRET]).strip().partition("\n")[0]
    words: set[str] = set()
    searched = 0
    for value in _values(private):
        if (searched := searched + len(value) + 8) > _MOST_SEARCHED:
            return "Its message is not kept, as it may repeat the call's long arguments."
        words.update(_WORD.findall(value.casefold()))
    return _WORD.sub(
        lambda word: MASK if word[0].casefold() in words else word[0], line[: 2 * LONGEST_REASON]
    )


def _values(data: object) -> Iterator[str]:
    if isinstance(data, Mapping | list):
        yield ""
        for inner in data.values() if isinstance(data, Mapping) else data:
            yield from _values(inner)
    else:
        yield "" if data is None else str(data)
