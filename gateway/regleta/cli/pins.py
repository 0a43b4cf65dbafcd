"""`regleta pins`."""

import shlex
from typing import Annotated

import typer

from regleta.cli import options
from regleta.cli.administering import administer
from regleta.cli.output import print_json
from regleta.logs import visible

_START_WAIT = 10


def list_pins(
    agent: options.AsAgent = None, config: options.Config = None, as_json: options.AsJson = False
) -> None:
    """Show how each withheld tool differs from what was accepted."""
    from regleta.admin.administration import Administration
    from regleta.features.pins.records import Pin

    async def look(admin: Administration) -> list[Pin]:
        # No gateway may have run since a server changed.
        await admin.gateway.start(only=admin.pinned_mounts(), wait=_START_WAIT)
        return await admin.pins()

    pins = administer(config, agent, look)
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
    pin = administer(config, agent, lambda admin: admin.accept_pin(tool, digest))
    if as_json:
        print_json(pin)
    else:
        print(pin.diff, f"Accepted {visible(pin.name)}.", sep="\n")
