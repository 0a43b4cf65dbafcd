"""`pin = true`: of a mount's tools, only those that are as an admin accepted them are served."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from regleta.catalogue import public_name
from regleta.features.pins import records
from regleta.features.pins.records import Sighting
from regleta.masking import Secrets, keepable, masked_data
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition, Kind, Listing
from regleta.store import Store

_LONGEST_KEY = 500

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Screened:
    listing: Listing
    sightings: dict[str, Sighting]
    accepted: dict[str, str]
    served: Listing


class Pins:
    def __init__(
        self, store: Store, secrets: Secrets, on_change: Callable[[], None], *, withdraws: bool
    ) -> None:
        """A command's own copy of a server may differ from the served one, so it `withdraws` no proposal."""
        self._store = store
        self._secrets = secrets
        self._on_change = on_change
        self._accepted = store.read_now(records.accepted)
        self._screened: dict[str, _Screened] = {}
        # By mount: whether its list is new, and not just looked at again.
        self._unsaved: dict[str, bool] = {}
        self._first_lists: dict[str, dict[str, Sighting]] = {}
        self._withdraws = withdraws

    def screen(self, mount: Mount, max_name_length: int) -> Listing:
        if not mount.config.pin or not (mount.listing.tools or mount.state == "ready"):
            return mount.listing
        served = self._served(mount, max_name_length)
        mount.withheld.clear()
        mount.withheld.update(mount.listing.tools.keys() - served.tools.keys())
        return served

    def _served(self, mount: Mount, max_name_length: int) -> Listing:
        offer = mount.listing
        tools = offer.lists[Kind.TOOL]
        known = self._screened.get(mount.name)
        same_tools = known is not None and known.listing.lists[Kind.TOOL] is tools
        sightings = known.sightings if known and same_tools else self._sight(mount, max_name_length)
        if mount.name not in self._accepted:
            # Trusted here at once. If another process recorded its list first, the next refresh brings that.
            self._accepted[mount.name] = {tool: seen.digest for tool, seen in sightings.items()}
            self._first_lists[mount.name] = sightings
        accepted = self._accepted[mount.name]
        served: Sequence[Definition]
        if known and same_tools and known.accepted is accepted:
            if known.listing is offer:
                return known.served
            served = known.served.lists[Kind.TOOL]
        else:
            served = [
                tool for tool in tools if accepted.get(key := _key(tool["name"])) == sightings[key].digest
            ]
            self._unsaved[mount.name] = not same_tools or self._unsaved.get(mount.name, False)
            if (withheld := len(tools) - len(served)) and not same_tools:
                logger.warning(
                    "Mount %s: new or changed tools are withheld (%d). See `regleta pins`.",
                    mount.name,
                    withheld,
                )
        screened = replace(offer, lists={**offer.lists, Kind.TOOL: served})
        self._screened[mount.name] = _Screened(offer, sightings, accepted, screened)
        return screened

    async def refresh(self) -> None:
        stored = await self._store.read(records.accepted)
        if changed := {mount: tools for mount, tools in stored.items() if tools != self._accepted.get(mount)}:
            self._accepted |= changed
            self._on_change()

    async def save(self) -> None:
        for mount, is_new in list(self._unsaved.items()):
            # The list that was trusted, although the server may have changed it since.
            if mount in self._first_lists:
                await self._store.write(self._record, mount, self._first_lists[mount], False)
                del self._first_lists[mount]
            screened = self._screened[mount]
            await self._store.write(self._record, mount, screened.sightings, is_new and self._withdraws)
            if self._screened[mount] is screened:
                del self._unsaved[mount]

    def _record(self, connection: Connection, mount: str, tools: dict[str, Sighting], withdraw: bool) -> None:
        # A server may repeat its credentials in a description.
        masked = {
            tool: seen._replace(definition=masked_data(seen.definition, self._secrets.mask_known))
            for tool, seen in tools.items()
        }
        records.record(connection, mount, masked, withdraw=withdraw)

    def _sight(self, mount: Mount, max_name_length: int) -> dict[str, Sighting]:
        # The server's own: a repair may differ between releases, and may hide a change that the server made.
        tools = {name: mount.listing.originals.get(name, tool) for name, tool in mount.listing.tools.items()}
        return {
            _key(own): Sighting(
                keepable(public_name(mount, own, max_name_length)), definition, _digest(definition)
            )
            for own, definition in tools.items()
        }


def _key(name: str) -> str:
    """A server may give a tool a name that a database can neither keep nor index."""
    return name if len(name) <= _LONGEST_KEY and keepable(name) == name else _digest(name)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
