"""What a mount lists, under its own names, and how its lists are read, checked and masked."""

import logging
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

from mcp import MCPError
from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map
from mcp.types import METHOD_NOT_FOUND, methods
from mcp.types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION
from pydantic import ValidationError

from regleta.calls import Result
from regleta.errors import RegletaError, quoted
from regleta.masking import Secrets
from regleta.sdk import TASKS_EXTENSION, for_older_clients, requires_task
from regleta.settings.tables import ToolOverride

MAX_ITEMS = 100_000
APPS_EXTENSION = "io.modelcontextprotocol/ui"

Definition = dict[str, Any]
Schema = dict[str, Any]
RepairSchema = Callable[[Schema], Schema]
"""Gives a valid schema itself, or else a valid copy, or raises `InvalidSchema`."""

_MAX_LOGGED = 100

logger = logging.getLogger(__name__)


class Kind(Enum):
    TOOL = ("tool", "tools/list", "tools", "name")
    PROMPT = ("prompt", "prompts/list", "prompts", "name")
    RESOURCE = ("resource", "resources/list", "resources", "uri")
    TEMPLATE = ("resource template", "resources/templates/list", "resourceTemplates", "uriTemplate")

    def __init__(self, noun: str, list_method: str, list_field: str, id_field: str) -> None:
        self.noun = noun
        self.list_method = list_method
        self.list_field = list_field
        self.id_field = id_field
        self.is_uri = id_field != "name"


class InvalidSchema(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str] = []


@dataclass(frozen=True)
class LeftOut:
    """A definition that is not served, as it cannot be called or would make clients refuse the whole list."""

    kind: str
    name: str
    reason: str


@dataclass(frozen=True)
class Listing:
    lists: Mapping[Kind, Sequence[Definition]] = field(default_factory=lambda: dict.fromkeys(Kind, ()))
    instructions: str | None = None
    extensions: Mapping[str, Any] = field(default_factory=dict)
    originals: Mapping[str, Definition] = field(default_factory=dict)
    """The server's own definitions of the tools that were repaired or left out."""
    left_out: Sequence[LeftOut] = ()
    description: str | None = None
    """What the config says that the mount is for."""
    overrides: Mapping[str, ToolOverride] = field(default_factory=dict)
    """Those in force, by the tools' own names. The catalogue renames and hides by them."""
    warnings: Sequence[str] = ()
    """Where the config's overrides do not fit these tools."""

    @cached_property
    def tools(self) -> Mapping[str, Definition]:
        return {tool["name"]: tool for tool in self.lists[Kind.TOOL]}

    @cached_property
    def header_arguments(self) -> Mapping[str, Mapping[tuple[str, ...], str]]:
        """For the few tools that have them, the arguments that HTTP repeats in `Mcp-Param-*` headers."""
        found = {name: x_mcp_header_map(tool["inputSchema"]) for name, tool in self.tools.items()}
        return {name: arguments for name, arguments in found.items() if arguments}


async def read_list(
    mount: str, kind: Kind, request: Callable[[str, dict[str, Any]], Awaitable[Result]]
) -> list[Definition]:
    """Every page of one list, with the items as they came.

    An empty cursor is a cursor. But some servers end their lists with one, and then refuse it or start again.
    """
    found: dict[str, Definition] = {}
    cursors: set[str] = set()
    cursor: str | None = None
    while True:
        try:
            page = await request(kind.list_method, {} if cursor is None else {"cursor": cursor})
        except MCPError as error:
            if error.code == METHOD_NOT_FOUND or cursor == "":
                logger.debug("Mount %s ends %s with an error: %s", mount, kind.list_method, error)
                break
            raise
        known = len(found)
        items = listed if isinstance(listed := page.get(kind.list_field), list) else []
        for item in items:
            name = item.get(kind.id_field) if isinstance(item, dict) else None
            found.setdefault(name if isinstance(name, str) else repr(item), item)
        if max(len(found), len(cursors)) > MAX_ITEMS:
            raise RegletaError(f"It lists more than {MAX_ITEMS:,} {kind.noun}s.")
        started_again = cursor == "" and items and len(found) == known
        if started_again or not isinstance(cursor := page.get("nextCursor"), str):
            break
        if cursor in cursors:
            if cursor:
                logger.warning(
                    "Mount %s repeated a cursor in %s, so its list ends there.", mount, kind.list_method
                )
            break
        cursors.add(cursor)
    return list(found.values())


