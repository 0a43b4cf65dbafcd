"""What every tool's result has in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.values import as_json

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)

_SAMPLE = "This is a sample: a fictional shop."
_REAL_DATA = 'For real data, give the mount settings = { url = "your.db" } in regleta.toml.'


@dataclass(frozen=True)
class Answers:
    """The sample says what it is in each answer, as a model may never have read a description."""

    sample: bool

    @property
    def notice(self) -> str:
        """To end a description with."""
        return f" {_SAMPLE} {_REAL_DATA}" if self.sample else ""

    def of(self, content: dict[str, Any]) -> CallToolResult:
        if self.sample:
            content = {**content, "note": _SAMPLE}
        # The SDK's own text would put every value on an indented line.
        return CallToolResult(content=[TextContent(text=as_json(content))], structured_content=content)

    @contextmanager
    def as_tool_error(self) -> Iterator[None]:
        try:
            yield
        except SqlError as error:
            raise ToolError(f"{error}{self.notice}") from error
