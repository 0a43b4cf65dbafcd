"""`{caller}` in a fixed argument."""

import json

import pytest

from tests.support.clients import text_of

pytestmark = pytest.mark.anyio


async def echoed(connect, probe, name, fixed, rules=""):
    agent = f'[agents.{json.dumps(name)}]\nallow = ["*"]\n{rules}'
    config = f'{probe}[mounts.probe]\nplugin = "probe"\ntools.echo.fixed.value = {fixed}\n{agent}'
    async with connect(config, agent=name) as client:
        return await client.call_tool("probe_echo")


@pytest.mark.parametrize("name", ["ana@example.com", 'o"neil \\1 {caller}', "CORP\\ana", "team/ana", "007"])
async def test_the_name_is_filled_in_as_text_at_any_depth(connect, probe, name):
    result = await echoed(connect, probe, name, '{ by = ["{caller}", 1], note = "{x} for {caller}" }')
    assert result.structured_content == {"value": {"by": [name, 1], "note": f"{{x}} for {name}"}}


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        *((name, '"/home/{caller}/notes"') for name in ("..", ".", "bo/private", "..\\bo", "%2e%2e", "*")),
        ("bo/private", '{ folder = "{caller}" }'),
        ("../bo", '"{caller}.md"'),
        ("bo#x", '"https://files.test/{caller}/notes"'),
    ],
)
async def test_a_name_cannot_lead_a_path_elsewhere(connect, probe, name, fixed):
    result = await echoed(connect, probe, name, fixed)
    assert result.is_error
    assert "cannot be a part of the path" in text_of(result)


@pytest.mark.parametrize(("name", "allowed"), [("ana", True), ("bo", False)])
async def test_argument_rules_see_the_name(connect, probe, name, allowed):
    rule = 'arguments.probe_echo.value = ["/home/ana"]'
    assert (await echoed(connect, probe, name, '"/home/{caller}"', rule)).is_error is not allowed


def test_an_approval_shows_the_name(serve, probe):
    served = serve(f"""{probe}
        admin_key = "an-admin-key"
        approval_wait = 0
        mounts.probe = {{ plugin = "probe", tools.echo.fixed.value = "/home/{{caller}}" }}
        agents.ana = {{ key = "the-key-of-ana", allow = ["*"], approve = ["*"] }}
    """)
    served.call("probe_echo", key="the-key-of-ana")
    [request] = served.items("approvals", "an-admin-key")
    assert request["arguments"] == {"value": "/home/ana"}
