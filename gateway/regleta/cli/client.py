"""`regleta list`, `call` and `read`: the gateway as an agent meets it."""

import base64
import json
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from regleta.app.process import run
from regleta.calls import Caller, Result
from regleta.cli import options
from regleta.cli.local import run_call
from regleta.cli.output import print_json, print_table
from regleta.errors import RegletaError, quoted, suggestion
from regleta.logs import printable

if TYPE_CHECKING:
    from regleta.app.gateway import Gateway


def parse_arguments(words: Sequence[str], schema: Mapping[str, Any]) -> dict[str, Any]:
    from regleta.transports.messages import MAX_DEPTH, nests_too_deep

    properties = schema.get("properties", {})
    arguments = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise RegletaError(f"The argument {quoted(word)} is not of the form KEY=VALUE.")
        # Most servers would ignore a misspelt optional argument.
        if properties and key not in properties and not schema.get("additionalProperties"):
            hint = suggestion(key, properties) or f" It takes: {', '.join(properties)}."
            raise RegletaError(f"The tool has no argument {quoted(key)}.{hint}")
        arguments[key] = _value(text, _types(properties.get(key), schema.get("$defs", {})))
    if nests_too_deep({"params": {"arguments": arguments}}):
        raise RegletaError(f"The call nests deeper than {MAX_DEPTH} levels.")
    return arguments


def _value(text: str, types: set[str]) -> Any:
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    structured = (isinstance(value, dict) and "object" in types) or (
        isinstance(value, list) and "array" in types
    )
    return text if "string" in types and not structured else value


def _types(schema: Any, definitions: Mapping[str, Any]) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return _types(
            definitions.get(name), {key: value for key, value in definitions.items() if key != name}
        )
    declared = schema.get("type", [])
    types = {declared} if isinstance(declared, str) else set(declared)
    if any(isinstance(choice, str) for choice in schema.get("enum", ())):
        types.add("string")
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return types.union(*(_types(branch, definitions) for branch in branches))


class Listing(StrEnum):
    TOOLS = "tools"
    RESOURCES = "resources"
    PROMPTS = "prompts"


def list_definitions(
    only: Annotated[Listing | None, typer.Argument(help="Just one kind.")] = None,
    agent: options.AsAgent = None,
    token_groups: Annotated[
        list[str] | None, typer.Option("--group", help="As if a token named this group. May be repeated.")
    ] = None,
    url: options.Url = None,
    key: options.Key = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """List the tools, resources and prompts."""
    from regleta.admin.guard_notes import SOMEONE, Origins, guard_notes
    from regleta.cli.connection import Target, connect, list_all
    from regleta.mounts.listing import Kind

    groups = {
        Listing.TOOLS: [Kind.TOOL],
        Listing.RESOURCES: [Kind.RESOURCE, Kind.TEMPLATE],
        Listing.PROMPTS: [Kind.PROMPT],
    }
    kinds = [kind for listing, group in groups.items() if only in (None, listing) for kind in group]

    notes: dict[tuple[Kind, str], list[str]] = {}
    remarks: list[str] = []
    if token_groups and url:
        raise RegletaError("--group does not go with --url: there, --key says who you are.")
    agent = agent or (SOMEONE if token_groups else None)

    def note_guards(gateway: "Gateway", caller: Caller) -> None:
        """Only the config can tell these, so there are none with --url."""
        origins = Origins(gateway.registry, caller)
        remarks.extend(origins.summary())
        view, policy = gateway.registry.view(caller), gateway.registry.policy(caller)
        for entry in (entry for kind in kinds for entry in view.listed(kind)):
            if found := [*origins.notes(entry), *guard_notes(entry, caller.grants, policy)]:
                notes[entry.kind, entry.name] = found
        for section in view.sections() if Kind.TOOL in kinds else ():
            if section.hidden:
                remarks.append(f"Hidden in {section.mount.name}: {', '.join(section.hidden)}")

    async def fetch() -> list[tuple[Kind, dict[str, Any]]]:
        async with connect(Target(config, agent, url, key, note_guards, token_groups or ())) as client:
            return [(kind, item) for kind in kinds for item in await list_all(client, kind)]

    items, rows = [], []
    for kind, item in run(fetch()):
        guard = notes.get((kind, name := item[kind.id_field]), [])
        items.append({"kind": kind.name.lower(), **item} | ({"guard": guard} if guard else {}))
        text = f"[{'; '.join(guard)}] {_first_line(item)}" if guard else _first_line(item)
        rows.append([kind.name.lower(), name, text])
    if as_json:
        print_json(items)
    else:
        print_table(["Kind", "Name", "Description"], rows)
        for line in remarks:
            print(printable(line), file=sys.stderr)


def call(
    tool: Annotated[str, typer.Argument(help="The tool's name, with its mount's or bare.")],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="A value is JSON, unless it is text.")
    ] = None,
    agent: options.AsAgent = None,
    url: options.Url = None,
    key: options.Key = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Call a tool. Exits with 1 if the tool reports an error."""
    from regleta.cli.connection import Target, as_on_the_wire, connect, find_tool
    from regleta.mounts.listing import Kind

    async def fetch() -> Result:
        async with connect(Target(config, agent, url, key), (Kind.TOOL, tool)) as client:
            found = await find_tool(client, tool, may_search=bool(words))
            name, schema = (found["name"], found["inputSchema"]) if found else (tool, {})
            return as_on_the_wire(await client.call_tool(name, parse_arguments(words or [], schema)))

    result = run_call(fetch())
    if as_json:
        print_json(result)
    elif result["content"] or "structuredContent" not in result:
        for block in result["content"]:
            print(describe_block(block), file=sys.stderr if result.get("isError") else sys.stdout)
    else:
        print_json(result["structuredContent"])
    if result.get("isError"):
        raise typer.Exit(1)


def read(
    uri: Annotated[str, typer.Argument(help="The resource's URI, with its mount's name or bare.")],
    agent: options.AsAgent = None,
    url: options.Url = None,
    key: options.Key = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Read a resource."""
    from regleta.cli.connection import Target, as_on_the_wire, connect
    from regleta.mounts.listing import Kind

    async def fetch() -> Result:
        async with connect(Target(config, agent, url, key), (Kind.RESOURCE, uri)) as client:
            return as_on_the_wire(await client.read_resource(uri))

    result = run_call(fetch())
    if as_json:
        print_json(result)
        return
    for contents in result["contents"]:
        if "text" in contents:
            print(contents["text"].removesuffix("\n"))
        elif sys.stdout.isatty():
            print(f"[{contents.get('mimeType', 'binary data')}; redirect the output to a file to save it]")
        else:
            sys.stdout.buffer.write(base64.b64decode(contents["blob"]))


def describe_block(block: Mapping[str, Any]) -> str:
    match block:
        case {"type": "text", "text": text} | {"type": "resource", "resource": {"text": text}}:
            return str(text)
        case {"type": "resource_link", "uri": uri} | {"type": "resource", "resource": {"uri": uri}}:
            return f"[link] {uri}"
    return f"[{block.get('mimeType', block['type'])}; --json prints it]"


def _first_line(item: Mapping[str, Any]) -> str:
    return str(item.get("description") or item.get("title") or "").strip().partition("\n")[0]