@dataclass
class CheckedList:
    served: list[Definition] = field(default_factory=list)
    originals: dict[str, Definition] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)


class _Unusable(Exception):
    """Why a definition is left out."""


def check_lists(
    lists: Mapping[Kind, Sequence[Any]], repair: RepairSchema, extensions: Collection[str] = ()
) -> dict[Kind, CheckedList]:
    """Repairs or leaves out what would make a client refuse a whole list. It is for a worker thread."""
    return {kind: _check_list(kind, items, repair, extensions) for kind, items in lists.items()}


def updated_listing(
    mount: str, listing: Listing, lists: Mapping[Kind, CheckedList], *, keep_equal: bool
) -> Listing:
    """Clients are told of every list that is replaced, so with `keep_equal` one that is the same stays."""
    for kind, checked in lists.items():
        known = set(listing.left_out)
        for it in [it for it in checked.left_out if it not in known][:_MAX_LOGGED]:
            logger.warning("Mount %s: the %s %s is left out. %s", mount, it.kind, quoted(it.name), it.reason)
        if checked.left_out != [it for it in listing.left_out if it.kind == kind.noun]:
            others = [it for it in listing.left_out if it.kind != kind.noun]
            listing = replace(listing, left_out=(*others, *checked.left_out))
        originals = checked.originals if kind is Kind.TOOL else listing.originals
        if not (
            keep_equal and checked.served == list(listing.lists[kind]) and originals == listing.originals
        ):
            listing = replace(listing, lists={**listing.lists, kind: checked.served}, originals=originals)
    return listing


def _check_list(
    kind: Kind, items: Sequence[Any], repair: RepairSchema, extensions: Collection[str]
) -> CheckedList:
    if kind is not Kind.TOOL:
        # A long list is checked several times faster whole, and there is nothing in it to repair.
        with suppress(_Unusable):
            _check_protocol(kind, items)
            return CheckedList(list(items))
    checked = CheckedList()
    for item in items:
        try:
            own = served = item
            if kind is Kind.TOOL and isinstance(item, dict):
                if requires_task(item) and TASKS_EXTENSION not in extensions:
                    raise _Unusable("It requires a task of 2025-11-25, which the gateway does not relay.")
                own = _with_input_type(item)
                served = _with_valid_schemas(own, repair)
            _check_protocol(kind, [served])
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


def _check_protocol(kind: Kind, items: Sequence[Any]) -> None:
    newer = {kind.list_field: items, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    try:
        methods.validate_server_result(kind.list_method, LATEST_MODERN_VERSION, newer)
        older = {kind.list_field: list(map(for_older_clients, items)) if kind is Kind.TOOL else items}
        methods.validate_server_result(kind.list_method, LATEST_HANDSHAKE_VERSION, older)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][2:]))
        raise _Unusable(f"{where}: {first['msg']}." if where else "It must be an object.") from None


class MaskedListings:
    """Masks one mount's listings. An unchanged list stays the same object, or clients would be notified."""

    def __init__(self) -> None:
        self._given = self._shown = Listing()
        self._secrets_count = 0

    def of(self, listing: Listing, secrets: Secrets) -> Listing:
        same_secrets = secrets.count == self._secrets_count
        if listing is self._given and same_secrets:
            return self._shown
        lists = {
            kind: self._shown.lists[kind]
            if same_secrets and items is self._given.lists[kind]
            else secrets.mask_outgoing_now(items)
            for kind, items in listing.lists.items()
        }
        rest = {key: getattr(listing, key) for key in ("instructions", "extensions", "description")}
        shown_rest = secrets.mask_outgoing_now(rest)
        clean = shown_rest is rest and all(lists[kind] is listing.lists[kind] for kind in lists)
        self._given, self._secrets_count = listing, secrets.count
        self._shown = listing if clean else replace(listing, lists=lists, **shown_rest)
        return self._shown
