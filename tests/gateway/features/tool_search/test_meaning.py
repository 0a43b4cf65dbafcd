from contextlib import closing
from types import SimpleNamespace

import anyio
import pytest

from regleta.auth.policy import Policy
from regleta.catalogue import Catalogue, View
from regleta.features.tool_search.searcher import Searcher
from regleta.ranking import Ranking
from tests.gateway.features.tool_search.test_ranking import section

pytestmark = pytest.mark.anyio

CONFIG = """
plugins = ["sql", "personnel", "template"]
[embeddings]
[agents.anonymous]
allow = ["*"]
deny = ["personnel_deactivate_employee"]
discovery = "search"
"""


async def test_the_model_finds_tools_that_share_no_word_with_a_request(connect):
    async with connect(CONFIG) as client:

        async def search(query, limit=5):
            result = await client.call_tool("regleta_search_tools", {"query": query, "limit": limit})
            return result.structured_content

        async def names(query, limit=5):
            return [tool["name"] for tool in (await search(query, limit))["tools"]]

        with anyio.fail_after(120):
            while "note" in await search("anything"):
                await anyio.sleep(0.1)
        assert "sql_query" in await names("What was our revenue")
        assert "sql_query" in await names("how much money did we make over xmas?")
        assert await names("flurble wibble snork") == []
        assert (await names("explain"))[0] == "sql_explain"
        allowed = await names("deactivate an employee who was fired", 50)
        assert allowed
        assert "personnel_deactivate_employee" not in allowed


class Scripted:
    """Finds the texts that have `near` in them, whatever is asked."""

    def __init__(self, near, notice=None):
        self.near, self.notice = near, notice

    def update(self, texts):
        self.texts = texts

    def wait(self, seconds):
        return not self.notice

    async def arank(self, query, limit, among):
        self.query = query
        if self.notice:
            return Ranking(notice=self.notice)
        keys = [key for key, text in self.texts.items() if self.near in text and key in among]
        return Ranking(keys, [0.9] * len(keys), 1)


def searcher_with(index):
    return closing(Searcher(lambda: SimpleNamespace(index=lambda: index)))


async def found(searcher, query, catalogue):
    entries, note = await searcher.search(View(catalogue, Policy(["*"], ())), query, 5)
    return [entry.own_name for entry in entries], note


KIT = Catalogue([section("kit", {"post code": "Look up a postalCode.", "forecast": "Tell the weather."})])


async def test_words_serve_until_the_vectors_are_ready():
    with searcher_with(Scripted("", notice="Not yet.")) as searcher:
        assert await found(searcher, "the weather today", KIT) == (["forecast"], "Not yet.")


@pytest.mark.parametrize(
    ("query", "best"), [("postalCode", "post code"), ("post code", "post code"), ("look outside", "forecast")]
)
async def test_meaning_outweighs_words_but_not_a_name_or_an_identifier(query, best):
    with searcher_with(Scripted("weather")) as searcher:
        names, _ = await found(searcher, query, KIT)
    assert (names[0], len(names)) == (best, 2)


async def test_a_tool_of_ones_own_account_is_found_by_ones_own_description_alone():
    ana, ben = (Catalogue([section("crm", {"find": text})], KIT) for text in ("Find mergers.", "Find leads."))
    with searcher_with(Scripted("mergers")) as searcher:
        assert await found(searcher, "company takeovers", ana) == (["find"], None)
        assert await found(searcher, "company takeovers", ben) == ([], None)
        assert await found(searcher, "company takeovers", KIT) == ([], None)


async def test_the_model_is_given_both_ends_of_a_long_request():
    index = Scripted("weather")
    with searcher_with(index) as searcher:
        await found(searcher, f"First {'and so on ' * 1000}last", KIT)
    assert (index.query[:5], index.query[-4:], len(index.query)) == ("First", "last", 501)
