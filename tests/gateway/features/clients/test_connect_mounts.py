"""`regleta connect --mounts`."""

import pytest
from mcp import Client, StdioServerParameters

from regleta.errors import RegletaError
from tests.gateway.features.clients.test_connect_entries import SHARED, URL, entry_in
from tests.support.clients import tool_names

CONFIG = 'plugins = []\nmounts = { git.plugin = "template", sql.plugin = "template" }\n'


def test_the_mounts_go_at_the_end_of_every_url(cli, configure):
    def entry(*flags):
        return entry_in(cli("connect", "cursor", "--mounts", "sql, git", *flags))

    configure(CONFIG)
    assert entry() == {"url": f"{URL}/git,sql"}
    for url in (SHARED, f"{SHARED}/", SHARED.removesuffix("/mcp")):
        assert entry("--url", url)["url"] == f"{SHARED}/git,sql"
    assert entry("--stdio", "--url", SHARED)["args"][-2:] == ["--url", f"{SHARED}/git,sql"]
    configure(f'public_url = "{SHARED}"\n{CONFIG}')
    signs_in = {"url": f"{SHARED}/git,sql"}
    assert entry() == signs_in == entry_in(cli("connect", "cursor", "--url", signs_in["url"]))


def test_a_mistake_is_named(cli, configure):
    configure(CONFIG)
    assert "no mount 'gti', so it adds nothing" in cli("connect", "cursor", "--mounts", "gti").err
    for flags in (["git/sql"], [""], ["Git"], ["git", "--url", f"{SHARED}/sql"]):
        with pytest.raises(RegletaError, match="--mounts"):
            cli("connect", "cursor", "--mounts", *flags)
    with pytest.raises(RegletaError, match="--mounts goes with --stdio"):
        cli("serve", "--mounts", "git")


async def test_a_gateway_that_the_client_starts_is_narrowed(cli, configure, tmp_path):
    configure(f'data_dir = "data"\n{CONFIG}')
    entry = entry_in(cli("connect", "claude-desktop", "--mounts", "git"))
    async with Client(StdioServerParameters(**entry, cwd=tmp_path)) as client:
        assert {name.partition("_")[0] for name in await tool_names(client)} == {"git"}
