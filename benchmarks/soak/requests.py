"""The mix of requests. Each carries a mark of its own, which its answer and its audit row must repeat."""

import json
import random
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from benchmarks.soak.config import AGENTS, CODERS, MOUNTS, PEOPLE, Agent
from benchmarks.tool_calls import Era, authorization, request_body, request_headers

# Not called a token, as the audit masks an argument of that name. A kept result's id serves as one.
MARK = r"mark-\d+-\d+(/\w+)?|\b[0-9a-f]{32}\b"


class Kind(StrEnum):
    CALL = "A call"
    SECRET = "A call that most are denied"
    PROGRESS = "A call with progress"
    HANG_UP = "A call that is hung up on"
    OPENAI = "A call to /openai"
    READ = "A read"
    LIST = "A list"
    RULE = "A call that breaks an argument rule"
    FIXED = "A call with a fixed argument"
    CARD = "A call that is redacted for people"
    SCRIPT = "A script"
    LONG = "A long result"
    REST = "Its rest, on the other replica"


_WEIGHTS = dict(zip(Kind, (40, 8, 10, 2, 10, 12, 8, 3, 4, 4, 3, 2, 0), strict=True))
_TOOLS = {
    Kind.SECRET: "secret",
    Kind.PROGRESS: "count",
    Kind.HANG_UP: "count",
    Kind.FIXED: "sign",
    Kind.CARD: "card",
    Kind.LONG: "long",
}
_SENDERS = {Kind.RULE: PEOPLE, Kind.LONG: PEOPLE, Kind.SCRIPT: CODERS}
_SHARE_NARROWED = 0.15

_SCRIPT = """mark = "{mark}"
try:
    answer = await call("{mount}_secret", {{"mark": mark + "/secret"}})
except RuntimeError:
    answer = await call("{mount}_echo", {{"mark": mark + "/echo"}})
answer["result"]"""


@dataclass(frozen=True, slots=True)
class Request:
    kind: Kind
    agent: Agent
    mount: str
    era: Era
    mark: str
    # The mounts that its endpoint is narrowed to, if it is.
    narrowed: tuple[str, ...] = ()
    # What has been read of the long result whose rest it asks for.
    first_part: str = ""

    def may_use(self, mount: str, tool: str, edition: int) -> bool:
        return mount in (self.narrowed or MOUNTS) and self.agent.may_use(mount, tool, edition)

    @property
    def tool(self) -> str:
        return _TOOLS.get(self.kind, "echo")

    def on_the_wire(self, key: str) -> tuple[str, str, dict[str, str]]:
        """The path, the body and the headers."""
        name, arguments = self._call()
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
        path = f"/mcp/{','.join(self.narrowed)}" if self.narrowed else "/mcp"
        return path, request_body(method, params, self.era, self.id), headers

    def _call(self) -> tuple[str, dict[str, Any]]:
        if self.kind is Kind.SCRIPT:
            return "regleta_run_code", {"code": _SCRIPT.format(mark=self.mark, mount=self.mount)}
        if self.kind is Kind.REST:
            return "regleta_read_result", {"id": self.mark, "part": 2}
        return f"{self.mount}_{self.tool}", {
            "mark": f"no-{self.mark}" if self.kind is Kind.RULE else self.mark
        }

    @property
    def id(self) -> int:
        """Every connection uses the same few, as real clients do, so that a mix-up by id would show."""
        return int(self.mark[-1], 16) + 1


def any_request(chance: random.Random, connection: int, number: int, resting: str | None) -> Request:
    [kind] = chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    agent = chance.choice(_SENDERS.get(kind, AGENTS))
    mount = chance.choice([each for each in MOUNTS if each != resting])
    is_narrowed = kind is not Kind.OPENAI and chance.random() < _SHARE_NARROWED
    narrowed = tuple(chance.sample(MOUNTS, 3)) if is_narrowed else ()
    return Request(kind, agent, mount, chance.choice(list(Era)), f"mark-{connection}-{number}", narrowed)
