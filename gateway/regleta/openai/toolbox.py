"""A set of tools under names that OpenAI takes, and the running of a model's calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from anyio import to_thread
from mcp import MCPError

from regleta.errors import RegletaError
from regleta.naming import safe_name
from regleta.openai.forms import WrongArguments, as_json
from regleta.openai.function import Api, Function
from regleta.openai.items import Request, summary, text_result

_RESOURCES_PER_PAGE = 100

# Function calling has no notion of resources, so two tools stand for them.
LIST_RESOURCES: Mapping[str, Any] = {
    "name": "regleta_list_resources",
    "description": "List the documents and data that can be read by URI, and the templates of further URIs.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "offset": {
                "type": "integer",
                "minimum": 0,
                "description": "The `next_offset` of the page before.",
            }
        },
    },
}
READ_RESOURCE: Mapping[str, Any] = {
    "name": "regleta_read_resource",
    "description": "Read a resource: one that is listed, one that a tool linked to, or a template filled in.",
    "inputSchema": {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
}

Json = Mapping[str, Any]

_LONGEST_NAME = 64
# No limit is known for the Responses API.
_MAX_CHAT_TOOLS = 128


class TooManyTools(RegletaError):
    """There are more tools than the API takes in one request."""


class Source(Protocol):
    """Where calls go. Everything is as on MCP's wire, and a failure is an `MCPError` or a `RegletaError`."""

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Json: ...

    async def call_unlisted(self, request: Request) -> Json: ...

    async def read_resource(self, uri: str) -> Json: ...

    async def list_resources(self) -> Sequence[Json]: ...


class Toolbox:
    def __init__(
        self,
        tools: Sequence[Json],
        *,
        has_resources: bool,
        function: Callable[[str, Json], Function] = Function,
    ) -> None:
        """Only names the tools. Each is converted when it is first needed."""
        tools = [*tools, LIST_RESOURCES, READ_RESOURCE] if has_resources else tools
        self.functions = {name: function(name, tool) for name, tool in zip(_names(tools), tools, strict=True)}

    def export(self, api: Api) -> tuple[list[dict[str, Any]], dict[str, str]]:
        """The definitions, and why some are not strict. It is for a worker thread."""
        if api == "chat" and len(self.functions) > _MAX_CHAT_TOOLS:
            raise TooManyTools(
                f"There are {len(self.functions):,} tools, and Chat Completions takes {_MAX_CHAT_TOOLS}. "
                'Set discovery = "search" for this agent, or allow it fewer tools.'
            )
        reasons = {name: function.conversion.why_not_strict for name, function in self.functions.items()}
        definitions = [function.definition(api) for function in self.functions.values()]
        return definitions, {name: why for name, why in reasons.items() if why}

    async def answer(self, request: Request, source: Source) -> dict[str, Any]:
        try:
            function = self.functions.get(request.name)
            result = await (run(function, request, source) if function else source.call_unlisted(request))
        except WrongArguments as error:
            result = text_result(f"Wrong arguments. {error}", failed=True)
        except (MCPError, RegletaError) as error:
            result = text_result(str(error), failed=True)
        return request.answer(result)


async def run(function: Function, request: Request, source: Source) -> Json:
    arguments = await to_thread.run_sync(function.arguments, request.arguments, abandon_on_cancel=True)
    if function.tool is LIST_RESOURCES:
        return _listing_result(await source.list_resources(), int(arguments.get("offset", 0)))
    if function.tool is READ_RESOURCE:
        return _reading_result(await source.read_resource(arguments["uri"]))
    return await source.call_tool(function.tool["name"], arguments)


def _names(tools: Sequence[Json]) -> list[str]:
    """A name that is valid stays with the first tool that has it. Any other gets a hash."""
    owners = {tool["name"]: index for index, tool in reversed(list(enumerate(tools)))}
    names = []
    for index, tool in enumerate(tools):
        seed = tool["name"]
        while not (name := safe_name(seed, _LONGEST_NAME)) or owners.setdefault(name, index) != index:
            seed += f" {index}"
        names.append(name)
    return names


def _listing_result(resources: Sequence[Mapping[str, Any]], offset: int) -> dict[str, Any]:
    end = offset + _RESOURCES_PER_PAGE
    page = {"resources": [summary(resource) for resource in resources[offset:end]]}
    return text_result(as_json(page | ({"next_offset": end} if end < len(resources) else {})))


def _reading_result(read: Mapping[str, Any]) -> dict[str, Any]:
    contents = read["contents"]
    if len(contents) == 1 and "text" in contents[0]:
        return text_result(contents[0]["text"])
    return {"content": [{"type": "resource", "resource": resource} for resource in contents]}
