"""`regleta approvals`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from regleta.cli import options
from regleta.cli.local import EVERY_ROW, administer
from regleta.cli.output import print_json, print_table, when
from regleta.logs import visible

RequestId = Annotated[str, typer.Argument(metavar="ID", help="The request's id.")]


def approvals_commands() -> typer.Typer:
    return options.listing_group(
        "approvals", "Decide the calls that wait for an admin.", list_approvals, approve, deny
    )


def list_approvals(
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that are decided or expired.")
    ] = False,
    agent: options.AsAgent = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """List the calls that wait for approval, with their arguments."""
    from regleta.admin.queries import Paging
    from regleta.features.approvals import records

    found, _ = administer(
        config, agent, lambda admin: admin.store.read(records.page, Paging(EVERY_ROW), pending=not everything)
    )
    if as_json:
        print_json(found)
    elif found:
        rows = (
            [it.id, it.agent, visible(it.name), it.state, when(it.requested_at), _shown(it.arguments)]
            for it in found
        )
        print_table(["Id", "Agent", "Name", "State", "Requested", "Arguments"], rows)
    else:
        print("No call waits for approval.")


def approve(
    request_id: RequestId,
    agent: options.AsAgent = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Let a call run once."""
    _decide(request_id, agent, config, as_json, approved=True)


def deny(
    request_id: RequestId,
    agent: options.AsAgent = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Refuse a call."""
    _decide(request_id, agent, config, as_json, approved=False)


def _decide(
    request_id: str, agent: str | None, config: Path | None, as_json: bool, *, approved: bool
) -> None:
    from regleta.features.approvals import records

    request = administer(config, agent, lambda admin: records.decide_as(admin, request_id, approve=approved))
    if as_json:
        print_json(request)
    else:
        print(f"{request.state.capitalize()} {visible(request.name)} for {request.agent}.")


def _shown(arguments: object) -> str:
    return "" if arguments is None else visible(json.dumps(arguments, ensure_ascii=False))
