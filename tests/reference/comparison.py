"""Puts one request to a server, directly and through the gateway, and holds the answers to be the same.

The public names and URIs are worked out here afresh, so that a mistake in the gateway's own is seen.
"""

from dataclasses import dataclass

from mcp import Client, MCPError

LISTS = {
    "tools": Client.list_tools,
    "prompts": Client.list_prompts,
    "resources": Client.list_resources,
    "resourceTemplates": Client.list_resource_templates,
}
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_NEVER_REWRITTEN = ("structuredContent", "inputSchema", "outputSchema", "error")


@dataclass
class Comparison:
    mount: str
    direct: Client
    gateway: Client

    def name(self, own):
        return f"{self.mount}_{own}"

    def uri(self, own):
        return own.replace("://", f"://{self.mount}/", 1)

    async def listed(self, kind):
        """The server's own definitions, once they are known to match the gateway's."""
        own = await _every_page(self.direct, kind)
        callable_ones = [it for it in own if it.get("execution", {}).get("taskSupport") != "required"]
        expected = self._with_public_uris(callable_ones)
        if kind in ("tools", "prompts"):
            expected = [item | {"name": self.name(item["name"])} for item in expected]
        if self.gateway.protocol_version >= "2026-07-28":
            # That revision's tools have no such field.
            expected = [{key: item[key] for key in item if key != "execution"} for item in expected]
        assert await _every_page(self.gateway, kind) == expected
        return own

    async def call(self, tool, **arguments):
        return await self.same(
            self.direct.call_tool(tool, arguments), self.gateway.call_tool(self.name(tool), arguments)
        )

    async def prompt(self, prompt, **arguments):
        return await self.same(
            self.direct.get_prompt(prompt, arguments), self.gateway.get_prompt(self.name(prompt), arguments)
        )

    async def read(self, uri):
        return await self.same(self.direct.read_resource(uri), self.gateway.read_resource(self.uri(uri)))

    async def same(self, directly, through_gateway):
        """The gateway's answer, a result or `{"error": ...}`, once it is known to match the server's."""
        expected, found = await answer_to(directly), await answer_to(through_gateway)
        assert found == self._with_public_uris(expected)
        return found

    def _with_public_uris(self, value, key=None):
        if key in ("uri", "uriTemplate"):
            return self.uri(value)
        if isinstance(value, list):
            return [self._with_public_uris(item) for item in value]
        if isinstance(value, dict) and key not in _NEVER_REWRITTEN:
            return {key: self._with_public_uris(item, key) for key, item in value.items()}
        return value


async def answer_to(request):
    try:
        result = fields_of(await request)
    except MCPError as error:
        return {"error": fields_of(error.error)}
    # In 2026-07-28 a result is signed by whoever the client is connected to.
    meta = {key: value for key, value in result.get("_meta", {}).items() if key != _SERVER_INFO}
    return result | {"_meta": meta}


def fields_of(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def _every_page(client, kind):
    page = fields_of(await LISTS[kind](client))
    items = page[kind]
    while "nextCursor" in page:
        page = fields_of(await LISTS[kind](client, cursor=page["nextCursor"]))
        items += page[kind]
    return items
