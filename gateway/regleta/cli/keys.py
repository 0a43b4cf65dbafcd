"""`regleta keys`."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from regleta.cli import options
from regleta.cli.administering import EVERY_ROW, administer, when
from regleta.cli.output import print_json, print_table


def list_keys(
    agent: options.AsAgent = None, config: options.Config = None, as_json: options.AsJson = False
) -> None:
    """List the issued keys."""
    from regleta.admin.queries import Paging

    keys, _ = administer(config, agent, lambda admin: admin.keys(Paging(EVERY_ROW)))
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
    from regleta.store.keys import Key

    async def issue(admin: Administration) -> tuple[bool, Key, str]:
        return admin.gateway.directory.is_open, *await admin.issue_key(holder, expires, label)

    was_open, record, key = administer(config, agent, issue)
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
    key = administer(config, agent, lambda admin: admin.revoke_key(key_id))
    if as_json:
        print_json(key)
    else:
        print(f"Revoked the key {key.id}, of {key.agent}.")
