"""Serves `max_result`: a caller gets the first part of a long result, and a tool that reads the rest."""

import asyncio
import hashlib
import json
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote
from weakref import WeakValueDictionary

from mcp import MCPError, types
from sqlalchemy import Connection

from regleta import naming
from regleta.auth.policy import Policy
from regleta.calls import Call, Grants, Next, Result, current_caller
from regleta.catalogue import Entry, Presenter, Section, View
from regleta.errors import CallFailed
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.features.guard.long_text import Body, as_json, passages, size_of, split
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition, Kind, Listing
from regleta.mounts.nesting import nesting
from regleta.pipeline.access import may_admit_less, rule_digests
from regleta.pipeline.steps import COMPLETE, delivery_of
from regleta.runtime.registry import Registry
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig
from regleta.store import Store, StoreError, results
from regleta.store.results import Kept, NoRoom, Quota

READ = "read_result"
PUBLIC_READ = naming.full_name(naming.RESERVED_MOUNT, READ)
META_KEY = "regleta/result"
NOTICE_ROOM = 280
"""The bytes of a limit that are left for the notice."""
LONGEST_SEARCH = 200
MOST_PASSAGES = 50

_ID_BYTES = 16
_CONTEXT = 100
_STORE_WAIT = 15
_QUOTA = Quota()
_UNKNOWN = "You have no result with this id. It may have expired: repeat the call that gave it."

DEFINITION: Definition = {
    "name": READ,
    "title": "Read a long result",
    "description": "Read another part of a result that was too long to give at once, or search all of it.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "id": {"type": "string", "description": "From the notice after the result's first part."},
            "part": {
                "type": "integer",
                "minimum": 1,
                "description": "The part to read, from 1. With `search`, the part to search from.",
            },
            "search": {
                "type": "string",
                "maxLength": LONGEST_SEARCH,
                "description": "Plain text to find, in any case or accents. Gives passages and their parts.",
            },
        },
        "required": ["id"],
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}

logger = logging.getLogger(__name__)


def limit_for(grants: Grants, section: Section) -> int | None:
    return min(filter(None, (grants.max_result, section.mount.config.max_result)), default=None)


def _redacted_kinds(grants: Grants, section: Section) -> frozenset[str]:
    return grants.redact.union(section.mount.config.redact)


def _source_terms(policy: Policy, grants: Grants, entry: Entry) -> str:
    """`NAME=DIGEST` for a tool that a script called. Its result lasts as long as each one's terms."""
    guards = sorted(_redacted_kinds(grants, entry.section)), limit_for(grants, entry.section)
    terms = json.dumps([entry.mount, sorted(rule_digests(policy, entry)), *guards])
    return f"{quote(entry.name)}={hashlib.sha256(terms.encode()).hexdigest()}"


def _limit_of(call: Call) -> int | None:
    """Once a script has run, it is the strictest of the tools that it called."""
    delivery = delivery_of(call)
    entries = delivery.matches[0], *(delivery.sources or {}).values()
    return min(filter(None, (limit_for(delivery.caller.grants, it.section) for it in entries)), default=None)


