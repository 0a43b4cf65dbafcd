"""`regleta audit`."""

import sys
from typing import Annotated

import typer

from regleta.calls import Outcome
from regleta.cli import options
from regleta.cli.administering import administer, when
from regleta.cli.output import print_json, print_table


def audit(
    agent: Annotated[str | None, typer.Option(help="Only this agent's rows.")] = None,
    name: Annotated[str | None, typer.Option(help="A public name or URI, in which * is any text.")] = None,
    mount: Annotated[str | None, typer.Option(help="Only this mount's rows.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only rows that ended so.")] = None,
    since: Annotated[str | None, typer.Option(help="A date or time, or a span such as 12h.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many of the newest rows.")] = 100,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", help="Export every row, oldest first, as JSON Lines.")
    ] = False,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Show who did what, newest first."""
    from regleta.admin.administration import Administration
    from regleta.admin.queries import Filter, Paging, parse_moment

    wanted = Filter(agent, name, mount, outcome, parse_moment(since, ahead=False) if since else None)
    output = sys.stdout.buffer

    async def export(admin: Administration) -> None:
        async for lines in admin.audit_lines(wanted):
            output.write(lines)

    if jsonl:
        administer(config, None, export)
        return
    found, more = administer(config, None, lambda admin: admin.audit(wanted, Paging(limit)))
    if as_json:
        print_json(found)
    elif found:
        rows = (
            [
                when(row.time),
                row.agent,
                row.method,
                row.name,
                row.outcome,
                f"{row.duration_ms:.0f}",
                row.detail,
            ]
            for row in found
        )
        print_table(["Time", "Agent", "Method", "Name", "Outcome", "ms", "Detail"], rows)
    else:
        print("The audit has no such rows.")
    if more:
        print("There are older rows. Raise --limit, or export them all with --jsonl.", file=sys.stderr)
