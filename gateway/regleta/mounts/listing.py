"""What a mount offers, under its own names, and how its lists are read."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

from mcp import MCPError
from mcp.shared.inbound import x_mcp_header_map
from mcp.types import METHOD_NOT_FOUND

from regleta.calls import Result
from regleta.errors import RegletaError
from regleta.masking import Secrets

MAX_ITEMS = 100_000
# The one extension that needs no methods of its own, and so works through the gateway.
APPS_EXTENSION = "io.modelcontextprotocol/ui"

Definition = dict[str, Any]
Schema = dict[str, Any]
RepairSchema = Callable[[Schema], Schema]
"""Gives a valid schema itself, or else a valid copy, or raises `InvalidSchema`."""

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
    """A definition that is not served, because it would make clients refuse the whole list."""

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

    @cached_property
    def tools(self) -> Mapping[str, Definition]:
        return {tool["name"]: tool for tool in self.lists[Kind.TOOL]}

    @cached_property
    def header_arguments(self) -> Mapping[str, Mapping[tuple[str, ...], str]]:
        """For the few tools that have them, the arguments that HTTP repeats in `Mcp-Param-*` headers."""
        found = {name: x_mcp_header_map(tool["inputSchema"]) for name, tool in self.tools.items()}
        return {name: arguments for name, arguments in found.items() if arguments}


class MaskedOffers:
    """Masks one mount's offers. An unchanged list stays the same object, or clients would be notified."""

    def __init__(self) -> None:
        self._given = self._shown = Listing()
        self._secrets_count = 0

    def of(self, offer: Listing, secrets: Secrets) -> Listing:
        same_secrets = secrets.count == self._secrets_count
        if offer is self._given and same_secrets:
            return self._shown
        lists = {
            kind: self._shown.lists[kind]
            if same_secrets and items is self._given.lists[kind]
            else secrets.mask_outgoing_now(items)
            for kind, items in offer.lists.items()
        }
        rest = (offer.instructions, offer.extensions)
        shown_rest = secrets.mask_outgoing_now(rest)
        clean = shown_rest is rest and all(lists[kind] is offer.lists[kind] for kind in lists)
        self._given, self._secrets_count = offer, secrets.count
        self._shown = offer if clean else Listing(lists, *shown_rest)
        return self._shown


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