class LongResults(Extension):
    def __init__(self, store: Store, registry: Registry, quota: Quota = _QUOTA) -> None:
        self._store = store
        self._registry = registry
        self._quota = quota
        self._turns = _Turns()
        listing = Listing({**Listing().lists, Kind.TOOL: [DEFINITION]})
        self._tools = Section(_Reader(store, registry, self._turns), listing, len(PUBLIC_READ)).entries

    def own_tools(self, view: View, grants: Grants) -> list[Entry]:
        is_limited = any(limit_for(grants, section) for section in view.sections())
        return self._tools[Kind.TOOL] if is_limited else []

    def presenter(self, grants: Grants) -> Presenter | None:
        """A client would refuse a first part, which does not fit the tool's output schema."""
        if not (grants.max_result or self._limits_a_mount):
            return None

        def present(entry: Entry, definition: Definition) -> Definition:
            # A script gets whole results, and its author learns their shape from the search.
            is_listed = entry.mount == naming.RESERVED_MOUNT or entry.name in entry.section.app_only
            if grants.scripts and not is_listed:
                return definition
            if "outputSchema" in definition and limit_for(grants, entry.section):
                return {name: value for name, value in definition.items() if name != "outputSchema"}
            return definition

        return present

    def steps(self, config: Config) -> Steps:
        if self._limits_a_mount or any(grants.max_result for grants in config.agents.all_grants):
            yield Stage.TRUNCATE, self._step

    @property
    def _limits_a_mount(self) -> bool:
        return any(mount.config.max_result for mount in self._registry.mounts.values())

    def _step(self, call: Call, next: Next) -> Awaitable[Result]:
        delivery, is_own = delivery_of(call), call.mount == naming.RESERVED_MOUNT
        may_be_cut = is_own or (call.mount and limit_for(delivery.caller.grants, delivery.matches[0].section))
        reads_a_part = is_own and call.name == PUBLIC_READ
        # An inner call's result goes to code, and only the outer one to a model.
        if not may_be_cut or reads_a_part or call.method == COMPLETE or nesting.get().depth:
            return next(call)
        return self._within(call, next)

    async def _within(self, call: Call, next: Next) -> Result:
        try:
            result = await next(call)
        except MCPError as error:
            limit = _limit_of(call)
            if limit is None or size_of(error.message) + size_of(as_json(error.data)) <= limit:
                raise
            notice = " [This error was too long. The rest was not kept.]"
            raise MCPError(error.code, _first_part(error.message, limit) + notice) from None
        if (limit := _limit_of(call)) is None:
            return result
        if result.get("resultType") == "task" and size_of(status := result.get("statusMessage", "")) > limit:
            return result | {"statusMessage": f"{_first_part(status, limit)} [The rest was not kept.]"}
        if result.get("resultType", "complete") != "complete":
            return result
        body = Body(delivery_of(call).kind, result)
        return result if body.fits(limit) else await self._shortened(call, body, limit)

    async def _shortened(self, call: Call, body: Body, limit: int) -> Result:
        repeats = await asyncio.to_thread(body.repeats_itself)
        if repeats and body.fits(limit, with_structured=False):
            return body.without_structured()
        text = await asyncio.to_thread(body.text, with_structured=not repeats)
        try:
            kept = await self._keep(call, text, limit)
        except _NotKept as why:
            notice = f"[This is only the start of a long result. The rest was not kept, as {why}.]"
            return body.replaced_by(_first_part(text, limit), notice)
        return _with_meta(body.replaced_by(_first_part(text, limit), _notice(kept, 1)), kept)

    async def _keep(self, call: Call, text: str, limit: int) -> Kept:
        most = self._quota.each
        if len(text) > most or size_of(text) > most:
            raise _NotKept(f"it is over {most:,} bytes. The call has run: ask for less to see more")
        parts = await asyncio.to_thread(list, split(text, limit - NOTICE_ROOM))
        delivery = delivery_of(call)
        policy, grants = self._registry.policy(delivery.caller), delivery.caller.grants
        sources = [_source_terms(policy, grants, it) for it in (delivery.sources or {}).values()]
        kept = Kept(
            id=secrets.token_hex(_ID_BYTES),
            owner=delivery.caller.identity,
            kind=delivery.kind.name,
            mount=call.mount,
            name=call.name,
            redacted=" ".join(_redacted_kinds(delivery.caller.grants, delivery.matches[0].section)),
            rules=" ".join([*rule_digests(policy, delivery.matches[0]), *sources]),
            max_result=limit,
            parts=len(parts),
        )
        try:
            async with self._turns.of(kept.owner):
                await self._store.write(results.keep, kept, parts, self._quota)
        except NoRoom:
            raise _NotKept("the gateway has no room for it. The call has run") from None
        except CallFailed:
            raise _NotKept("the gateway's store cannot be used. The call has run") from None
        return kept


class _NotKept(Exception):
    """Its message says why."""


