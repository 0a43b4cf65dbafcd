"""What the config does to a tool for one caller, in words for the console and `regleta list`."""

from collections.abc import Iterator

from regleta.calls import Grants
from regleta.catalogue import Entry
from regleta.mounts.listing import Kind


def guard_notes(entry: Entry, grants: Grants) -> Iterator[str]:
    """A fixed argument is only named, as its value may be a secret."""
    config = entry.section.mount.config
    if entry.bare_name != entry.own_name:
        yield f"renamed from {entry.own_name}"
    if override := entry.override:
        if override.read_only is not None:
            yield "marked read-only" if override.read_only else "marked not read-only"
        if override.fixed:
            yield f"fixed: {', '.join(override.fixed)}"
    if kinds := grants.redact.union(config.redact):
        yield f"redacts {', '.join(sorted(kinds))}"
    if entry.kind is Kind.TOOL and (
        limits := [int(it) for it in (grants.max_result, config.max_result) if it]
    ):
        yield f"results in parts past {min(limits):,} bytes"
    if config.sandbox:
        yield "sandboxed" if config.sandbox.network else "sandboxed, with no network"
