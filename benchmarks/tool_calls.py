"""One `tools/call` as it goes over HTTP, and how to know that its answer is right."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Era(StrEnum):
    MODERN = "2026-07-28"
    LEGACY = "2025-11-25"


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: dict[str, Any]
    # Text that a right answer's body holds, as it is on the wire.
    expected: str
    era: Era = Era.MODERN
    key: str | None = None
    id: int = 1

    @property
    def headers(self) -> dict[str, str]:
        return request_headers("tools/call", self.tool, self.era, self.key)

    @property
    def body(self) -> str:
        return request_body("tools/call", {"name": self.tool, "arguments": self.arguments}, self.era, self.id)


def request_headers(method: str, name: str | None, era: Era, key: str | None) -> dict[str, str]:
    routing = {"Mcp-Method": method, **({"Mcp-Name": name} if name else {})}
    return {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": era.value,
        **(routing if era is Era.MODERN else {}),
        **authorization(key),
    }


def authorization(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def request_body(method: str, params: dict[str, Any], era: Era, id: int | str = 1) -> str:
    if era is Era.MODERN:
        envelope = {
            "io.modelcontextprotocol/protocolVersion": era.value,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = params | {"_meta": params.get("_meta", {}) | envelope}
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def greet(era: Era = Era.MODERN, key: str | None = None) -> ToolCall:
    return ToolCall("template_greet", {"name": "Ada"}, "Hello, Ada! Welcome to the HRM MCP Server.", era, key)
