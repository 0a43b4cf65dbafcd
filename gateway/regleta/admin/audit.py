"""The audit: a page at a time, whole, or added up."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse

from regleta.admin.dependencies import Admin, Asked, Page, page
from regleta.admin.queries import Activity, AuditRow, By, Filter, Span, parse_moment
from regleta.calls import Outcome

JSON_LINES = "application/x-ndjson"

router = APIRouter(tags=["audit"])

_Text = Annotated[str | None, Query(max_length=1000, pattern=r"^[^\x00]*$")]


async def _filter(
    agent: _Text = None,
    name: Annotated[_Text, Query(description="A public name or URI, in which `*` is any text")] = None,
    mount: _Text = None,
    outcome: Outcome | None = None,
    since: Annotated[str | None, Query(description="An ISO date or time, or a span such as `12h`")] = None,
) -> Filter:
    return Filter(agent, name, mount, outcome, parse_moment(since, ahead=False) if since else None)


Wanted = Annotated[Filter, Depends(_filter)]


@router.get("/audit", response_model=Page[AuditRow])
async def list_audit(admin: Admin, asked: Asked, wanted: Wanted) -> Any:
    """Calls and admin changes, newest first."""
    return page(*await admin.audit(wanted, asked.rows))


@router.get("/activity")
async def get_activity(admin: Admin, span: Span = "1h", by: By = "mount") -> Activity:
    """Calls, errors and latency over time: in all, for the eight busiest, and for the rest as `(other)`."""
    return await admin.activity(span, by)


@router.get("/audit/export", response_class=StreamingResponse, responses={200: {"content": {JSON_LINES: {}}}})
async def export_audit(admin: Admin, wanted: Wanted) -> StreamingResponse:
    """Every matching row, oldest first, as JSON Lines."""
    pieces = admin.audit_lines(wanted)
    # Read before the status is sent, so that a store that is down is an error and not an empty file.
    first = await anext(pieces)

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    headers = {"Content-Disposition": 'attachment; filename="audit.jsonl"'}
    return StreamingResponse(whole(), media_type=JSON_LINES, headers=headers)
