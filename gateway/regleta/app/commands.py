"""The commands that features add."""

import typer


def add_feature_commands(cli: typer.Typer) -> None:
    from regleta.features.approvals.commands import approvals_commands
    from regleta.features.backup.commands import backup, restore_command
    from regleta.features.chat import chat
    from regleta.features.clients.commands import add, connect, import_servers
    from regleta.features.pins.commands import pins_commands
    from regleta.features.relocation.commands import adopt_folder, data_commands
    from regleta.features.scaffold import new_plugin

    cli.command()(chat)
    cli.command()(new_plugin)
    cli.command()(add)
    cli.command("import")(import_servers)
    cli.command()(connect)
    cli.command()(backup)
    cli.command()(restore_command(adopt_folder))
    for group in (approvals_commands(), pins_commands(), data_commands()):
        cli.add_typer(group)
