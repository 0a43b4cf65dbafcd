import threading

import pytest

from regleta_docs.adapters.index.store import SqliteIndex


async def search(client, query, **options):
    return await client.call_tool("manual_search-manual", {"query": query, **options})


async def pages(client, query, **options):
    result = await search(client, query, **options)
    assert not result.is_error, result.content[0].text
    return [item["page"] for item in result.structured_content["items"]]


async def test_the_sample_answers_with_a_summary_and_links_that_read(connect):
    async with connect('plugins = ["docs"]') as client:
        result = await client.call_tool("search-backbone", {"query": "modelo"})
        summary, *links = result.content
        listed = {resource.uri: resource.name for resource in (await client.list_resources()).resources}
        assert links[0].uri == "backbone://docs/chapter/02"
        for link, item in zip(links, result.structured_content["items"], strict=True):
            assert (link.type, link.mime_type, link.name) == (
                "resource_link",
                "text/markdown",
                listed[link.uri],
            )
            assert link.description == item["excerpts"][0]["text"]
            assert all(excerpt["text"] in summary.text for excerpt in item["excerpts"])
            assert "modelo" in link.description.lower()
            for uri in (link.uri, item["uri"]):
                assert (await client.read_resource(uri)).contents[0].text.startswith(f"# {item['title']}")
        assert "This is a sample" in summary.text


async def test_a_users_folder_has_nothing_of_the_sample(manual):
    async with manual({"a.md": "Un modelo."}) as client:
        result = await search(client, "modelo")
        assert result.structured_content["total"] == 1
        assert "sample" not in result.content[0].text
        assert "sample" not in (await client.list_tools()).tools[0].description


async def test_a_page_about_the_words_beats_one_that_mentions_them(manual):
    files = {
        "a.md": "# Garden\n\nWater the roses. The cache of seeds is in the shed. " + "Weeds grow. " * 30,
        "b.md": "# Cache\n\nClear the cache when the cache is stale.",
        "c.md": "# Other\n\nWhat is the the the the weather?",
    }
    async with manual(files) as client:
        assert await pages(client, "cache") == ["b.md", "a.md"]
        assert (await pages(client, "How do I clear the cache?"))[0] == "b.md"


async def test_the_phrase_beats_its_scattered_words_even_across_lines(manual):
    async with manual({"a.md": "wine is red today", "b.md": "today is red\nwine"}) as client:
        assert await pages(client, "red wine") == ["b.md", "a.md"]


async def test_case_and_accents_fold_both_ways(manual):
    files = {
        "a.md": "La SINCRONIZACIÓN de Łódź, Tromsø y Straße",
        "b.md": "sincronizacion",
        "c.md": "cafe\u0301",
    }
    async with manual(files) as client:
        for query in ("sincronizacion", "Sincronización"):
            assert sorted(await pages(client, query)) == ["a.md", "b.md"]
        for query in ("lodz", "tromso", "STRASSE"):
            assert await pages(client, query) == ["a.md"]
        assert await pages(client, "café", caseSensitive=True) == ["c.md"]


async def test_punctuation_is_never_syntax(manual):
    texts = ["DEC-0054", "snake_case", "src/main.py", "20.04", "--reload", "C++", "a.*b", "(x", "100%", "=>"]
    files = {f"p{n}.md": f"See {text} here." for n, text in enumerate(texts)}
    async with manual(files | {"decoy.md": "DEC snake main 20 c axxb"}) as client:
        for n, text in enumerate(texts):
            for query in (text, f'"{text}"'):
                assert await pages(client, query) == [f"p{n}.md"], query
        for query in ('""', "NEAR(", "title:*", "\\1", "[z-a]", "'; --"):
            assert await pages(client, query) == [], query


async def test_parts_of_words_and_unspaced_words_are_found(manual):
    async with manual({"a.md": "Use stopListening.", "b.md": "这是依赖注入系统。"}) as client:
        assert await pages(client, "listen") == ["a.md"]
        assert await pages(client, "依赖") == ["b.md"]


