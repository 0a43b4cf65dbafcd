"""Bundled plugins show values away from their rows, as samples and excerpts. The data is fictional."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.clients import over_http

PHONE, SSN = "4155550132", "536228145"
CONFIG = """
plugins = []
mounts.db = { plugin = "sql", settings = { url = "staff.db" } }
mounts.wiki = { plugin = "docs", settings = { path = "wiki" } }
agents.bot = { key = "bot", allow = ["*"], redact = ["phones", "ssns"] }
"""


@pytest.mark.anyio
async def test_samples_and_excerpts_are_redacted(serve, tmp_path):
    with closing(sqlite3.connect(tmp_path / "staff.db")) as database:
        database.executescript(
            f"CREATE TABLE staff (phone TEXT, ssn INT); INSERT INTO staff VALUES ({PHONE}, {SSN})"
        )
    (tmp_path / "wiki").mkdir()
    (tmp_path / "wiki/staff.md").write_text(
        f"| Name | Phone | SSN |\n|---|---|---|\n| Ana | {PHONE} | {SSN} |\n"
    )
    async with over_http(serve(CONFIG), "bot") as client:
        answers = [
            await client.call_tool("db_query", {"sql": "SELECT * FROM staff"}),
            await client.call_tool("db_describe_table", {"table": "staff"}),
            await client.read_resource("schema://db/main"),
            await client.call_tool("wiki_search-wiki", {"query": "Ana"}),
        ]
    for answer in map(repr, answers):
        assert [it in answer for it in (PHONE, SSN, "[redacted: phones]")] == [False, False, True], answer
