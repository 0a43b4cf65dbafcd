import os
import sys

import pytest
from mcp import MCPError

from regleta_docs.adapters import folder as folder_adapter
from regleta_docs.application import SourceError
from regleta_docs.domain.selection import Selection


async def listed(client):
    return [(each.uri, each.name, each.title) for each in (await client.list_resources()).resources]


async def read(client, uri):
    [content] = (await client.read_resource(uri)).contents
    assert content.mime_type == "text/markdown"
    return content.text


async def notes(client):
    return (await client.call_tool("search-manual", {"query": "text"})).structured_content["notes"]


async def test_the_sample_reads_by_chapter_and_by_path(connect):
    async with connect('plugins = ["docs"]') as client:
        first = ("backbone://docs/chapter/01", "backbone-chapter-01", "Introducción a Backbone.js")
        assert (await listed(client))[0] == first
        text = await read(client, "backbone://chapter/01")
        assert text.startswith("# Introducción")
        assert text == await read(client, "backbone://page/01-introduccion.md")


async def test_pages_are_listed_as_chapters_or_by_path(manual):
    names = ["10-end.md", "2-start.MD", "3-a.markdown", "03-b.mdx", "sub/4-deep.md"]
    ignored = ["notes.txt", ".git/5.md", "node_modules/x/readme.md"]
    async with manual(dict.fromkeys(names + ignored, "text")) as client:
        assert await listed(client) == [
            ("manual://manual/chapter/02", "manual-chapter-02", "2-start"),
            ("manual://manual/chapter/10", "manual-chapter-10", "10-end"),
            ("manual://manual/page/03-b.mdx", "03-b.mdx", "03-b"),
            ("manual://manual/page/3-a.markdown", "3-a.markdown", "3-a"),
            ("manual://manual/page/sub/4-deep.md", "sub/4-deep.md", "4-deep"),
        ]


@pytest.mark.parametrize("name", ["guía rápida/año nuevo.md", "C# & F#.md", "x/100%25 [ok]+.md", "A: b?.md"])
async def test_any_name_reads_at_its_listed_uri(manual, name):
    async with manual({name: "text"}) as client:
        [(uri, listed_name, _)] = await listed(client)
        assert uri.isascii()
        assert " " not in uri
        assert (listed_name, await read(client, uri)) == (name, "text")


async def test_a_name_reads_as_typed_however_its_accents_are_stored(manual):
    async with manual({"gui\u0301a breve.md": "text"}) as client:
        for path in ("guía breve.md", "gui\u0301a breve.md", "gu%C3%ADa%20breve.md"):
            assert await read(client, f"manual://page/{path}") == "text"


async def test_bom_and_crlf_give_the_clean_files_result(manual):
    clean = "---\ntitle: Guía\n---\n# Heading\n\ntext\n"
    async with manual({"a.md": "\ufeff" + clean.replace("\n", "\r\n")}) as client:
        assert await listed(client) == [("manual://manual/page/a.md", "a.md", "Guía")]
        assert await read(client, "manual://page/a.md") == clean


async def test_unreadable_files_are_skipped_and_reported(manual, folder, caplog):
    root = folder({"latin.md": "año".encode("cp1252"), "huge.md": b" " * (10 * 2**20 + 1)})
    (root / "dangling.md").symlink_to("gone.md")
    (root / "loop.md").symlink_to("loop.md")
    os.mkfifo(root / "pipe.md")
    async with manual({"good.md": "text"}) as client:
        assert [name for _, name, _ in await listed(client)] == ["good.md"]
        assert await notes(client) == [
            "Skipped dangling.md: no such file or directory.",
            "Skipped huge.md: it is larger than 10 MB; split it.",
            "Skipped latin.md: it is not UTF-8 text; save it as UTF-8.",
            "Skipped loop.md: too many levels of symbolic links.",
            "Skipped pipe.md: it is not a regular file.",
        ]
    assert "latin.md" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
