"""The tools behind an MCP client, for a program that talks to OpenAI itself."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, get_args

from anyio import to_thread
from mcp import Client, ClientSession, MCPError, types
from pydantic import BaseModel

from regleta.errors import RegletaError, quoted, reason, suggestion
from regleta.naming import is_app_only
from regleta.openai.function import Api
from regleta.openai.items import Request
from regleta.openai.toolbox import Json, Source, Toolbox

_MAX_PAGES = 10_000

BeforeCall = Callable[[Json, dict[str, Any]], Awaitable[None]]
"""Is given a tool's MCP definition and its arguments. A `RegletaError` refuses the call."""


class FunctionTools:
    """Make one with `from_client`. It holds the tools as they were then."""

    definitions: list[dict[str, Any]]
    """What to pass as `tools=`."""
    not_strict: Mapping[str, str]
    """The functions that are exported with `strict: false`, each with the reason."""

    def __init__(self, toolbox: Toolbox, source: Source, api: Api) -> None:
        self._toolbox = toolbox
        self._source = source
        self.definitions, self.not_strict = toolbox.export(api)

    @classmethod
    async def from_client(
        cls, client: Client | ClientSession, api: Api = "responses", *, before_call: BeforeCall | None = None
    ) -> Self:
        """Raises `TooManyTools` if the API would refuse so many."""
        if api not in get_args(Api):
            raise ValueError(f"api is 'responses' or 'chat', not {api!r}.")
        session = client.session if isinstance(client, Client) else client
        tools = [tool for tool in await _every_page(session.list_tools, "tools") if not is_app_only(tool)]
        toolbox = Toolbox(tools, has_resources=await _has_resources(session))
        by_name = {tool["name"]: tool for tool in tools}
        source = _ClientSource(client, session, toolbox.functions.keys(), by_name, before_call)
        return await to_thread.run_sync(cls, toolbox, source, api)

    async def call(self, item: Mapping[str, Any] | BaseModel) -> dict[str, Any]:
        """Run a `function_call` item or a chat tool call, and give the item or message to send back.

        A call that fails is answered too, so that the model can correct itself.
        """
        return await self._toolbox.answer(Request.of(item), self._source)


@dataclass
class _ClientSource:
    client: Client | ClientSession
    session: ClientSession
    names: Collection[str]
    tools: Mapping[str, Json]
    before_call: BeforeCall | None

    async def list_resources(self) -> Sequence[Json]:
        templates = await _every_page(self.session.list_resource_templates, "resourceTemplates")
        return templates + await _every_page(self.session.list_resources, "resources")

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Json:
        if self.before_call:
            await self.before_call(self.tools[name], arguments)
        return await _result(self.client.call_tool(name, arguments))

    async def call_unlisted(self, request: Request) -> Json:
        raise RegletaError(f"Unknown tool {quoted(request.name)}.{suggestion(request.name, self.names)}")

    async def read_resource(self, uri: str) -> Json:
        return await _result(self.client.read_resource(uri))


async def _has_resources(session: ClientSession) -> bool:
    if (offered := session.server_capabilities) and offered.resources is None:
        return False
    # Many servers declare resources and then refuse to list them, which is no reason to lose their tools.
    with suppress(MCPError):
        if (page := await session.list_resources()).resources or page.next_cursor:
            return True
        if page.next_cursor == "" and await _every_page(session.list_resources, "resources"):
            return True
    with suppress(MCPError):
        return bool((await session.list_resource_templates()).resource_templates)
    return False


async def _result(answer: Awaitable[BaseModel]) -> Json:
    try:
        return (await answer).model_dump(mode="json", by_alias=True, exclude_none=True)
    except (RuntimeError, ValueError) as error:
        # That is how the SDK refuses a result that breaks the protocol or the tool's output schema.
        raise RegletaError(reason(error)) from error


async def _every_page(fetch: Callable[..., Awaitable[BaseModel]], field: str) -> list[Json]:
    """Unlike a mount's listing, it fails on a cursor that repeats: a program has no log to be warned in."""
    found: list[Json] = []
    cursors: set[str] = set()
    params = cursor = None
    while len(cursors) < _MAX_PAGES:
        try:
            page = (await fetch(params=params)).model_dump(by_alias=True, exclude_none=True)
        except MCPError as error:
            # Some servers end a list with an empty cursor, then refuse it or start again.
            if error.code == types.METHOD_NOT_FOUND or cursor == "":
                return found
            raise
        if cursor == "" and page[field] and page[field][0] in found:
            return found
        found += page[field]
        if (cursor := page.get("nextCursor")) is None or (cursor == "" and cursor in cursors):
            return found
        if cursor in cursors:
            break
        cursors.add(cursor)
        params = types.PaginatedRequestParams(cursor=cursor)
    raise RegletaError(f"The server's list of {field} does not end.")
