import os
import shutil
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest
import watchfiles
from mcp.shared.subscriptions import ResourcesListChanged, ResourceUpdated

from regleta_docs.adapters.folder import MarkdownFolder
from regleta_docs.adapters.index.store import SqliteIndex
from regleta_docs.adapters.markdown import MarkdownParser
from regleta_docs.application import Indexer
from regleta_docs.domain.pages import Skipped
from regleta_docs.domain.selection import Selection
from regleta_docs.server import sync

NOBODY = 65534


async def search(client, query):
    return (await client.call_tool("search-manual", {"query": query})).structured_content


async def comes_to_find(client, query, *pages):
    with anyio.fail_after(10):  # Well short of the periodic rescan.
        while sorted(item["page"] for item in (await search(client, query))["items"]) != list(pages):
            await anyio.sleep(0.03)


@pytest.fixture
def parsed(monkeypatch):
    """The paths of the pages that have been parsed."""
    paths, parse = [], MarkdownParser.parse

    def recording(self, path, text):
        paths.append(path)
        return parse(self, path, text)

    monkeypatch.setattr(MarkdownParser, "parse", recording)
    return paths


def test_an_idle_index_keeps_no_file_open(folder, tmp_path):
    indexer = Indexer(MarkdownFolder(folder({"a.md": "apple"}), Selection()), SqliteIndex(tmp_path / "index"))
    for step in indexer.scan, indexer.index_some, indexer.scan:
        step()
        assert not list(tmp_path.glob("index-*"))
    indexer.close()


async def test_an_index_from_before_a_page_was_excluded_does_not_serve_it(serve_plugin, folder, monkeypatch):
    settings = {"path": folder({"a.md": "apple", "PRIVATÉ/pay.md": "apple bonuses"}), "exclude": ["Privaté"]}
    with monkeypatch.context() as before:
        before.setattr(Selection, "excludes", lambda *_: False)
        async with serve_plugin("docs", settings, name="manual") as client:
            assert (await search(client, "apple"))["total"] == 2
    async with serve_plugin("docs", settings, name="manual") as client:
        assert (await search(client, "apple"))["total"] == 1
        assert await search(client, "bonusses") == {"items": [], "total": 0, "notes": []}
        assert (await client.call_tool("read", {"page": "PRIVATÉ/pay.md"})).is_error


async def test_edits_new_files_deletions_and_renamed_folders_show(manual, folder):
    root = folder({"a.md": "apple"})
    async with manual({}) as client:
        folder({"a.md": "melon", "new/deep/b.md": "melon"})
        await comes_to_find(client, "melon", "a.md", "new/deep/b.md")
        assert (await search(client, "apple"))["total"] == 0
        (root / "new").rename(root / "moved")
        await comes_to_find(client, "melon", "a.md", "moved/deep/b.md")
        await anyio.sleep(0.8)  # So that only a watch on the renamed folder can notice.
        folder({"moved/deep/b.md": "lemon"})
        await comes_to_find(client, "lemon", "moved/deep/b.md")
        (root / "a.md").unlink()
        await comes_to_find(client, "melon")


async def test_a_replaced_root_shows(manual, folder, tmp_path):
    root = folder({"a.md": "apple"})
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.md").write_text("apple")
    async with manual({}) as client:
        await comes_to_find(client, "apple", "a.md")
        shutil.rmtree(root)
        await comes_to_find(client, "apple")
        assert "whole folder" in (await search(client, "apple"))["notes"][0]
        for name in ("one", "two"):
            (tmp_path / "next").symlink_to(name)
            (tmp_path / "next").replace(root)
            await comes_to_find(client, "apple", f"{name}.md")


async def test_the_rescan_finds_what_no_watch_reports(manual, folder, monkeypatch):
    monkeypatch.setattr(watchfiles, "watch", lambda *_, **__: ())
    monkeypatch.setattr(sync, "RESCAN_SECONDS", 0.1)
    async with manual({"a.md": "apple"}) as client:
        folder({"b.md": "melon"})
        await comes_to_find(client, "melon", "b.md")


