"""What the config does to a tool for one caller, in words for the console and `regleta list`."""

from collections.abc import Iterator

from regleta.auth.policy import Policy, Rules
from regleta.calls import ArgumentRule, Caller, Grants
from regleta.catalogue import Entry, View
from regleta.mounts.listing import Kind
from regleta.pipeline.access import argument_rules, covers
from regleta.runtime.registry import Registry
from regleta.settings.tables import GrantConfig, ToolOverride

SOMEONE = "someone"
"""The name of a person of whom only the groups are given."""

_ADDED_UP = ("allow", "deny", "approve", "approves", "redact", "scopes")
_DECIDED_ONCE = ("rate", "max_result", "discovery", "admin", "approval_wait")


class Origins:
    """Which table each of a caller's grants comes from. Of a caller in no group, there is nothing to tell."""

    def __init__(self, registry: Registry, caller: Caller) -> None:
        self._tables = registry.agents.sources(caller) if caller.agent.groups else {}
        # With no parts, as while a missed reload suspends the caller, nothing is allowed.
        self._views = {
            heading: View(registry.catalogue, Policy(grants=[part]))
            for heading, part in zip(self._tables, caller.grants.parts, strict=False)
        }
        self._approve = {heading: Rules(it.approve, any_case=True) for heading, it in self._tables.items()}

    def notes(self, entry: Entry) -> Iterator[str]:
        if allowing := [heading for heading, view in self._views.items() if view.permits(entry)]:
            yield f"allowed by {', '.join(allowing)}"
        if holding := [heading for heading, rules in self._approve.items() if covers(rules, entry)]:
            yield f"needs approval, by {', '.join(holding)}"

    def summary(self) -> Iterator[str]:
        """A line for each table, without the values that an earlier one has decided."""
        decided: set[str] = set()
        for heading, table in self._tables.items():
            decides = [key for key in _DECIDED_ONCE if key in table.model_fields_set - decided]
            decided.update(decides)
            yield f"From {heading}: {'; '.join(_settings_in_words(table, decides)) or 'nothing'}"


def _settings_in_words(table: GrantConfig, decides: list[str]) -> Iterator[str]:
    yield from (f"{key} {', '.join(values)}" for key in _ADDED_UP if (values := getattr(table, key)))
    if table.read_only:
        yield "read-only"
    yield from (f"{key} {str(getattr(table, key)).lower()}" for key in decides)


def guard_notes(entry: Entry, grants: Grants, policy: Policy) -> Iterator[str]:
    """A fixed argument is only named, as its value may be a secret."""
    config = entry.section.mount.config
    if entry.bare_name != entry.own_name:
        yield f"renamed from {entry.own_name}"
    override = entry.override or ToolOverride()
    if override.read_only is False:
        yield "marked not read-only"
    elif override.read_only or (
        entry.kind is Kind.TOOL and any(it.read_only for it in grants.parts) and not entry.writes
    ):
        yield "read-only"
    if override.fixed:
        yield f"fixed: {', '.join(override.fixed)}"
    if choices := argument_rules(policy, entry):
        yield ", or else ".join(" and ".join(map(_in_words, dict.fromkeys(rules))) for rules in choices)
    if kinds := grants.redact.union(config.redact):
        yield f"redacts {', '.join(sorted(kinds))}"
    if entry.kind is Kind.TOOL and (
        limits := [int(it) for it in (grants.max_result, config.max_result) if it]
    ):
        yield f"results in parts past {min(limits):,} bytes"
    if config.sandbox:
        yield "sandboxed" if config.sandbox.network else "sandboxed, with no network"


def _in_words(rule: ArgumentRule) -> str:
    if not rule.patterns:
        return f"no value of {rule.argument} is allowed"
    return f"{rule.argument} must match {' or '.join(rule.patterns)}"
