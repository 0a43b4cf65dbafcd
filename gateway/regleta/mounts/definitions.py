"""Repairs or leaves out the definitions that would make a client or a model provider refuse a whole list."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mcp.shared.inbound import find_invalid_x_mcp_header
from mcp.types import methods
from mcp.types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION
from pydantic import ValidationError

from regleta.errors import quoted
from regleta.mounts.listing import Definition, InvalidSchema, Kind, LeftOut, Listing, RepairSchema
from regleta.sdk import for_older_clients

_MOST_LOGGED = 100

logger = logging.getLogger(__name__)


@dataclass
class CheckedList:
    served: list[Definition] = field(default_factory=list)
    originals: dict[str, Definition] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)


class _Unusable(Exception):
    """Why a definition is left out."""


def check_lists(lists: Mapping[Kind, Sequence[Any]], repair: RepairSchema) -> dict[Kind, CheckedList]:
    """Repairs or leaves out what would make a client refuse a whole list. It is for a worker thread."""
    return {kind: _check_list(kind, items, repair) for kind, items in lists.items()}


def updated_offer(
    mount: str, offer: Listing, lists: Mapping[Kind, CheckedList], *, keep_equal: bool
) -> Listing:
    """Clients are told of every list that is replaced, so with `keep_equal` one that is the same stays."""
    for kind, checked in lists.items():
        known = set(offer.left_out)
        for it in [it for it in checked.left_out if it not in known][:_MOST_LOGGED]:
            logger.warning("Mount %s: the %s %s is left out. %s", mount, it.kind, quoted(it.name), it.reason)
        if checked.left_out != [it for it in offer.left_out if it.kind == kind.noun]:
            others = [it for it in offer.left_out if it.kind != kind.noun]
            offer = replace(offer, left_out=(*others, *checked.left_out))
        originals = checked.originals if kind is Kind.TOOL else offer.originals
        if not (keep_equal and checked.served == list(offer.lists[kind]) and originals == offer.originals):
            offer = replace(offer, lists={**offer.lists, kind: checked.served}, originals=originals)
    return offer


def _check_list(kind: Kind, items: Sequence[Any], repair: RepairSchema) -> CheckedList:
    checked = CheckedList()
    for item in items:
        try:
            own = served = item
            if kind is Kind.TOOL and isinstance(item, dict):
                own = _with_input_type(item)
                served = _with_valid_schemas(own, repair)
            _check_protocol(kind, served)
        except _Unusable as error:
            name = item.get(kind.id_field, "") if isinstance(item, dict) else ""
            checked.left_out.append(LeftOut(kind.noun, str(name), str(error)))
            if kind is Kind.TOOL and name and isinstance(name, str):
                checked.originals[name] = item
            continue
        checked.served.append(served)
        if served is not own:
            checked.originals[own["name"]] = own
    return checked


def _with_input_type(tool: Definition) -> Definition:
    """Apart from the other repairs, because stored pins are digests of definitions that have had this one."""
    schema = tool.get("inputSchema") or {}
    if isinstance(schema, dict) and "type" not in schema:
        return tool | {"inputSchema": {"type": "object"} | schema}
    return tool


def _with_valid_schemas(tool: Definition, repair: RepairSchema) -> Definition:
    for side in ("inputSchema", "outputSchema"):
        if not isinstance(given := tool.get(side), dict):
            continue
        try:
            schema = repair(given)
        except InvalidSchema as error:
            raise _Unusable(f"{'.'.join([side, *error.path])}: {error.problem}") from None
        if side == "inputSchema":
            # Arguments are always an object, whatever else the schema would allow.
            if isinstance(types := schema.get("type", ["object"]), list) and "object" in types:
                schema = schema | {"type": "object"}
            if problem := find_invalid_x_mcp_header(schema):
                raise _Unusable(f"{side}: {problem}.")
        if schema is not given:
            tool = tool | {side: schema}
    return tool


def _check_protocol(kind: Kind, item: Any) -> None:
    newer = {kind.list_field: [item], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    try:
        methods.validate_server_result(kind.list_method, LATEST_MODERN_VERSION, newer)
        older = {kind.list_field: [for_older_clients(item) if kind is Kind.TOOL else item]}
        methods.validate_server_result(kind.list_method, LATEST_HANDSHAKE_VERSION, older)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][2:]))
        raise _Unusable(f"{where}: {first['msg']}." if where else "It must be an object.") from None
