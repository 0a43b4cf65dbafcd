"""`regleta pins`."""

import shlex
from typing import Annotated

import typer

from regleta.cli import options
from regleta.cli.local import administer
from regleta.cli.output import print_json
from regleta.logs import visible


def pins_commands() -> typer.Typer:
    return options.listing_group("pins", "Review the tools that have changed.", list_pins, accept)


def list_pins(
    agent: options.AsAgent = None, config: options.Config = None, as_json: options.AsJson = False
) -> None:
    """Show how each withheld tool differs from what was accepted."""
    from regleta.features.pins import records

    # No gateway may have run since a server changed.
    pins = administer(config, agent, records.withheld_for, start=lambda mount: mount.pin)
    if as_json:
        print_json(pins)
        return
    for pin in pins:
        name = visible(pin.name)
        print(f"{name} is {pin.change}:", pin.diff, sep="\n")
        print(f"To serve it: regleta pins accept {shlex.quote(name)} --digest {pin.digest}\n")
    if not pins:
        print("No tool is withheld.")


def accept(
    tool: Annotated[str, typer.Argument(help="The tool's public name.")],
    digest: Annotated[
        str | None, typer.Option(help="Only if it is still as `regleta pins` showed it.")
    ] = None,
    agent: options.AsAgent = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Serve a withheld tool as it is now."""
    from regleta.features.pins import records

    pin = administer(config, agent, lambda admin: records.accept_as(admin, tool, digest))
    if as_json:
        print_json(pin)
    else:
        print(pin.diff, f"Accepted {visible(pin.name)}.", sep="\n")
