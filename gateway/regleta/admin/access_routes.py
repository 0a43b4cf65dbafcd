"""The admin API on access: agents, their keys, and the audit of what they did."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from regleta import __version__
from regleta.admin.api import FOR_APPROVERS, Admin, Asked, Page, change_errors, page
from regleta.admin.keys import IssuedKeys
from regleta.admin.queries import (
    OUTCOMES,
    Activity,
    AuditRow,
    By,
    Filter,
    Span,
    audit_agents,
    audit_export,
    parse_moment,
    parse_outcomes,
)
from regleta.auth.groups import combined
from regleta.calls import Grants, request_origin
from regleta.catalogue import page_of
from regleta.settings.tables import GrantConfig
from regleta.store.keys import Key

JSON_LINES = "application/x-ndjson"
_Text = Annotated[str | None, Query(max_length=1000, pattern=r"^[^\x00]*$")]
_Pattern = Annotated[_Text, Query(description="A `*` is any text")]
_AfterId = Annotated[
    int | None, Query(ge=0, lt=2**63, description="Only rows with higher ids, in their order. Start with 0")
]

RuleWarnings = Callable[[], Awaitable[Mapping[str, list[str]]]]
"""Gives the warnings on each table's rules, by its heading."""


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: str
    expires: str | None = Field(None, description="An ISO date or time, or a span such as `30d`")
    label: str | None = Field(None, max_length=200)


@dataclass(frozen=True)
class IssuedKey(Key):
    """The only answer that ever holds the key."""

    key: str


@dataclass(frozen=True)
class Session:
    agent: str
    admin: bool
    open: bool
    version: str
    approves: list[str]
    credential: str | None
    audit: bool
    """Whether calls leave rows, and so are counted."""


@dataclass(frozen=True)
class _TableReport:
    name: str
    admin: bool
    allow: list[str]
    deny: list[str]
    approve: list[str]
    approves: list[str]
    approval_wait: float | None
    scopes: list[str]
    rate: str | None
    discovery: Literal["list", "search", "code"]
    arguments: dict[str, dict[str, list[str]]]
    read_only: bool
    redact: list[str]
    max_result: int | None
    warnings: list[str]


@dataclass(frozen=True)
class AgentReport(_TableReport):
    """The lists, `arguments` and `read_only` are its own table's. The rest may come from a group."""

    key_in_config: bool
    groups: list[str]


@dataclass(frozen=True)
class GroupReport(_TableReport):
    members: list[str]


def access_router(keys: IssuedKeys, rule_warnings: RuleWarnings) -> APIRouter:
    router = APIRouter(tags=["access"])

    @router.get("/session", openapi_extra=FOR_APPROVERS)
    async def get_session(admin: Admin) -> Session:
        """Who is asking, what they may change or decide, and whether the gateway is open."""
        grants, is_open = admin.grants, admin.registry.agents.is_open
        credential = request_origin.get().credential
        approves, audit = sorted(grants.approves), admin.registry.settings.audit
        return Session(admin.name, grants.admin, is_open, __version__, approves, credential, audit)

    @router.get("/agents", response_model=Page[AgentReport])
    async def list_agents(admin: Admin, asked: Asked) -> Any:
        """Each agent, with its table's settings and the warnings on its `deny` and `approve`."""
        agents, with_keys = admin.registry.agents, admin.registry.settings.keys()
        warnings = await rule_warnings()

        def report(name: str) -> AgentReport:
            table = agents.tables[name]
            groups = agents.groups.of(name, table)
            grants = combined([table, *(agents.groups.tables[group] for group in groups)])
            shared = _shared(name, table, grants, warnings.get(f"agents.{name}", []))
            return AgentReport(**shared, key_in_config=name in with_keys, groups=list(groups))

        return asked.of(list(map(report, agents.tables)))

    @router.get("/groups", response_model=Page[GroupReport])
    async def list_groups(admin: Admin, asked: Asked) -> Any:
        """Each group, in the order of the file, with its table's settings and the warnings on its rules."""
        tables, warnings = admin.registry.settings.groups, await rule_warnings()

        def report(name: str) -> GroupReport:
            table = tables[name]
            shared = _shared(name, table, combined([table]), warnings.get(f"groups.{name}", []))
            return GroupReport(**shared, members=table.members)

        return asked.of(list(map(report, tables)))

    @router.get("/keys", response_model=Page[Key])
    async def list_keys(admin: Admin, asked: Asked) -> Any:
        """The issued keys, newest first. Those in the config are not here."""
        return page(*await keys.page(admin, asked.rows))

    @router.post("/keys", status_code=201, responses=change_errors())
    async def issue_key(admin: Admin, wanted: KeyRequest) -> IssuedKey:
        """Issue a key for an agent that has a table, or for `admin`."""
        record, key = await keys.issue(admin, wanted.agent, wanted.expires, wanted.label)
        return IssuedKey(**asdict(record), key=key)

    @router.delete("/keys/{id}", responses=change_errors(404))
    async def revoke_key(admin: Admin, id: str) -> Key:
        """Turn the key away from now on, and end its open requests."""
        return await keys.revoke(admin, id)

    return router


