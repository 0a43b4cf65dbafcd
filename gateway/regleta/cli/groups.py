"""A command with subcommands, which lists when it is given none."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup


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
