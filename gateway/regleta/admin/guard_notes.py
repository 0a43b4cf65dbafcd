"""What the config does to a tool for one caller, in words for the console and `regleta list`."""

from collections.abc import Iterator

from regleta.auth.policy import Policy
from regleta.calls import ArgumentRule, Grants
from regleta.catalogue import Entry
from regleta.mounts.listing import Kind
from regleta.pipeline.access import argument_rules
from regleta.settings.tables import ToolOverride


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