async def test_names_that_no_uri_can_tell_apart_are_reported(manual):
    async with manual({"a\udcf1o.md": "text", "é.md": "text", "e\u0301.md": "text"}) as client:
        assert [name for _, name, _ in await listed(client)] == ["é.md"]
        undecodable, twin = await notes(client)
        assert "accents" in twin
        assert "a?o.md: its name is not UTF-8" in undecodable


async def test_nothing_outside_the_folder_is_served(manual, folder, tmp_path):
    outside = tmp_path / "manual-private"
    outside.mkdir()
    (outside / "secret.md").write_text("hunter2")
    root = folder({"a.md": "text", ".env": "hunter2"})
    (root / "file.md").symlink_to(outside / "secret.md")
    (root / "dir").symlink_to(outside)
    (root / "env.md").symlink_to(".env")
    (root / "alias.md").symlink_to("a.md")
    async with manual({}) as client:
        assert [name for _, name, _ in await listed(client)] == ["a.md", "alias.md"]
        assert len(await notes(client)) == 3
        assert (await client.call_tool("search-manual", {"query": "hunter2"})).structured_content[
            "total"
        ] == 0
        escapes = [
            "../manual-private/secret.md",
            "%2E%2E%2Fmanual-private%2Fsecret.md",
            outside / "secret.md",
        ]
        for path in [*escapes, "file.md", "dir/secret.md", "env.md", ".env"]:
            with pytest.raises(MCPError) as refusal:
                await client.read_resource(f"manual://manual/page/{path}")
            assert refusal.value.code == -32602


def test_a_page_swapped_for_a_link_after_the_scan_does_not_leak(folder, tmp_path):
    (tmp_path / "secret.md").write_text("hunter2")
    root = folder({"a.md": "text"})
    source = folder_adapter.MarkdownFolder(root, Selection())
    source.scan()
    (root / "a.md").unlink()
    (root / "a.md").symlink_to(tmp_path / "secret.md")
    assert source.page("a.md").reason == "it links to something other than a page of this folder"


async def test_an_unknown_chapter_says_what_to_do(manual):
    async with manual({"1.md": "text"}) as client:
        with pytest.raises(MCPError, match=r"no chapter '02'\. List its resources"):
            await client.read_resource("manual://manual/chapter/02")


async def test_two_mounts_keep_their_own_pages_and_collection(connect, folder):
    folder({"en/1.md": "one", "es/1.md": "uno"})
    config = """
        plugins = []
        mounts.en = { plugin = "docs", settings = { path = "manual/en" } }
        mounts.es = { plugin = "docs", settings = { path = "manual/es", collection = "guia" } }
    """
    async with connect(config) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} >= {"en_search-en", "es_search-guia"}
        assert [await read(client, f"{name}://chapter/01") for name in ("en", "guia")] == ["one", "uno"]


def test_wrong_settings_fail_the_mount_with_the_reason(configure, regleta, folder):
    folder({"a.md": "text"})
    configure("""
        plugins = []
        mounts.gone = { plugin = "docs", settings = { path = "nowhere" } }
        mounts.file = { plugin = "docs", settings = { path = "manual/a.md" } }
        mounts.name = { plugin = "docs", settings = { path = "manual", collection = "My Docs" } }
    """)
    done = regleta("check")
    output = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 1
    for cause in ("no such file or directory", "not a directory", "collection"):
        assert cause in output
    assert "Traceback" not in output


def test_too_many_pages_are_refused_before_any_is_read(folder, monkeypatch):
    monkeypatch.setattr(folder_adapter, "MOST_PAGES", 2)
    source = folder_adapter.MarkdownFolder(
        folder(dict.fromkeys(["a.md", "b.md", "c.md"], "text")), Selection()
    )
    with pytest.raises(SourceError, match="more than 2 Markdown files"):
        source.scan()
