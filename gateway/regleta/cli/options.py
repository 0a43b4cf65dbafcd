"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="The config file. Default: REGLETA_CONFIG, or regleta.toml here."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AsAgent = Annotated[str | None, typer.Option("--agent", help="Act as this agent. Default: admin.")]
Url = Annotated[str | None, typer.Option("--url", help="Use the running gateway at this URL.")]
Key = Annotated[
    str | None, typer.Option("--key", envvar="REGLETA_KEY", help="The key to send to the gateway at --url.")
]