async def test_subscribers_hear_of_the_list_and_of_each_uri(manual, folder):
    uris = ["manual://manual/chapter/01", "manual://manual/page/1.md", "manual://chapter/01"]
    async with (
        manual({"1.md": "# Old", "2.md": "# Same"}) as client,
        client.listen(
            resources_list_changed=True, resource_subscriptions=[*uris, "manual://chapter/02"]
        ) as events,
    ):
        folder({"1.md": "# New"})
        awaited, heard = {ResourcesListChanged(), *map(ResourceUpdated, uris)}, set()
        with anyio.fail_after(10):
            while not heard >= awaited:
                heard.add(await anext(events))
        assert heard == awaited


async def test_a_restart_reads_only_what_changed(manual, folder, parsed):
    async with manual(dict.fromkeys(["same.md", "edited.md", "gone.md"], "# Apple")) as client:
        await comes_to_find(client, "apple", "edited.md", "gone.md", "same.md")
    (folder({"edited.md": "# Melon"}) / "gone.md").unlink()
    parsed.clear()
    async with manual({}) as client:
        assert [item["page"] for item in (await search(client, "apple"))["items"]] == ["same.md"]
    assert parsed == ["edited.md"]


async def test_pages_list_and_read_while_a_search_says_that_it_is_partial(manual, monkeypatch):
    release, index_some = threading.Event(), Indexer.index_some
    monkeypatch.setattr(Indexer, "index_some", lambda self: release.wait(10) and index_some(self))
    monkeypatch.setattr(sync, "LONGEST_WAIT", 0.05)
    async with manual({"a.md": "# Apple"}) as client:
        assert [each.title for each in (await client.list_resources()).resources] == ["Apple"]
        assert (await client.read_resource("manual://page/a.md")).contents[0].text == "# Apple"
        assert "partial: 0 of 1 pages" in (await search(client, "apple"))["notes"][0]
        release.set()
        await comes_to_find(client, "apple", "a.md")
        assert (await search(client, "apple"))["notes"] == []


def test_one_command_gives_a_whole_answer_on_hundreds_of_pages(configure, folder, regleta):
    folder({f"p/{n}.md": f"# Title {n}\n\napple" for n in range(400)})
    configure('plugins = []\n[mounts.manual]\nplugin = "docs"\nsettings = { path = "manual" }')
    assert regleta("call", "search-manual", "query=apple").stdout.startswith("400 pages match")


def test_a_page_that_another_process_indexed_is_listed_and_not_parsed_again(folder, parsed, tmp_path):
    root = folder({})
    first, second = (Indexer(MarkdownFolder(root, Selection()), SqliteIndex(tmp_path / "db")) for _ in "12")
    second.scan()
    folder({"a.md": "# Apple"})
    first.scan()
    first.index_some()
    second.scan()
    assert (second.contents.titles, list(second.contents.pending), parsed) == (
        {"a.md": "Apple"},
        [],
        ["a.md"],
    )
    first.close()
    second.close()


@contextmanager
def unprivileged():
    """Permissions do not bind root."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_forbidden_file_is_skipped_until_it_is_permitted():
    # Not under tmp_path, which only its owner may enter.
    with unprivileged(), tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for page in ("open.md", "shut.md"):
            (root / page).write_text("# Apple")
        (root / "shut.md").chmod(0)
        (root / "vault").mkdir(mode=0)
        indexer = Indexer(MarkdownFolder(root, Selection()), SqliteIndex(None))
        indexer.scan()
        assert list(indexer.contents.titles) == ["open.md"]
        assert indexer.contents.skipped == [
            Skipped(path, "permission denied") for path in ("shut.md", "vault")
        ]
        (root / "shut.md").chmod(0o600)
        indexer.scan()
        assert list(indexer.contents.titles) == ["open.md", "shut.md"]
        indexer.close()
