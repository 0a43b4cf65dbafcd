"""`regleta new-plugin`: a working plugin package to start from."""

from pathlib import Path
from typing import Annotated

import typer


def new_plugin(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The plugin's name, which starts its tools' names.")],
) -> None:
    """Write a plugin package, with tests, in the new folder regleta-NAME."""
    from regleta.features.scaffold.package import check_name, next_steps, write_package

    commands = getattr(context.find_root().command, "commands", {})
    check_name(name, commands)
    write_package(name, Path(f"regleta-{name}"))
    print(next_steps(name))
