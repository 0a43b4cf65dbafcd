"""Finds the patterns in the settings that do nothing, such as a bare name or a misspelt mount."""

import re
from collections.abc import Iterator

from regleta.catalogue import View
from regleta.errors import suggestion
from regleta.identity import Policy
from regleta.mounts.offer import Kind
from regleta.runtime.gateway import Gateway


def idle_patterns(gateway: Gateway) -> Iterator[str]:
    everything = View(gateway.catalogue, Policy(["*"]))
    names = [*gateway.mounts, *(entry.name for kind in Kind for entry in everything.listed(kind))]
    lists = {
        f"agents.{agent}.{key}": getattr(table, key)
        for agent, table in gateway.settings.agents.items()
        for key in ("allow", "deny", "approve")
    }
    for setting, patterns in (lists | {"audit_arguments": gateway.settings.audit_arguments}).items():
        for pattern in patterns:
            if pattern not in gateway.mounts and not _matches_something(gateway, pattern):
                meant = [entry.name for kind in Kind for entry in everything.find(kind, pattern)]
                hint = f" Did you mean {meant[0]!r}?" if meant else suggestion(pattern, names)
                yield f"In {setting}, {pattern!r} matches nothing.{hint}"
            elif "{" in pattern:
                yield f"In {setting}, {pattern!r} matches a template but none of its URIs. Use * for {{}}."


def _matches_something(gateway: Gateway, pattern: str) -> bool:
    view = View(gateway.catalogue, Policy([pattern]))
    # A template stands for URIs that are in no list, so try one that the pattern would match.
    example = re.sub(r"[*?]", "x", pattern)
    return bool(view.sections() or view.find(Kind.RESOURCE, example))
