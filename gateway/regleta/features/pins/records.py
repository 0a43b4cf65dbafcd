"""Each pinned tool's accepted definition, and the one that waits to replace it."""

import difflib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, RowMapping, select

from regleta.admin.administration import Administration
from regleta.errors import Conflict, NotFound, quoted
from regleta.logs import visible
from regleta.mounts.base import Mount
from regleta.store import kv
from regleta.store.tables import by_code_point, now, pinned_mounts, pins

Digests = dict[str, dict[str, str]]
"""By mount, and then by the tool's own name."""

_NO_PROPOSAL = {"proposed": None, "proposed_digest": None}


class Sighting(NamedTuple):
    name: str
    definition: dict[str, Any]
    digest: str


@dataclass(frozen=True)
class Pin:
    """A withheld tool. `digest` stands for the proposed definition."""

    name: str
    mount: str
    change: Literal["new", "changed"]
    digest: str
    diff: str
    accepted: dict[str, Any] | None
    proposed: dict[str, Any]
    seen_at: datetime


def accepted(connection: Connection) -> Digests:
    found: Digests = {mount: {} for mount in connection.scalars(select(pinned_mounts.c.mount))}
    digests = select(pins.c.mount, pins.c.tool, pins.c.accepted_digest)
    for mount, tool, digest in connection.execute(digests.where(pins.c.accepted_digest.is_not(None))):
        found[mount][tool] = digest
    return found


def record(connection: Connection, mount: str, tools: Mapping[str, Sighting], *, withdraw: bool) -> None:
    """Accept a mount's first list, and propose what differs in a later one.

    With `withdraw`, also drop the proposals that the mount no longer makes.
    """
    if connection.scalar(select(pinned_mounts).where(pinned_mounts.c.mount == mount)) is None:
        _accept_all(connection, mount, tools)
        return
    digests = select(pins.c.tool, pins.c.accepted_digest, pins.c.proposed_digest).where(pins.c.mount == mount)
    stored = {tool: pair for tool, *pair in connection.execute(digests)}
    for tool, seen in tools.items():
        if seen.digest not in stored.get(tool, ()):
            row = {"name": seen.name, "proposed": seen.definition, "proposed_digest": seen.digest}
            if tool in stored:
                _change(connection, mount, tool, row | {"seen_at": now()})
            else:
                connection.execute(pins.insert().values(mount=mount, tool=tool, seen_at=now(), **row))
    if withdraw:
        for tool, (known, proposed) in stored.items():
            if proposed and (tool not in tools or tools[tool].digest == known):
                _change(connection, mount, tool, _NO_PROPOSAL)
        empty = pins.c.accepted_digest.is_(None), pins.c.proposed_digest.is_(None)
        connection.execute(pins.delete().where(pins.c.mount == mount, *empty))


def withheld(connection: Connection, mounts: list[str]) -> list[Pin]:
    query = select(pins).where(pins.c.proposed_digest.is_not(None), pins.c.mount.in_(mounts))
    query = query.order_by(by_code_point(pins.c.name, connection.dialect))
    return list(map(_pin, connection.execute(query).mappings()))


def accept(connection: Connection, mounts: list[str], name: str, digest: str | None) -> Pin:
    query = select(pins).where(pins.c.name == name, pins.c.mount.in_(mounts))
    row = connection.execute(query.where(pins.c.proposed_digest.is_not(None))).mappings().first()
    if row is None:
        raise NotFound(f"No tool named {quoted(name)} is withheld. `regleta pins` lists those that are.")
    if digest not in (None, row["proposed_digest"]):
        raise Conflict(f"The tool {quoted(name)} has changed again. Look at the new difference first.")
    now_accepted = {"accepted": row["proposed"], "accepted_digest": row["proposed_digest"]}
    _change(connection, row["mount"], row["tool"], now_accepted | _NO_PROPOSAL)
    kv.advance(connection, "pins")
    return _pin(row)


async def withheld_for(admin: Administration) -> list[Pin]:
    await admin.saved()
    return await admin.store.read(withheld, _pinned(admin.registry.mounts))


async def accept_as(admin: Administration, tool: str, digest: str | None) -> Pin:
    admin.require_admin("pins/accept", tool)
    await admin.saved()
    mounts = _pinned(admin.registry.mounts)
    return await admin.change(
        "pins/accept",
        lambda connection: accept(connection, mounts, admin.storable(tool), digest),
        lambda accepted: (accepted.name, f"Digest {accepted.digest}."),
    )


def _pinned(mounts: Mapping[str, Mount]) -> list[str]:
    return [name for name, mount in mounts.items() if mount.config.pin]


def _accept_all(connection: Connection, mount: str, tools: Mapping[str, Sighting]) -> None:
    connection.execute(pinned_mounts.insert().values(mount=mount))
    rows = [
        {"tool": tool, "name": seen.name, "accepted": seen.definition, "accepted_digest": seen.digest}
        for tool, seen in tools.items()
    ]
    if rows:
        connection.execute(pins.insert().values(mount=mount, seen_at=now()), rows)
    kv.advance(connection, "pins")


def _change(connection: Connection, mount: str, tool: str, values: Mapping[str, Any]) -> None:
    connection.execute(pins.update().where(pins.c.mount == mount, pins.c.tool == tool).values(values))


def _pin(row: RowMapping) -> Pin:
    old, new = row["accepted"], row["proposed"]
    lines = difflib.unified_diff(_lines(old) if old else [], _lines(new), "accepted", "proposed", lineterm="")
    change: Literal["new", "changed"] = "changed" if old else "new"
    digest = row["proposed_digest"]
    return Pin(row["name"], row["mount"], change, digest, "\n".join(lines), old, new, row["seen_at"])


def _lines(definition: dict[str, Any]) -> list[str]:
    text = json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False)
    return list(map(visible, text.split("\n")))
