"""The mix of requests. Each carries a mark of its own, which its answer and its audit row must repeat."""

import json
import random
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from benchmarks.soak.config import AGENTS, MOUNTS, Agent
from benchmarks.tool_calls import Era, authorization, request_body, request_headers

# Not called a token, as the audit masks an argument of that name.
MARK = r"mark-\d+-\d+"


class Kind(StrEnum):
    CALL = "A call"
    SECRET = "A call that most are denied"
    PROGRESS = "A call with progress"
    HANG_UP = "A call that is hung up on"
    OPENAI = "A call to /openai"
    READ = "A read"
    LIST = "A list"


_WEIGHTS = dict(zip(Kind, (50, 8, 10, 2, 10, 12, 8), strict=True))
_TOOLS = {Kind.SECRET: "secret", Kind.PROGRESS: "count", Kind.HANG_UP: "count"}


@dataclass(frozen=True, slots=True)
class Request:
    kind: Kind
    agent: Agent
    mount: str
    era: Era
    mark: str

    @property
    def tool(self) -> str:
        return _TOOLS.get(self.kind, "echo")

    def on_the_wire(self, key: str) -> tuple[str, str, dict[str, str]]:
        """The path, the body and the headers."""
        name, arguments = f"{self.mount}_{self.tool}", {"mark": self.mark}
        if self.kind is Kind.OPENAI:
            item = {"type": "function_call", "call_id": self.mark, "name": name}
            body = json.dumps(item | {"arguments": json.dumps(arguments)})
            return "/openai/call", body, {"Content-Type": "application/json", **authorization(key)}
        params: dict[str, Any]
        if self.kind is Kind.LIST:
            method, params = "tools/list", {}
        elif self.kind is Kind.READ:
            method, params = "resources/read", {"uri": f"echo://{self.mount}/marks/{self.mark}"}
        else:
            method, params = "tools/call", {"name": name, "arguments": arguments}
        if self.tool == "count":
            params["_meta"] = {"progressToken": self.id}
        headers = request_headers(method, params.get("name") or params.get("uri"), self.era, key)
        return "/mcp", request_body(method, params, self.era, self.id), headers

    @property
    def id(self) -> int:
        """Every connection uses the same few, as real clients do, so that a mix-up by id would show."""
        return int(self.mark[-1]) + 1


def any_request(chance: random.Random, connection: int, number: int) -> Request:
    [kind] = chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    mark = f"mark-{connection}-{number}"
    return Request(kind, chance.choice(AGENTS), chance.choice(MOUNTS), chance.choice(list(Era)), mark)
