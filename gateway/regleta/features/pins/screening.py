"""`pin = true`: of a mount's tools, only those that are as an admin accepted them are served."""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from sqlalchemy import Connection

from regleta.catalogue import public_name
from regleta.extensions import Extension, Jobs
from regleta.features.pins import records
from regleta.features.pins.records import Sighting
from regleta.masking import keepable, masked_data
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition, Kind, Listing
from regleta.runtime.registry import Registry
from regleta.store import Store, StoreError

_LONGEST_KEY = 500

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Screened:
    listing: Listing
    sightings: dict[str, Sighting]
    accepted: dict[str, str]
    served: Listing


class Pins(Extension):
    def __init__(self, store: Store, registry: Registry, *, withdraws: bool) -> None:
        """A command's own copy of a server may differ from the served one, so it `withdraws` no proposal."""
        self._store = store
        self._registry = registry
        self._accepted: dict[str, dict[str, str]] = {}
        self._loaded = False
        # The reload that turns this on may also take a key away, so it must not fail with the store.
        with suppress(StoreError):
            self._accepted, self._loaded = store.read_now(records.accepted), True
        # Not by name: where people have accounts of their own, each of their listings has a mount.
        self._screened: WeakKeyDictionary[Mount, _Screened] = WeakKeyDictionary()
        # By mount: whether its list is new, and not just looked at again.
        self._unsaved: dict[Mount, bool] = {}
        self._first_lists: dict[str, dict[str, Sighting]] = {}
        self._withdraws = withdraws

    def jobs(self) -> Jobs:
        return Jobs(follow={"pins": self._refresh}, read=[self._load], write=[self._save])

    def screen(self, mount: Mount, listing: Listing) -> Listing:
        if not mount.config.pin or not (listing.tools or mount.state == "ready"):
            return listing
        served = self._served(mount, listing)
        mount.withheld.clear()
        mount.withheld.update(listing.tools.keys() - served.tools.keys())
        return served

    def _served(self, mount: Mount, listing: Listing) -> Listing:
        if not self._loaded:
            return replace(listing, lists={**listing.lists, Kind.TOOL: ()})
        tools = listing.lists[Kind.TOOL]
        known = self._screened.get(mount)
        same_tools = known is not None and known.listing.lists[Kind.TOOL] is tools
        sightings = known.sightings if known and same_tools else self._sight(mount, listing)
        if mount.name not in self._accepted:
            # Trusted here at once. If another process recorded its list first, the next refresh brings that.
            self._accepted[mount.name] = {tool: seen.digest for tool, seen in sightings.items()}
            self._first_lists[mount.name] = sightings
        accepted = self._accepted[mount.name]
        served: Sequence[Definition]
        if known and same_tools and known.accepted is accepted:
            if known.listing is listing:
                return known.served
            served = known.served.lists[Kind.TOOL]
        else:
            served = [
                tool for tool in tools if accepted.get(key := _key(tool["name"])) == sightings[key].digest
            ]
            self._unsaved[mount] = not same_tools or self._unsaved.get(mount, False)
            if (withheld := len(tools) - len(served)) and not same_tools:
                logger.warning(
                    "Mount %s: new or changed tools are withheld (%d). See `regleta pins`.",
                    mount.name,
                    withheld,
                )
        screened = replace(listing, lists={**listing.lists, Kind.TOOL: served})
        self._screened[mount] = _Screened(listing, sightings, accepted, screened)
        return screened

    async def _load(self) -> None:
        if not self._loaded:
            self._accepted, self._loaded = await self._store.read(records.accepted), True
            self._registry.rebuild()

    async def _refresh(self) -> None:
        stored = await self._store.read(records.accepted)
        if changed := {mount: tools for mount, tools in stored.items() if tools != self._accepted.get(mount)}:
            self._accepted |= changed
            self._registry.rebuild()

    async def _save(self) -> None:
        for mount, is_new in list(self._unsaved.items()):
            # The list that was trusted, although the server may have changed it since.
            if mount.name in self._first_lists:
                await self._store.write(self._record, mount.name, self._first_lists[mount.name], False)
                del self._first_lists[mount.name]
            screened = self._screened[mount]
            # One person's list says nothing of the tools that others are listed.
            withdraw = is_new and self._withdraws and not mount.config.account
            await self._store.write(self._record, mount.name, screened.sightings, withdraw)
            if self._screened[mount] is screened:
                del self._unsaved[mount]

    def _record(self, connection: Connection, mount: str, tools: dict[str, Sighting], withdraw: bool) -> None:
        # A server may repeat its credentials in a description.
        masked = {
            tool: seen._replace(definition=masked_data(seen.definition, self._registry.secrets.mask_known))
            for tool, seen in tools.items()
        }
        records.record(connection, mount, masked, withdraw=withdraw)

    def _sight(self, mount: Mount, listing: Listing) -> dict[str, Sighting]:
        longest = self._registry.settings.max_name_length
        # The server's own: a repair may differ between releases, and may hide a change that the server made.
        tools = {name: listing.originals.get(name, tool) for name, tool in listing.tools.items()}
        return {
            _key(own): Sighting(keepable(public_name(mount, own, longest)), definition, _digest(definition))
            for own, definition in tools.items()
        }


def _key(name: str) -> str:
    """A server may give a tool a name that a database can neither keep nor index."""
    return name if len(name) <= _LONGEST_KEY and keepable(name) == name else _digest(name)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