async def test_case_sensitive_means_the_literal_text(manual):
    async with manual({"a.md": "listento first\n\nthen listenTo it", "b.md": "listento it"}) as client:
        [item] = (await search(client, "listenTo it", caseSensitive=True)).structured_content["items"]
        assert (item["page"], item["excerpts"]) == ("a.md", [{"section": "", "text": "then listenTo it"}])


async def test_no_match_is_a_plain_answer(manual):
    async with manual({"a.md": "text"}) as client:
        result = await search(client, "zebra")
        assert not result.is_error
        assert [block.text for block in result.content] == ['No page matches "zebra". Try other words.']
        assert result.structured_content == {"items": [], "total": 0, "notes": []}


async def test_an_empty_page_is_found_by_its_name(manual):
    async with manual({"roadmap.md": ""}) as client:
        assert await pages(client, "roadmap") == ["roadmap.md"]


async def test_limit_and_max_excerpts_bound_the_answer(manual):
    text = "\n\n".join(f"## Part {n}\n\nA needle, number {n}." for n in range(8))
    async with manual({f"{name}.md": text for name in "abc"}) as client:
        for most in (1, 5):
            result = await search(client, "needle", limit=2, maxExcerpts=most)
            assert [len(item["excerpts"]) for item in result.structured_content["items"]] == [most, most]
            assert result.content[0].text.startswith('3 pages match "needle". Showing the best 2.')


async def test_folder_filters_before_the_limit(manual):
    files = {f"api-old/{n}.md": "# Needle\n\nneedle needle" for n in range(600)}
    async with manual(files | {"api/deep/weak.md": "hay " * 200 + "needle"}) as client:
        for folder in ("api", "api/", "./api/deep", "api\\deep"):
            assert await pages(client, "needle", folder=folder, limit=1) == ["api/deep/weak.md"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"query": "a"}, "at least 2"),
        ({"query": " a  "}, "2 characters"),
        ({"query": "a" * 10_001}, "at most 10000"),
        ({"maxExcerpts": 0}, "maxExcerpts"),
        ({"maxExcerpts": 6}, "maxExcerpts"),
        ({"limit": 0}, "limit"),
        ({"folder": "gides"}, "such as: guides"),
        ({"folder": ".."}, "No page is in the folder"),
    ],
)
async def test_wrong_arguments_name_the_cause(manual, arguments, cause):
    async with manual({"guides/a.md": "text"}) as client:
        result = await search(client, **{"query": "text"} | arguments)
        assert result.is_error
        assert cause in result.content[0].text


async def test_indexing_and_searching_stay_off_the_event_loop(manual, monkeypatch):
    threads = {}

    def watch(name):
        method = getattr(SqliteIndex, name)

        def watched(*arguments):
            threads[name] = threading.current_thread()
            return method(*arguments)

        monkeypatch.setattr(SqliteIndex, name, watched)

    watch("update")
    watch("rank")
    async with manual({"a.md": "text"}) as client:
        assert await pages(client, "text") == ["a.md"]
    assert threads.keys() == {"update", "rank"}
    assert threading.current_thread() not in threads.values()


async def test_a_real_manual(connect, data):
    path = (data / "markdown/fastapi-es").as_posix()
    async with connect(f'[mounts.manual]\nplugin = "docs"\nsettings = {{ path = "{path}" }}') as client:
        for query, page in {
            "cors": "tutorial/cors.md",
            "inyeccion de dependencias": "tutorial/dependencies/index.md",
            "tareas en segundo plano": "tutorial/background-tasks.md",
        }.items():
            assert (await pages(client, query))[0] == page
        [content] = (await client.read_resource("manual://page/tutorial/cors.md")).contents
        assert content.text == (data / "markdown/fastapi-es/tutorial/cors.md").read_text(encoding="utf-8")
