import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta_docs.domain.reading import PART_LENGTH, parts

GUIDE = (
    "Guide\n=====\n\nIntro.\n\n## Instalación rápida\n\nRun it.\n\n### Example\n\nOne.\n\n"
    "## C++\n\n```sh\n# no heading\n```\n\n### Example\n\nTwo.\n\nC#\n--\n\nLast.\n"
)
FILES = {"01-guide.md": GUIDE, "año nuevo/100% plan.md": "# Plan\n\nzebra", "latin.md": b"a\xf1o"}


async def answer(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    assert result.structured_content.get("text", "") in result.content[0].text
    return result.structured_content


async def test_a_page_reads_by_every_name_that_it_is_given(manual):
    async with manual(FILES) as client:
        for resource in (await client.list_resources()).resources:
            [content] = (await client.read_resource(resource.uri)).contents
            own = resource.uri.replace("://manual/", "://")
            for name in (resource.uri, own, resource.name):
                assert (await answer(client, "read", page=name))["text"] == content.text
        for name in ("01-guide.md", "./01-guide.md", "1", "01", "chapter 1", "manual://page/01-guide.md"):
            assert (await answer(client, "read", page=name))["text"] == GUIDE


async def test_a_section_comes_with_its_subsections_and_its_namesakes(manual):
    install = "## Instalación rápida\n\nRun it.\n\n### Example\n\nOne.\n\n"
    expected = {
        "Instalación rápida": install,
        "#instalacion-rapida": install,
        "example": "### Example\n\nOne.\n\n### Example\n\nTwo.\n\n",
        "c#": "C#\n--\n\nLast.\n",
        "Guide": GUIDE,
    }
    async with manual(FILES) as client:
        for section, text in expected.items():
            assert (await answer(client, "read", page="1", section=section))["text"] == text


async def test_outline_gives_a_pages_headings_or_the_pages(manual):
    async with manual(FILES) as client:
        result = await client.call_tool("outline", {"page": "01-guide.md"})
        assert result.content[0].text.splitlines() == [
            "Guide (01-guide.md) manual://chapter/01",
            *("# Guide", "## Instalación rápida", "### Example", "## C++", "### Example", "## C#"),
        ]
        assert [page["title"] for page in (await answer(client, "outline"))["pages"]] == ["Guide", "Plan"]


async def test_a_wrong_name_is_answered_with_the_nearest(manual):
    mistakes = [
        ({"page": "01-giude.md"}, 'Nearest: "01-guide.md"'),
        ({"page": "PLAN"}, 'Nearest: "año nuevo/100% plan.md"'),
        ({"page": "../regleta.toml"}, "There is no page"),
        ({"page": "latin.md"}, "save it as UTF-8"),
        ({"page": "1", "section": "Exampel"}, 'Nearest: "Example"'),
        ({"page": "1", "part": 2}, "the last is 1"),
    ]
    async with manual(FILES) as client:
        for arguments, advice in mistakes:
            result = await client.call_tool("read", arguments)
            assert result.is_error
            assert advice in result.content[0].text


async def test_no_match_suggests_near_spellings(manual):
    async with manual({"a.md": "The deployment failed."}) as client:
        found = await answer(client, "search-manual", query="deplyoment")
        assert (found["total"], found["notes"]) == (0, ['Near spellings: "deployment".'])


async def test_long_answers_come_in_parts_that_add_up(manual):
    text = "".join(f"## Step {n}\n\n{'word ' * 30}\n\n" for n in range(300))
    async with manual({"a.md": text}) as client:
        first = await client.call_tool("read", {"page": "a.md"})
        assert first.content[0].text.endswith("[Part 1 of 3. Call again with part=2 for the next.]")
        assert (
            "".join([(await answer(client, "read", page="a.md", part=n))["text"] for n in (1, 2, 3)]) == text
        )
        last = await answer(client, "outline", page="a.md", part=2)
        assert [each["section"] for each in last["headings"]] == [f"Step {n}" for n in range(200, 300)]


@given(st.lists(st.tuples(st.sampled_from(["x", "x ", "x\n", "\n\n"]), st.integers(0, 30_000)), max_size=4))
def test_parts_are_bounded_and_lose_nothing(runs):
    text = "".join(piece * count for piece, count in runs)
    assert "".join(parts(text)) == text
    assert max(map(len, parts(text))) <= PART_LENGTH


@pytest.mark.parametrize(
    ("globs", "served"),
    [
        ('include = ["*.mdx"]', ["api/v1/c.mdx"]),
        ('include = ["/*.md"]', ["a.md"]),
        ('include = ["api/*.md"]', ["api/b.md"]),
        ('include = ["api/**/*.md*"], exclude = ["v1/"]', ["api/b.md"]),
        ('exclude = ["api"]', ["a.md"]),
        ('exclude = ["API"]', ["a.md"]),
        ('exclude = ["Api/*.MD", "/OLD/"]', ["a.md", "api/v1/c.mdx"]),
        ('exclude = ["./api/**"]', ["a.md", "old/api/d.md"]),
    ],
)
async def test_globs_choose_the_pages(connect, folder, globs, served):
    folder(dict.fromkeys(["a.md", "api/b.md", "api/v1/c.mdx", "old/api/d.md"], "text"))
    config = f'plugins = []\n[mounts.manual]\nplugin = "docs"\nsettings = {{ path = "manual", {globs} }}'
    async with connect(config) as client:
        assert [page["page"] for page in (await answer(client, "outline"))["pages"]] == served
        assert (await answer(client, "search-manual", query="text"))["total"] == len(served)


@pytest.mark.parametrize("glob", ["Privte", "pirvate/", "/privat/*.md", "salaries", "hr/salries.md"])
async def test_a_misspelt_exclude_fails_the_mount(serve_plugin, folder, glob):
    root = folder(dict.fromkeys(["a.md", "private/pay.md", "hr/salaries.md"], "text"))
    with pytest.raises(Exception, match=r"nearly matches '(private/pay|hr/salaries).md'"):
        async with serve_plugin("docs", {"path": root, "exclude": [glob]}):
            pass


async def test_an_exclude_that_is_only_a_precaution_fails_nothing(serve_plugin, folder):
    served = ["2024/a.md", "api/a.md", "drafts/a.md", "github/a.md", "notes/a.md"]
    root = folder(dict.fromkeys([*served, "draft/a.md", ".github/a.md"], "text"))
    exclude = ["2023", "app", "b.md", "draft", ".github", "note*x", "old/note", "private"]
    async with serve_plugin("docs", {"path": root, "exclude": exclude}) as client:
        assert [page["page"] for page in (await answer(client, "outline"))["pages"]] == served
