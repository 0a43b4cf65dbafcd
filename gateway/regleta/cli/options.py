"""The options and the kind of group that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer
from typer.core import TyperGroup

from regleta.errors import RegletaError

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


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise RegletaError("--url must start with http:// or https://.")
        if parts.hostname and parts.port != 0 and url.isprintable() and " " not in url:
            return url
    except ValueError:
        pass
    raise RegletaError("--url is not a valid URL, such as http://127.0.0.1:3001/mcp.")


class _ListsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if named := next((word for word in args if word in self.commands), None):
            # Options are the subcommand's, on either side of its name.
            args.remove(named)
            return super().parse_args(ctx, [named, *args])
        lists = not args or (args[0].startswith("-") and "--help" not in args)
        return super().parse_args(ctx, ["list", *args] if lists else args)


def listing_group(
    name: str, help: str, listing: Callable[..., None], *others: Callable[..., None]
) -> typer.Typer:
    group = typer.Typer(name=name, help=help, cls=_ListsByDefault)
    group.command("list")(listing)
    for command in others:
        group.command()(command)
    return group
