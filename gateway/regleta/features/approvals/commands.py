"""`regleta approvals`: on the local store, or through the admin API of the gateway at `--url`."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote, urlsplit

import typer

from regleta.cli import options
from regleta.cli.local import EVERY_ROW, as_admin
from regleta.cli.output import print_json, print_table, when
from regleta.errors import RegletaError, reason
from regleta.logs import visible

if TYPE_CHECKING:
    from regleta.admin.administration import Administration

RequestId = Annotated[str, typer.Argument(metavar="ID", help="The request's id.")]
Request = dict[str, Any]
"""As the admin API gives it."""

_TIMEOUT = 30


def approvals_commands() -> typer.Typer:
    return options.listing_group(
        "approvals", "Decide the calls that wait for approval.", list_approvals, approve, deny
    )


def list_approvals(
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that are decided or expired.")
    ] = False,
    agent: options.AsAgent = None,
    config: options.Config = None,
    url: options.Url = None,
    key: options.Key = None,
    as_json: options.AsJson = False,
) -> None:
    """List the calls that wait for approval, with their arguments."""
    found = _source(config, agent, url, key).requests(everything)
    if as_json:
        print_json(found)
    elif found:
        print_table(["Id", "Agent", "Name", "State", "Requested", "Arguments"], map(_cells, found))
    else:
        print("No call waits for approval.")


def approve(
    request_id: RequestId,
    agent: options.AsAgent = None,
    config: options.Config = None,
    url: options.Url = None,
    key: options.Key = None,
    as_json: options.AsJson = False,
) -> None:
    """Let a call run once."""
    _report(_source(config, agent, url, key).decide(request_id, approve=True), as_json)


def deny(
    request_id: RequestId,
    why: Annotated[str | None, typer.Option("--reason", help="What the agent is told.")] = None,
    agent: options.AsAgent = None,
    config: options.Config = None,
    url: options.Url = None,
    key: options.Key = None,
    as_json: options.AsJson = False,
) -> None:
    """Refuse a call."""
    _report(_source(config, agent, url, key).decide(request_id, approve=False, why=why), as_json)


@dataclass(frozen=True)
class _Local:
    config: Path | None
    agent: str | None

    def requests(self, everything: bool) -> list[Request]:
        from regleta.admin.queries import Paging
        from regleta.features.approvals.approvers import list_as

        found, _ = self._run(lambda it: list_as(it, Paging(EVERY_ROW), "all" if everything else "pending"))
        return list(found)

    def decide(self, request_id: str, *, approve: bool, why: str | None = None) -> Request:
        from regleta.features.approvals.approvers import decide_as

        decided: Request = self._run(lambda it: decide_as(it, request_id, approve=approve, reason=why))
        return decided

    def _run(self, work: Callable[["Administration"], Awaitable[object]]) -> Any:
        from pydantic_core import to_jsonable_python

        done = as_admin(self.config, self.agent, lambda _, admin: work(admin), or_approver=True)
        return to_jsonable_python(done)


@dataclass(frozen=True)
class _Remote:
    base: str
    key: str | None

    def requests(self, everything: bool) -> list[Request]:
        query = {"state": "all" if everything else "pending"}
        page = self._send("GET", "", params=query)
        found: list[Request] = page["items"]
        while page["next"]:
            page = self._send("GET", "", params=query | {"cursor": page["next"]})
            found += page["items"]
        return found

    def decide(self, request_id: str, *, approve: bool, why: str | None = None) -> Request:
        path = f"/{quote(request_id, safe='', errors='replace')}/{'approve' if approve else 'deny'}"
        return self._send("POST", path, json={"reason": why} if why else None)

    def _send(self, method: str, path: str, **parts: Any) -> dict[str, Any]:
        import httpx2

        url = f"{self.base}/admin/api/approvals{path}"
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            response = httpx2.request(method, url, headers=headers, timeout=_TIMEOUT, **parts)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise RegletaError(f"Cannot reach {self.base}: {reason(error)}") from None
        try:
            answer = response.json()
        except ValueError:
            answer = None
        match answer:
            case {"items": _} | {"state": _} if response.is_success:
                return dict(answer)
            case {"error": {"message": str(message)}}:
                hint = " Pass --key, or set REGLETA_KEY." if response.status_code == 401 else ""
                raise RegletaError(visible(message) + hint)
        raise RegletaError(f"{self.base} answered {response.status_code}, but not as a gateway. Check --url.")


def _source(config: Path | None, agent: str | None, url: str | None, key: str | None) -> _Local | _Remote:
    if url is None:
        return _Local(config, agent)
    if agent:
        raise RegletaError("--agent does not go with --url: there, --key says who you are.")
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RegletaError("--key has a character that no key or token has. Copy it again.")
    # People know the gateway by its MCP endpoint or by its console.
    parts = urlsplit(options.checked_url(url))
    path = re.sub(r"/(admin|mcp(/(?!mcp$|admin$)[^/]*)?)$", "", parts.path.rstrip("/"))
    return _Remote(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}", key)


def _report(request: Request, as_json: bool) -> None:
    if as_json:
        print_json(request)
    else:
        print(visible(f"{request['state'].capitalize()} {request['name']} for {request['agent']}."))


def _cells(request: Request) -> list[str]:
    arguments = request["arguments"]
    return [
        request["id"],
        request["agent"],
        visible(request["name"]),
        ", ".join(_states(request)),
        when(datetime.fromisoformat(request["requested_at"])),
        "" if arguments is None else visible(json.dumps(arguments, ensure_ascii=False)),
    ]


def _states(request: Request) -> Iterator[str]:
    yield request["state"]
    if request["key_revoked"]:
        yield "key revoked"
    if request["denied_before"]:
        yield "denied before"
    if request["tested_by"]:
        yield f"test by {request['tested_by']}"
