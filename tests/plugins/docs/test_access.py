"""What an agent's policy keeps from it, and what a sample says of itself."""

import anyio
import pytest
from mcp import MCPError

from regleta import MountContext

OPEN = {"01-welcome.md": "# Welcome\nA bonus, and a salad.", "03-end.md": "Bonus", "team/a.md": "One bonus"}
KEPT = {
    "02-pay rise.md": "# Pay\n## Bonus\nBonus, bonus, salary and zebra.",
    "private/año.md": "# Bonus\nSalary",
    "private/latin.md": "é".encode("latin-1"),
}
CALLS = [
    *(
        ("search-manual", {"query": query, "limit": 1})
        for query in ("salary", "zebra", "zebru", '"and zebra"')
    ),
    ("search-manual", {"query": "Salary", "caseSensitive": True}),
    ("search-manual", {"query": "ebr"}),
    *(("search-manual", {"query": "bonus", "folder": folder}) for folder in ("private", "other")),
    *(("read", {"page": page}) for page in ("2", "pay", "./02-pay rise.md", "manual://chapter/02", "3")),
    *(("read", {"page": page}) for page in ("private/an\u0303o.md", "private/latin.md", "manual-chapter-02")),
    *(("outline", {"page": page}) for page in ("", "02-pay rise.md")),
]
URIS = ["chapter/02", "page/02-pay%20rise.md", "page/private/an%CC%83o.md", "chapter/03"]


async def answers(client):
    return [(await client.call_tool(*call)).model_dump() for call in CALLS]


async def reads(client):
    found = []
    for uri in URIS:
        try:
            found.append((await client.read_resource(f"manual://manual/{uri}")).contents[0].text)
        except MCPError as error:
            found.append(error.code)
    return found, [resource.uri for resource in (await client.list_resources()).resources]


@pytest.mark.parametrize(
    ("rule", "chapter"),
    [("deny", "manual/chapter/02"), ("deny", "page/02-pay rise.md"), ("approve", "manual/page/02-*")],
)
async def test_a_page_that_is_kept_from_an_agent_looks_absent(serve_plugin, folder, rule, chapter):
    async with serve_plugin("docs", {"path": folder(OPEN)}, name="manual") as client:
        absent, unread = await answers(client), await reads(client)
    rules = {rule: [f"manual://{chapter}", "manual://manual/page/private/*"]}
    async with serve_plugin("docs", {"path": folder(KEPT)}, name="manual", agent="bot", **rules) as client:
        assert await answers(client) == absent
        best = (await client.call_tool("search-manual", {"query": "bonus", "limit": 3})).structured_content
        assert ({item["page"] for item in best["items"]}, best["total"]) == (set(OPEN), 3)
        if rule == "deny":
            assert await reads(client) == unread


async def test_a_rule_covers_later_pages_links_and_a_chapter_that_loses_its_number(serve_plugin, folder):
    settings, deny = {"path": folder(OPEN | KEPT)}, ["manual://chapter/02", "manual://page/private/*"]
    async with serve_plugin("docs", settings, name="manual", agent="bot", deny=deny) as client:

        async def pages():
            return {page["page"] for page in (await client.call_tool("outline")).structured_content["pages"]}

        assert await pages() == set(OPEN)
        (settings["path"] / "team/link.md").symlink_to("../private/año.md")
        folder({"02-pay rise (copy).md": "Salary", "private/new.md": "Salary", "public.md": "Text"})
        with anyio.fail_after(10):
            while "public.md" not in await pages():
                await anyio.sleep(0.03)
        assert await pages() == {*OPEN, "public.md"}
        with pytest.raises(MCPError, match="has no page"):
            await client.read_resource("manual://page/team/link.md")


async def test_an_agent_with_no_rule_on_uris_has_every_page_unasked(serve_plugin, folder, monkeypatch):
    monkeypatch.setattr(MountContext, "may_read", None)
    rules = {"allow": ["manual_*"], "deny": ["manual_outline"]}
    async with serve_plugin("docs", {"path": folder(KEPT)}, name="manual", agent="bot", **rules) as client:
        assert (await client.call_tool("search-manual", {"query": "salary"})).structured_content["total"] == 2
        assert "zebra" in (await client.call_tool("read", {"page": "2"})).content[0].text


async def test_every_answer_from_the_sample_says_so(serve_plugin, manual):
    calls = [("read", {"page": "1"}), ("outline", {}), ("outline", {"page": "1"}), ("read", {"page": "99"})]
    async with serve_plugin("docs") as client:
        assert all(tool.annotations.read_only_hint for tool in (await client.list_tools()).tools)
        for call in [*calls, ("search-backbone", {"query": "modelo"})]:
            result = await client.call_tool(*call)
            [text] = [block.text for block in result.content if block.type == "text"]
            assert "This is a sample" in text
            assert result.is_error or "This is a sample" in str(result.structured_content)
    async with manual(OPEN) as client:
        for call in calls:
            assert "sample" not in str(await client.call_tool(*call))
