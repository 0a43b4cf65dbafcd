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

    @property
    def headers(self) -> dict[str, str]:
        routing = {"Mcp-Method": "tools/call", "Mcp-Name": self.tool} if self.era is Era.MODERN else {}
        return {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": self.era.value,
            **routing,
            **({"Authorization": f"Bearer {self.key}"} if self.key else {}),
        }

    @property
    def body(self) -> str:
        params: dict[str, Any] = {"name": self.tool, "arguments": self.arguments}
        if self.era is Era.MODERN:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self.era.value,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


def greet(era: Era = Era.MODERN) -> ToolCall:
    return ToolCall("template_greet", {"name": "Ada"}, "Hello, Ada! Welcome to the HRM MCP Server.", era)
