"""Search by meaning, with the real model."""

import threading
from contextlib import asynccontextmanager

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta.features.embeddings.local import LocalModel
from regleta.testing.serving import PluginClient, build_gateway
from regleta_docs.adapters.markdown import MarkdownParser
from regleta_docs.application import library
from regleta_docs.domain.meaning import PASSAGE_LENGTH, asks_for_exact_text, passages
from regleta_docs.domain.pages import Page, Section
from regleta_docs.domain.queries import Query

LAID_OFF = "What happens if I get laid off"
SEVERANCE = "When the company ends your employment without cause, you receive four weeks of pay."
HANDBOOK = {
    "hr/leaving.md": f"# Leaving\n\n## Equipment\n\nReturn the laptop.\n\n## Severance\n\n{SEVERANCE}\n",
    "office/kitchen.md": "# Kitchen\n\nCoffee and fruit are free. Label your food in the fridge.\n",
    "office/parking.md": "# Parking\n\nThe garage has room for forty cars and has bicycle racks.\n",
    "it/disk.md": "# Storage\n\nE4012 means that the disk is full.\n",
    "it/login.md": "# Error codes\n\nThe error code E4013 means that the password is wrong.\n",
}


@pytest.fixture
def handbook(tmp_path, folder):
    """`async with handbook(**agent_table) as client`, each time on the same folder and data."""
    mounts = {"manual": ("docs", {"path": folder(HANDBOOK)})}

    @asynccontextmanager
    async def serving(**table):
        agents = {"bot": {"key": "k" * 32, "allow": ["*"], **table}}
        async with build_gateway(mounts, tmp_path / "data", embeddings={}, agents=agents) as gateway:
            await gateway.start()
            async with PluginClient(gateway, "manual", "bot") as client:
                yield client

    return serving


async def search(client, query, **options):
    return (await client.call_tool("search-manual", {"query": query, **options})).structured_content


async def pages(client, query, **options):
    return [item["page"] for item in (await search(client, query, **options))["items"]]


async def until(client, query, holds):
    with anyio.fail_after(60):
        while not holds(answer := await search(client, query)):
            await anyio.sleep(0.03)
    return answer


def is_ready(answer):
    return not any("meaning" in note for note in answer["notes"])


async def test_a_page_is_found_by_its_meaning_alone(handbook, monkeypatch):
    monkeypatch.setattr(library, "FIRST_WAIT", 120)  # The model may have to be downloaded.
    async with handbook() as client:
        answer = await search(client, LAID_OFF)
        assert answer["items"][0]["page"] == "hr/leaving.md"
        assert answer["items"][0]["excerpts"] == [{"section": "Severance", "text": SEVERANCE}]
        assert answer["total"] == len(answer["items"])
        # "Room" is a word of the page on parking.
        assert await pages(client, "Are there snacks to eat in the room") == [
            "office/kitchen.md",
            "office/parking.md",
        ]
        assert await pages(client, "Where do I leave my vehicle", folder="office") == ["office/parking.md"]
        assert "hr/leaving.md" not in await pages(client, LAID_OFF, folder="office")

        for exact in ("E4012", '"disk is full"'):
            assert await pages(client, exact) == ["it/disk.md"]
        assert (await pages(client, "What is E4012 about?"))[0] == "it/disk.md"
        for absent in ("E4014", '"disk is empty"', "zzzzqqq", "asdfgh qwerty", "flurble gronk zibzab"):
            assert await pages(client, absent) == []
        assert await pages(client, LAID_OFF, caseSensitive=True) == []


async def test_vectors_come_late_follow_changes_and_outlive_a_restart(handbook, folder, monkeypatch):
    embedded, may_embed, embed = [], threading.Event(), LocalModel.embed_documents

    def recording(self, texts):
        may_embed.wait(30)
        embedded.extend(text for text in texts if "\n" in text)  # The service's own probes have no title.
        return embed(self, texts)

    monkeypatch.setattr(library, "FIRST_WAIT", 0)
    monkeypatch.setattr(LocalModel, "embed_documents", recording)
    async with handbook() as client:
        early = await search(client, "bicycle")
        may_embed.set()
        assert [item["page"] for item in early["items"]] == ["office/parking.md"]
        assert "words alone" in early["notes"][0]
        await until(client, LAID_OFF, is_ready)

        embedded.clear()
        root = folder({"hr/leaving.md": HANDBOOK["hr/leaving.md"].replace("the laptop", "your badge")})
        await until(client, "badge", lambda answer: answer["total"])
        await until(client, LAID_OFF, lambda answer: answer["total"] and is_ready(answer))
        assert embedded == ["Leaving\nEquipment\nReturn your badge."]

        assert await pages(client, "Are there snacks to eat") == ["office/kitchen.md"]
        (root / "office/kitchen.md").unlink()
        await until(client, '"fridge"', lambda answer: not answer["total"])
        assert await pages(client, "Are there snacks to eat") == []

    embedded.clear()
    async with handbook(deny=["manual://page/hr/*"]) as client:
        answer = await until(client, LAID_OFF, is_ready)
        assert (answer["items"], answer["total"]) == ([], 0)
        assert await pages(client, "Where do I put my vehicle") == ["office/parking.md"]
    assert embedded == []


def test_a_passage_has_its_title_and_heading_and_no_front_matter():
    text = "---\ntitle: Pay\n---\nMonthly.\n# Pay\nIn euros.\n## Empty\n\nBonus\n-----\nYearly.\n\nIn May.\n"
    found = passages(MarkdownParser().parse("pay.md", text), "")
    assert [each.embedded for each in found] == [
        "Pay\nMonthly.",
        "Pay\nIn euros.",
        "Pay\nBonus\nYearly. In May.",
    ]


@given(
    st.lists(st.sampled_from(["a", "word ", "\n\n", "依" * 700, "some words " * 90]), max_size=12).map(
        "".join
    )
)
def test_passages_are_short_and_lose_no_text(text):
    found = [each.section.text for each in passages(Page("a.md", "A", (Section("", text),)), "")]
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(0 < len(each) < PASSAGE_LENGTH * 1.1 for each in found)


@pytest.mark.parametrize(
    "text", ["DEC-0054", "--reload", "os.path", "0x80070005", "404", "getUser", "ECONNRESET"]
)
def test_a_lone_identifier_asks_for_exact_text(text):
    assert asks_for_exact_text(Query.parse(text))
    assert not asks_for_exact_text(Query.parse(f"Why do I see {text}"))
