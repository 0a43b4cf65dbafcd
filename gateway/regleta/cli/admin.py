"""`regleta keys` and `regleta audit`."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from regleta.cli import options
from regleta.cli.local import EVERY_ROW, administer, as_admin
from regleta.cli.output import print_json, print_table, when


def keys_commands() -> typer.Typer:
    return options.listing_group("keys", "Issue, list and revoke keys.", list_keys, create, revoke)


def list_keys(
    agent: options.AsAgent = None, config: options.Config = None, as_json: options.AsJson = False
) -> None:
    """List the issued keys."""
    from regleta.admin.queries import Paging

    keys, _ = as_admin(config, agent, lambda gateway, admin: gateway.keys.page(admin, Paging(EVERY_ROW)))
    if as_json:
        print_json(keys)
    elif keys:
        rows = (
            [
                key.id,
                key.agent,
                key.state,
                *map(when, (key.created_at, key.expires_at, key.last_used_at)),
                key.name,
            ]
            for key in keys
        )
        print_table(["Id", "Agent", "State", "Created", "Expires", "Last used", "Name"], rows)
        if any(key.state == "suspended" for key in keys):
            print("A key is suspended while its agent is missing from the config.", file=sys.stderr)
    else:
        print("No key has been issued. To issue one: regleta keys create AGENT")


def create(
    holder: Annotated[str, typer.Argument(metavar="AGENT", help="An agent of the config, or admin.")],
    expires: Annotated[str | None, typer.Option(help="A date or time, or a span such as 30d.")] = None,
    label: Annotated[str | None, typer.Option(help="What the key is for.")] = None,
    agent: options.AsAgent = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Issue a key, and print it this once."""
    from regleta.admin.administration import Administration
    from regleta.app.gateway import Gateway
    from regleta.store.keys import Key

    async def issue(gateway: Gateway, admin: Administration) -> tuple[bool, Key, str]:
        return gateway.agents.is_open, *await gateway.keys.issue(admin, holder, expires, label)

    was_open, record, key = as_admin(config, agent, issue)
    if as_json:
        print_json(asdict(record) | {"key": key})
    else:
        print(key)
        print(f"That is the key {record.id}, for {holder}. It will not be shown again.", file=sys.stderr)
    if was_open:
        print("The gateway is no longer open: every caller now needs a key.", file=sys.stderr)


def revoke(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="The key's id, from `regleta keys`.")],
    agent: options.AsAgent = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Revoke a key. Running gateways turn it away within a second."""
    key = as_admin(config, agent, lambda gateway, admin: gateway.keys.revoke(admin, key_id))
    if as_json:
        print_json(key)
    else:
        print(f"Revoked the key {key.id}, of {key.agent}.")


def audit(
    agent: Annotated[str | None, typer.Option(help="Only this agent's rows.")] = None,
    name: Annotated[str | None, typer.Option(help="A public name or URI, in which * is any text.")] = None,
    mount: Annotated[str | None, typer.Option(help="Only this mount's rows.")] = None,
    outcome: Annotated[
        list[str] | None, typer.Option(help="Only rows that ended so, such as denied,limited.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="A date or time, or a span such as 12h.")] = None,
    credential: Annotated[str | None, typer.Option(help="Such as key:ID; * is any text.")] = None,
    address: Annotated[str | None, typer.Option(help="The caller's address; * is any text.")] = None,
    client: Annotated[str | None, typer.Option(help="The client's name; * is any text.")] = None,
    reason: Annotated[str | None, typer.Option(help="The rule or the error; * is any text.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many of the newest rows.")] = 100,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", help="Export every row, oldest first, as JSON Lines.")
    ] = False,
    after_id: Annotated[
        int | None, typer.Option(min=0, max=2**63 - 1, help="Export the rows after this id, in their order.")
    ] = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Show who did what, newest first."""
    from regleta.admin.administration import Administration
    from regleta.admin.queries import Filter, Paging, audit_export, parse_moment, parse_outcomes

    try:
        outcomes = parse_outcomes(outcome or ())
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--outcome") from None
    start = parse_moment(since, ahead=False) if since else None
    wanted = Filter(agent, name, mount, outcomes, start, credential, address, client, reason)
    output = sys.stdout.buffer

    async def export(admin: Administration) -> None:
        await admin.saved()
        async for lines in audit_export(admin.store, wanted, after_id):
            output.write(lines)

    if jsonl or after_id is not None:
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
                row.address or row.credential,
                " ".join(dict.fromkeys(filter(None, (row.reason, row.detail)))),
            ]
            for row in found
        )
        print_table(["Time", "Agent", "Method", "Name", "Outcome", "ms", "From", "Detail"], rows)
    else:
        print("The audit has no such rows.")
    if more:
        print("There are older rows. Raise --limit, or export them all with --jsonl.", file=sys.stderr)