class _Turns:
    """A caller has one large job at a time before the store, so its flood delays no audit or revocation."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def of(self, owner: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_STORE_WAIT), self._locks.setdefault(owner, asyncio.Lock()):
                yield
        except (StoreError, TimeoutError) as error:
            # The cause names the database's host and user, so it is for the log.
            logger.error("Cannot keep or read a long result. %s", str(error) or "The store is too slow.")
            raise CallFailed("The gateway's store cannot be used. Try again later.") from error


class _Reader(Mount):
    """The mount of `regleta_read_result`. It is in no catalogue, and is never started."""

    def __init__(self, store: Store, registry: Registry, turns: _Turns) -> None:
        super().__init__(naming.RESERVED_MOUNT, MountConfig(plugin=naming.RESERVED_MOUNT), registry)
        self._store = store
        self._registry = registry
        self._turns = turns

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        result_id, part, search = _read_request(params.get("arguments") or {})
        caller = self._registry.agents.renewed(current_caller())
        owner = caller.identity
        async with self._turns.of(owner):
            kept = await self._store.read(results.find, owner, result_id)
            if kept is None:
                raise CallFailed(_UNKNOWN)
            _check_access(kept, self._registry.view(caller), self._registry.policy(caller), caller.grants)
            if part > kept.parts:
                raise CallFailed(f"`part` must be from 1 to {kept.parts} for this result.")
            if search:
                texts = await self._store.search(_search, kept, part, search)
            else:
                texts = await self._store.read(_read, kept, part)
        return _with_meta({"content": [{"type": "text", "text": text} for text in texts]}, kept)

    async def _serve(self) -> None:
        """It reads the store, and has no server."""

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        raise MCPError(types.METHOD_NOT_FOUND, "Its one tool never changes.")


def _read_request(given: Mapping[str, Any]) -> tuple[str, int, str]:
    """Nothing that was given is repeated in an error, which must stay within the limit too."""
    if given.keys() - {"id", "part", "search"}:
        raise CallFailed(f"{PUBLIC_READ} takes only `id`, `part` and `search`.")
    result_id, part, search = given.get("id"), given.get("part"), given.get("search")
    if not isinstance(result_id, str):
        raise CallFailed("`id` must be the text that the notice after the result's first part gives.")
    if not (len(result_id) == 2 * _ID_BYTES and result_id.isascii() and result_id.isalnum()):
        raise CallFailed(_UNKNOWN)
    if isinstance(part, float) and part.is_integer():
        part = int(part)
    if part is not None and (type(part) is not int or part < 1):
        raise CallFailed("`part` must be a whole number, from 1.")
    if search is not None and (not isinstance(search, str) or len(search) > LONGEST_SEARCH):
        raise CallFailed(f"`search` must be text of at most {LONGEST_SEARCH} characters.")
    return result_id, part or 1, search or ""


def _check_access(kept: Kept, view: View, policy: Policy, grants: Grants) -> None:
    found = view.find(Kind[kept.kind], kept.name)
    if [(entry.mount, entry.name) for entry in found] != [(kept.mount, kept.name)]:
        raise CallFailed("What gave this result is no longer available to you, so neither is the result.")
    section = found[0].section
    redacts_more = not _redacted_kinds(grants, section).issubset(kept.redacted.split())
    passed = kept.rules.split()
    admits_less = may_admit_less(policy, found[0], passed)
    for terms in (it for it in passed if "=" in it):
        source = view.find(Kind.TOOL, unquote(terms.partition("=")[0]))
        admits_less |= [_source_terms(policy, grants, it) for it in source] != [terms]
    if redacts_more or admits_less or (limit_for(grants, section) or kept.max_result) < kept.max_result:
        raise CallFailed("Stricter rules apply since this result was kept. Repeat the call that gave it.")


def _parts(connection: Connection, kept: Kept, first: int, last: int) -> list[str]:
    if parts := results.read_parts(connection, kept.id, first, last):
        return parts
    raise CallFailed(_UNKNOWN)  # It has been deleted a moment ago.


def _read(connection: Connection, kept: Kept, part: int) -> list[str]:
    return [*_parts(connection, kept, part, part), _notice(kept, part)]


def _search(connection: Connection, kept: Kept, start: int, wanted: str) -> list[str]:
    room = kept.max_result - NOTICE_ROOM
    found = passages(_parts(connection, kept, start, kept.parts), wanted, min(_CONTEXT, room // 16))
    shown: list[str] = []
    for passage in islice(found, MOST_PASSAGES + 1):
        first, last = start + passage.first, start + passage.last
        where = f"part {first}" if first == last else f"part {first}, running into part {last}"
        line = _first_part(f"[{where}] {passage.text}", kept.max_result)
        room -= size_of(line) + len("\n\n")
        if shown and (room < 0 or len(shown) == MOST_PASSAGES):
            more = f"[There are more matches, from part {first} on. Read it, or search from a later `part`.]"
            return ["\n\n".join(shown), more]
        shown.append(line)
    searched = f"parts {start} to {kept.parts}"
    if not shown:
        return [f"[Nothing matches in {searched}. The search is for plain text, not for a pattern.]"]
    return ["\n\n".join(shown), f"[These are all the matches in {searched}.]"]


def _first_part(text: str, limit: int) -> str:
    return next(split(text, limit - NOTICE_ROOM), "")


def _notice(kept: Kept, part: int) -> str:
    if part == kept.parts:
        return f"[Part {part} of {kept.parts}: the end of the result.]"
    return (
        f"[Part {part} of {kept.parts} of a long result. For more, call {PUBLIC_READ} with "
        f'id="{kept.id}" and either part={part + 1} or search="text to find".]'
    )


def _with_meta(result: Result, kept: Kept) -> Result:
    return result | {"_meta": (result.get("_meta") or {}) | {META_KEY: {"id": kept.id, "parts": kept.parts}}}
