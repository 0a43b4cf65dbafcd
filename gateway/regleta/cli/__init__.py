"""The `regleta` command. Commands import the gateway when they run, so that `--help` stays quick."""

import io
import os
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from regleta import __version__
from regleta.app import gc_tuning
from regleta.cli import approvals, audit, client, demo, inspect, keys, pins, serve
from regleta.cli.options import listing_group
from regleta.cli.plugin_commands import WithPluginCommands
from regleta.errors import RegletaError, sole
from regleta.features import chat, scaffold
from regleta.features.clients import connecting, importing
from regleta.features.relocation import commands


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


def build_cli() -> typer.Typer:
    cli = typer.Typer(
        cls=WithPluginCommands,
        callback=_regleta,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        epilog="Plugins add commands, such as `regleta personnel import`; `regleta plugins` names them.",
    )
    cli.command()(serve.serve)
    cli.command()(demo.demo)
    cli.command("list")(client.list_offered)
    cli.command()(client.call)
    cli.command()(client.read)
    cli.command()(chat.chat)
    cli.command()(inspect.check)
    cli.command()(inspect.plugins)
    cli.command()(scaffold.new_plugin)
    cli.add_typer(
        listing_group("keys", "Issue, list and revoke keys.", keys.list_keys, keys.create, keys.revoke)
    )
    cli.add_typer(
        listing_group(
            "approvals",
            "Decide the calls that wait for an admin.",
            approvals.list_approvals,
            approvals.approve,
            approvals.deny,
        )
    )
    cli.add_typer(listing_group("pins", "Review the tools that have changed.", pins.list_pins, pins.accept))
    cli.command()(audit.audit)
    cli.add_typer(commands.data_commands())
    cli.command("import")(importing.import_servers)
    cli.command()(connecting.connect)
    return cli


def main() -> None:
    gc_tuning.collect_rarely()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            build_cli()(prog_name="regleta")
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
