"""The `regleta` command. Commands import the gateway when they run, so that `--help` stays quick."""

import io
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from regleta import __version__
from regleta.app import gc_tuning
from regleta.app.commands import add_feature_commands
from regleta.cli import admin, client, plugins, serve
from regleta.cli.plugins import WithPluginCommands
from regleta.errors import RegletaError, sole


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"regleta {__version__}")
        raise typer.Exit


def _regleta(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """One MCP endpoint for all of a team's agents."""


def build_cli(typed: str | None = None) -> typer.Typer:
    """If the command that was `typed` is no feature's, no feature is imported."""
    cli = typer.Typer(
        cls=WithPluginCommands,
        callback=_regleta,
        no_args_is_help=True,
        context_settings={"max_content_width": 110},
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Typer's boxed help shows a flag as if it took a <bool>.
        epilog="Plugins add commands, such as `regleta personnel import`; `regleta plugins` names them.",
    )
    commands: dict[str, Callable[..., None]] = {
        "serve": serve.serve,
        "demo": serve.demo,
        "list": client.list_definitions,
        "call": client.call,
        "read": client.read,
        "check": serve.check,
        "plugins": plugins.plugins,
        "audit": admin.audit,
    }
    for name, command in commands.items():
        cli.command(name)(command)
    cli.add_typer(admin.keys_commands())
    if typed not in (*commands, "keys"):
        add_feature_commands(cli)
    return cli


def main() -> None:
    gc_tuning.collect_rarely()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            build_cli(*sys.argv[1:2])(prog_name="regleta")
        except* RegletaError as errors:
            print(f"Error: {sole(errors)}", file=sys.stderr)
            raise SystemExit(1) from None
    except SystemExit as exiting:
        _leave_threads_behind(exiting.code if isinstance(exiting.code, int) else int(bool(exiting.code)))
        raise


def _leave_threads_behind(code: int) -> None:
    """Python waits for every thread before it exits, even one in a tool that timed out long ago."""
    with suppress(OSError):
        sys.stdout.flush()
    timer = threading.Timer(2, os._exit, [code])
    timer.daemon = True
    timer.start()
