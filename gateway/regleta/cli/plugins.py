"""`regleta plugins`, and `regleta <plugin> ...` for the commands that a plugin adds."""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import asdict
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from regleta.app import gc_tuning
from regleta.app.process import run
from regleta.cli import options
from regleta.cli.local import local_gateway, say_which_data_folder
from regleta.cli.output import print_json, print_table
from regleta.errors import RegletaError
from regleta.hookspecs import MountContext, wrong_return

Schema = dict[str, Any]


def plugins(config: options.Config = None, as_json: options.AsJson = False) -> None:
    """List the installed plugins and their settings."""
    gateway = local_gateway(config)
    with redirect_stdout(sys.stderr):
        gateway.plugins.load_all()
    reports = run(gateway.plugin_reporter.reports(gateway.mounts))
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
    if settings := [[it.name, *row] for it in reports for row in _setting_rows(it.settings_schema or {})]:
        print()
        print_table(["Plugin", "Setting", "Type", "Default", "Description"], settings)


def _setting_rows(schema: Schema) -> Iterator[list[str]]:
    """Each setting's name, type, default and description."""
    definitions = schema.get("$defs", {})
    table = _resolved(schema, definitions)
    for name, field in table.get("properties", {}).items():
        if name in table.get("required", ()):
            default = "required"
        else:
            default = "" if field.get("default") is None else json.dumps(field["default"], ensure_ascii=False)
        yield [name, _type_of(field, definitions), default, field.get("description", "")]


def _resolved(field: Schema, definitions: Schema) -> Schema:
    found: Schema = definitions.get(field.get("$ref", "").rpartition("/")[2], field)
    return found


def _type_of(field: Schema, definitions: Schema) -> str:
    # Only one reference is followed, as a type may contain itself.
    if "$ref" in field:
        field, definitions = _resolved(field, definitions), {}
    if "enum" in field:
        return "|".join(map(str, field["enum"]))
    if choices := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(_type_of(each, definitions) for each in choices if each.get("type") != "null")
    if isinstance(items := field.get("items"), dict) and items:
        return f"array of {_type_of(items, definitions)}"
    if field.get("writeOnly"):
        return "secret"
    return str(field.get("format") or field.get("type", "any"))


class WithPluginCommands(TyperGroup):
    """Imports a plugin only when its name is typed as the command."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name = args[0]
        if name in self.commands or not entry_points(group="regleta.plugins", name=name):
            return super().resolve_command(ctx, args)
        config, rest = _take_config(args[1:])
        return name, _plugin_command(name, config), rest


def _take_config(arguments: list[str]) -> tuple[Path | None, list[str]]:
    """`--config` works on a plugin's commands as on ours, though the plugin never declares it."""
    for index, argument in enumerate(arguments):
        if argument.startswith("--config="):
            return Path(argument.partition("=")[2]), arguments[:index] + arguments[index + 1 :]
        if argument in ("--config", "-c") and index + 1 < len(arguments):
            return Path(arguments[index + 1]), arguments[:index] + arguments[index + 2 :]
    return None, arguments


def _plugin_command(name: str, config: Path | None) -> Any:
    from regleta.mounts.loading import Plugins

    gc_tuning.overlook_the_libraries()
    plugin = Plugins().load(name)

    def context_for(mount: str | None = None) -> MountContext[Any]:
        gateway = local_gateway(config)
        # With the samples that production leaves out, as a command may be what gives one its data.
        plan = gateway.plugins.plan(gateway.settings)
        own = {mount: table for mount, table in plan.items() if table.plugin == name}
        chosen = _choose_mount(name, mount, list(own))
        say_which_data_folder(gateway)
        return plugin.context(chosen, own[chosen].settings, gateway.surroundings)

    commands = plugin.hooks.regleta_commands(context_for=context_for)
    if commands is None:
        raise RegletaError(f"The plugin {name!r} adds no commands.")
    if not isinstance(commands, typer.Typer):
        raise wrong_return("regleta_commands", commands, "a typer app")
    commands.rich_markup_mode = None
    # A group, because typer would turn an app's only command into the app itself.
    return typer.main.get_group(commands)


def _choose_mount(plugin: str, wanted: str | None, mounts: list[str]) -> str:
    if not mounts:
        raise RegletaError(f"The plugin {plugin!r} is not mounted. Add it to `plugins` in regleta.toml.")
    if wanted in mounts:
        return wanted
    if wanted is None and len(mounts) == 1:
        return mounts[0]
    problem = (
        f"{plugin!r} has no mount named {wanted!r}" if wanted else f"{plugin!r} is mounted several times"
    )
    raise RegletaError(f"The plugin {problem}. Pass --mount with one of: {', '.join(mounts)}.")
