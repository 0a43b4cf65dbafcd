"""`regleta check` and `regleta plugins`."""

import logging
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

import typer

from regleta.cli import options
from regleta.cli.local import local_gateway, run
from regleta.cli.output import print_json, print_table, setting_rows
from regleta.errors import quoted
from regleta.logs import printable


def check(config: options.Config = None, as_json: options.AsJson = False) -> None:
    """Validate the config and start every mount once. Exits with 1 if anything fails."""
    from regleta.features.cluster.scaling import check_scaling, scaling_warnings

    gateway = local_gateway(config)
    # The reports below hold these two, so of the log only the other warnings add anything.
    reported = ("Mount %s failed", "Mount %s: the %s %s is left out")
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: not str(record.msg).startswith(reported))
    check_scaling(gateway.settings)
    gateway.directory.check_usable()

    async def start_and_stop() -> None:
        async with gateway:
            await gateway.start()

    run(start_and_stop())
    reports = gateway.reports()
    if as_json:
        print_json([asdict(report) for report in reports])
    else:
        print(f"Config: {gateway.settings.file or 'none, so the defaults'}")
        print_table(["Mount", "State", "Detail"], ([r.name, r.state, r.summary] for r in reports))
    for report in reports:
        for it in report.left_out:
            warning = f"Mount {report.name}: the {it.kind} {quoted(it.name)} is left out. {it.reason}"
            print(f"Warning: {printable(warning)}", file=sys.stderr)
    for name in (mount.name for mount in gateway.required.unready):
        print(f"Warning: The mount {name!r} is required, so every call would be refused.", file=sys.stderr)
    for warning in (
        *gateway.settings.warnings,
        *scaling_warnings(gateway.settings),
        *gateway.review.warnings(gateway.settings),
    ):
        print(f"Warning: {warning}", file=sys.stderr)
    if any(report.state == "failed" for report in reports):
        raise typer.Exit(1)


def plugins(config: options.Config = None, as_json: options.AsJson = False) -> None:
    """List the installed plugins and their settings."""
    gateway = local_gateway(config)
    with redirect_stdout(sys.stderr):
        gateway.plugins.load_all()
    reports = run(gateway.plugin_reports())
    if as_json:
        print_json([asdict(report) for report in reports])
        return
    rows = []
    for report in reports:
        plugin = gateway.plugins.load(report.name)
        notes = {
            f"failed: {report.error}": bool(report.error),
            "needs settings": not report.mounts and plugin.needs_settings,
            f"adds `regleta {report.name}`": plugin.implements("regleta_commands"),
        }
        note = "; ".join(text for text, holds in notes.items() if holds)
        rows.append([report.name, report.version, report.distribution, ", ".join(report.mounts), note])
    print_table(["Plugin", "Version", "Distribution", "Mounts", "Notes"], rows)
    if settings := [[it.name, *row] for it in reports for row in setting_rows(it.settings_schema or {})]:
        print()
        print_table(["Plugin", "Setting", "Type", "Default", "Description"], settings)