def _shared(name: str, table: GrantConfig, grants: Grants, warnings: list[str]) -> dict[str, Any]:
    own = {"allow", "deny", "approve", "approves", "scopes", "arguments", "read_only", "redact"}
    return table.model_dump(include=own) | {
        "name": name,
        "admin": grants.admin,
        "approval_wait": grants.approval_wait,
        "rate": str(grants.rate) if grants.rate else None,
        "discovery": "code" if grants.scripts else "search" if grants.searches else "list",
        "max_result": grants.max_result,
        "warnings": warnings,
    }


async def _filter(
    agent: _Text = None,
    name: Annotated[_Text, Query(description="A public name or URI, in which `*` is any text")] = None,
    mount: _Text = None,
    outcome: Annotated[
        list[str] | None,
        Query(description=f"Any of {', '.join(OUTCOMES)}, with commas between them"),
        AfterValidator(parse_outcomes),
    ] = None,
    since: Annotated[str | None, Query(description="An ISO date or time, or a span such as `12h`")] = None,
    credential: _Pattern = None,
    address: _Pattern = None,
    client: _Pattern = None,
    reason: _Pattern = None,
) -> Filter:
    start = parse_moment(since, ahead=False) if since else None
    return Filter(
        agent, name, mount, parse_outcomes(outcome or ()), start, credential, address, client, reason
    )


Wanted = Annotated[Filter, Depends(_filter)]


def audit_router() -> APIRouter:
    router = APIRouter(tags=["audit"])

    @router.get("/audit", response_model=Page[AuditRow])
    async def list_audit(admin: Admin, asked: Asked, wanted: Wanted) -> Any:
        """Calls and admin changes, newest first."""
        return page(*await admin.audit(wanted, asked.rows))

    @router.get("/audit/agents", response_model=Page[str])
    async def list_callers(admin: Admin, asked: Asked) -> Any:
        """The name of each agent that has rows, whether or not it has a table."""
        await admin.saved()
        return page(*page_of(await admin.store.search(audit_agents), str, asked.cursor, asked.limit))

    @router.get("/activity")
    async def get_activity(admin: Admin, span: Span = "1h", by: By = "mount") -> Activity:
        """Calls, errors and latency over time: in all, for the eight busiest, and the rest as `(other)`."""
        return await admin.activity(span, by)

    @router.get(
        "/audit/export", response_class=StreamingResponse, responses={200: {"content": {JSON_LINES: {}}}}
    )
    async def export_audit(admin: Admin, wanted: Wanted, after_id: _AfterId = None) -> StreamingResponse:
        """Every matching row, oldest first, as JSON Lines."""
        await admin.saved()
        pieces = audit_export(admin.store, wanted, after_id)
        # Read before the status is sent, so that a store that is down is an error and not an empty file.
        first = await anext(pieces)

        async def whole() -> AsyncIterator[bytes]:
            yield first
            async for piece in pieces:
                yield piece

        headers = {"Content-Disposition": 'attachment; filename="audit.jsonl"'}
        return StreamingResponse(whole(), media_type=JSON_LINES, headers=headers)

    return router
