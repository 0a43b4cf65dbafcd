import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from mcp import Client

from regleta import __version__
from regleta_template.application import CheckHealth
from regleta_template.server import build_server
from tests.support.clients import text_of


@pytest.mark.parametrize(
    ("tool", "arguments", "answer"),
    [
        ("greet", {"name": "Ana"}, "Hello, Ana! Welcome to the HRM MCP Server."),
        ("calculate", {"operation": "add", "a": 5, "b": 3}, "5 add 3 = 8"),
        ("calculate", {"operation": "add", "a": 5.0, "b": 3.0}, "5 add 3 = 8"),
        ("calculate", {"operation": "add", "a": 0.1, "b": 0.2}, "0.1 add 0.2 = 0.3"),
        ("calculate", {"operation": "subtract", "a": 2**63, "b": 1}, f"{2**63} subtract 1 = {2**63 - 1}"),
        ("calculate", {"operation": "multiply", "a": -2.5, "b": 4}, "-2.5 multiply 4 = -10"),
        ("calculate", {"operation": "divide", "a": 7, "b": 2}, "7 divide 2 = 3.5"),
        ("sumar", {"a": 2, "b": 3}, 5),
    ],
)
async def test_answers_come_as_text_and_as_structured_content(serve_plugin, tool, arguments, answer):
    async with serve_plugin("template") as client:
        result = await client.call_tool(tool, arguments)
    assert (text_of(result), result.structured_content) == (str(answer), {"result": answer})


@pytest.mark.parametrize(
    ("operation", "a", "b", "cause"),
    [
        ("divide", 1, 0, "Division by zero"),
        ("multiply", 1e300, 1e300, "too large"),
        ("add", 10**400, 1, "must be finite"),
        ("add", True, 1, "a: Input should be a valid number"),
        ("power", 1, 1, "'add', 'subtract', 'multiply' or 'divide'"),
    ],
)
async def test_a_calculation_with_no_answer_is_a_tool_error(serve_plugin, operation, a, b, cause):
    async with serve_plugin("template") as client:
        result = await client.call_tool("calculate", {"operation": operation, "a": a, "b": b})
    assert result.is_error
    assert cause in text_of(result)


@pytest.mark.parametrize(
    ("seconds", "uptime"), [(5, "0m 5s"), (240, "4m 0s"), (3661, "1h 1m 1s"), (86400, "1d 0h 0m 0s")]
)
async def test_the_health_line(seconds, uptime):
    clock = SimpleNamespace(
        now=lambda: datetime(2026, 1, 2, tzinfo=UTC), uptime=lambda: timedelta(seconds=seconds)
    )
    gateway = SimpleNamespace(version="9.9", failed_mounts=lambda: 0)
    async with Client(build_server(CheckHealth(clock, gateway))) as client:
        line = text_of(await client.call_tool("health_check"))
    assert line == f"Status: healthy | Uptime: {uptime} | Version: 9.9 | Timestamp: 2026-01-02T00:00:00+00:00"


async def test_health_is_degraded_when_a_mount_has_failed(connect):
    async with connect('plugins = ["template", "absent"]') as client:
        line = text_of(await client.call_tool("health_check"))
    assert re.match(rf"Status: degraded \| Uptime: 0m \d+s \| Version: {__version__} \|", line)


async def test_the_resource_the_template_and_the_prompt(serve_plugin):
    async with serve_plugin("template") as client:
        assert __version__ in (await client.read_resource("info://template/app")).contents[0].text
        assert (
            (await client.read_resource("greeting://Jos%C3%A9")).contents[0].text.startswith("Hello, José!")
        )
        prompt = await client.get_prompt("template_explicar-concepto", {"concepto": "recursión"})
    assert "«recursión»" in prompt.messages[0].content.text
