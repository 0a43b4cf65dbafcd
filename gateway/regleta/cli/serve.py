"""`regleta serve`, and the two commands that start a gateway to try it: `check` and `demo`."""

import logging
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TextIO

import typer

from regleta.app import gc_tuning
from regleta.app.launch import launch_bridge, launch_http, launch_stdio
from regleta.app.process import check_settings, run
from regleta.cli import options
from regleta.cli.client import describe_block
from regleta.cli.local import local_gateway
from regleta.cli.output import print_json, print_table
from regleta.errors import ConfigError, quoted, suggestion
from regleta.logs import printable


def serve(
    stdio: Annotated[bool, typer.Option("--stdio/--http", help="The transport.")] = False,
    agent: Annotated[str | None, typer.Option(help="Who calls on stdio. Default: anonymous.")] = None,
    mounts: Annotated[str | None, typer.Option(help="On stdio, offer only these, such as git,sql.")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 3001. 0 takes a free one.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes that share the port. Default: 1.")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where to store data.")] = None,
    log_level: Annotated[str | None, typer.Option(help="debug, info, warn or error.")] = None,
    reload: Annotated[bool, typer.Option("--reload", help="Reload the config when it is saved.")] = False,
    url: Annotated[str | None, typer.Option(help="With --stdio: relay to the gateway at this URL.")] = None,
    key: options.Key = None,
    config: options.Config = None,
) -> None:
    """Run the gateway."""
    if mounts is not None and (url is not None or not stdio):
        raise ConfigError(
            "--mounts goes with --stdio, and not with --url. End a URL in /mcp/git,sql instead."
        )
    if url is not None:
        if not stdio or host or port is not None or workers or data_dir or reload:
            raise ConfigError(
                "--url relays to a gateway that runs elsewhere. It goes with --stdio, "
                "and not with --host, --port, --workers, --data-dir or --reload."
            )
        return launch_bridge(options.checked_url(url), _key_of(agent, config) if agent else key)
    gc_tuning.pause_until_serving()
    from regleta.settings import load_settings

    if agent and not stdio:
        raise ConfigError("--agent goes with --stdio. Over HTTP, each caller's key says who it is.")
    # Stdio is one process with one client, whatever the config says about serving HTTP.
    flags = {"workers": 1, "legacy_sessions": False} if stdio else {"workers": workers}
    settings = load_settings(
        config, host=host, port=port, data_dir=data_dir and data_dir.absolute(), log_level=log_level, **flags
    )
    check_settings(settings)
    if stdio:
        return launch_stdio(settings, agent or "anonymous", mounts, reload=reload)
    return launch_http(settings, reload=reload)


def _key_of(agent: str, config: Path | None) -> str:
    from regleta.settings import load_settings

    settings = load_settings(config)
    if key := settings.keys().get(agent):
        return key
    raise ConfigError(
        f"The config has no key for the agent {agent!r}.{suggestion(agent, settings.keys().keys())} "
        "For a key that was issued, leave --agent out and set REGLETA_KEY."
    )


def check(config: options.Config = None, as_json: options.AsJson = False) -> None:
    """Validate the config and start every mount once. Exits with 1 if anything fails."""
    from regleta.app.process import check_settings

    gateway = local_gateway(config)
    # The reports below hold these two, so of the log only the other warnings add anything.
    reported = ("Mount %s failed", "Mount %s: the %s %s is left out")
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: not str(record.msg).startswith(reported))
    check_settings(gateway.settings)
    gateway.agents.check_usable()
    gateway.features.check_extras()

    async def start_and_stop() -> None:
        async with gateway:
            await gateway.probe()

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
        for warning in report.warnings:
            print(f"Warning: {printable(warning)}", file=sys.stderr)
    for name in (mount.name for mount in gateway.required.unready):
        print(f"Warning: The mount {name!r} is required, so every call would be refused.", file=sys.stderr)
    for warning in gateway.features.warnings():
        print(f"Warning: {warning}", file=sys.stderr)
    if any(report.state == "failed" for report in reports):
        raise typer.Exit(1)


def demo() -> None:
    """Start a gateway, and use a tool, a resource and a prompt."""
    with tempfile.TemporaryDirectory() as folder:
        # A config of its own, so that the user's mounts and keys play no part.
        config = Path(folder) / "regleta.toml"
        config.write_text('plugins = ["template"]\n')
        run(_tour(config, sys.stdout))


async def _tour(config: Path, out: TextIO) -> None:
    from mcp import Client, StdioServerParameters, stdio_client, types

    def show(step: str, *lines: str) -> None:
        print(step, *(f"   {line}" for line in lines), sep="\n", end="\n\n", file=out)

    arguments = ["-m", "regleta", "serve", "--stdio", "--config", str(config)]
    arguments += ["--data-dir", str(config.with_name("data"))]
    server = StdioServerParameters(command=sys.executable, args=arguments)
    print("Starting `regleta serve --stdio` with the template plugin.\n", file=out, flush=True)
    with config.with_name("stderr.log").open("w") as log:
        async with Client(stdio_client(server, errlog=log)) as client:
            tools = (await client.list_tools()).tools
            show("1. Discover the tools", *(f"{tool.name}: {tool.description}" for tool in tools))

            added = await client.call_tool("template_sumar", {"a": 5, "b": 3})
            show("2. Call sumar with a=5 and b=3", *(describe_block(b.model_dump()) for b in added.content))

            contents = (await client.read_resource("info://app")).contents
            show(
                "3. Read info://app", *(c.text for c in contents if isinstance(c, types.TextResourceContents))
            )

            messages = (await client.get_prompt("explicar-concepto", {"concepto": "MCP"})).messages
            rendered = (
                f"{message.role}: {describe_block(message.content.model_dump())}" for message in messages
            )
            show("4. Render the prompt explicar-concepto with concepto=MCP", *rendered)
