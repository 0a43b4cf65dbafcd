"""When documents are converted, and what callers learn of those that are not served."""

import threading
from contextlib import closing
from types import SimpleNamespace

import anyio
import pytest

from regleta_docs.adapters.documents.formats import FORMATS, ConversionError, ConversionInterrupted, Document
from regleta_docs.adapters.documents.process import Converter
from regleta_docs.adapters.folder import MarkdownFolder
from regleta_docs.adapters.index.store import SqliteIndex
from regleta_docs.application import Indexer, indexing
from regleta_docs.domain.pages import Skipped
from regleta_docs.domain.selection import Selection
from regleta_docs.server import sync


@pytest.fixture
def conversions(monkeypatch):
    """In place of the child process: a file's text says how its conversion goes."""
    seen = SimpleNamespace(files=[], slow_may_end=threading.Event())

    def convert(_self, file, _kind):
        seen.files.append(file.name)
        text = file.read_text()
        if text == "damaged":
            raise ConversionError("it is damaged")
        if text == "interrupted" and seen.files.count(file.name) == 1:
            raise ConversionInterrupted("no process could start")
        if text == "fatal":
            raise ConversionInterrupted("its conversion was cut short")
        if text == "slow":
            seen.slow_may_end.wait(20)
        return Document([("page 1", text)], "Declared")

    monkeypatch.setattr(Converter, "convert", convert)
    yield seen
    seen.slow_may_end.set()


def indexer_of(root, file=None):
    return closing(Indexer(MarkdownFolder(root, Selection(), FORMATS), SqliteIndex(file)))


def catch_up(indexer):
    indexer.scan()
    while indexer.to_convert:
        indexer.refresh(indexer.convert_some())
    return indexer.contents.titles, indexer.contents.skipped


async def search(client, query):
    return (await client.call_tool("search-manual", {"query": query})).structured_content


def test_each_version_is_converted_once_whether_it_fails_or_not(folder, tmp_path, conversions):
    root = folder({"good.pdf": "apple", "bad.pdf": "damaged", "~$good.docx": "a lock"})
    for _start in range(2):
        with indexer_of(root, tmp_path / "index") as indexer:
            for _scan in range(2):
                assert catch_up(indexer) == ({"good.pdf": "Declared"}, [Skipped("bad.pdf", "it is damaged")])
                assert indexer.page("good.pdf").text.strip() == "apple"
    assert sorted(conversions.files) == ["bad.pdf", "good.pdf"]
    with indexer_of(folder({"bad.pdf": "mended now"}), tmp_path / "index") as indexer:
        assert catch_up(indexer) == ({"good.pdf": "Declared", "bad.pdf": "Declared"}, [])
    assert conversions.files[2:] == ["bad.pdf"]


def test_a_failure_that_is_not_the_files_is_tried_again_at_the_next_scan(folder, conversions):
    with indexer_of(folder({"a.pdf": "interrupted"})) as indexer:
        assert catch_up(indexer) == ({}, [Skipped("a.pdf", "no process could start")])
        assert catch_up(indexer) == ({"a.pdf": "Declared"}, [])


def test_a_conversion_that_is_always_cut_short_is_tried_ever_more_rarely(folder, conversions):
    with indexer_of(folder({"a.pdf": "fatal"})) as indexer:
        for _scan in range(15):
            assert catch_up(indexer) == ({}, [Skipped("a.pdf", "its conversion was cut short")])
        assert len(conversions.files) == 4
        folder({"a.pdf": "mended"})
        assert catch_up(indexer) == ({"a.pdf": "Declared"}, [])


def test_only_so_many_unserved_files_are_remembered(folder, monkeypatch):
    monkeypatch.setattr("regleta_docs.adapters.folder.MOST_PAGES", 2)
    scan = MarkdownFolder(folder(dict.fromkeys(["a.pdf", "b.pdf", "c.pdf", "d.md"], "")), Selection()).scan()
    assert (len(scan.unserved), list(scan.stamps)) == (2, ["d.md"])


def test_a_document_that_is_read_goes_next_and_its_reader_waits_briefly(folder, conversions, monkeypatch):
    monkeypatch.setattr(indexing, "READ_WAIT", 0)
    with indexer_of(folder({f"{n}.pdf": "apple" for n in range(3)})) as indexer:
        indexer.scan()
        *others, last = indexer.to_convert
        assert "still being converted" in indexer.page(last).reason
        catch_up(indexer)
    assert conversions.files == [last, *others]


def test_a_document_may_be_larger_than_a_page(folder):
    root = folder({})
    for name, megabytes in ("deck.pptx", 100), ("huge.pdf", 101):
        with (root / name).open("wb") as file:
            file.truncate(megabytes * 2**20)
    with indexer_of(root) as indexer:
        indexer.scan()
        assert list(indexer.contents.titles) == ["deck.pptx"]
        assert indexer.contents.skipped == [Skipped("huge.pdf", "it is larger than 100 MB; split it")]


async def test_a_slow_file_holds_up_no_start_edit_or_search(serve_plugin, folder, conversions, monkeypatch):
    async def reads(client):
        assert (await client.call_tool("read", {"page": "slow.pdf"})).content[0].text.strip() == "slow"

    monkeypatch.setattr(sync, "CONVERSION_WAIT", 0.05)
    settings = {"path": folder({"slow.pdf": "slow"}), "formats": ["*"]}
    with anyio.fail_after(8):
        async with (
            serve_plugin("docs", settings, name="manual") as client,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(reads, client)
            folder({"a.md": "melon"})
            while not (answer := await search(client, "melon"))["total"]:
                await anyio.sleep(0.05)
            assert "partial: 1 of 2" in answer["notes"][0]
            conversions.slow_may_end.set()
            while (answer := await search(client, "slow"))["notes"]:
                await anyio.sleep(0.03)
            assert [item["title"] for item in answer["items"]] == ["Declared"]
    assert conversions.files == ["slow.pdf"]


def test_documents_in_other_formats_are_counted_but_no_other_files(folder):
    counted = {"in/a.PDF": "pdf", "in/b.docx": "docx", "in/c.doc": ".doc", "in/d.odt": ".odt"}
    others = ["in/a.png", "in/a.css", "in/~$b.docx", "in/.a.pdf", "in/secret/a.pdf", "out.pdf", "in/a.md"]
    source = MarkdownFolder(folder(dict.fromkeys([*counted, *others], "")), Selection(["in"], ["secret"]))
    assert source.scan().unserved == counted


async def test_a_caller_learns_nothing_of_denied_documents(serve_plugin, folder, conversions, caplog):
    async def notes():
        settings = {"path": folder({}), "formats": ["md", "pdf"]}
        deny = ["manual://page/private/*"]
        async with serve_plugin("docs", settings, name="manual", agent="bot", deny=deny) as client:
            return (await search(client, "zebra"))["notes"]

    root = folder({"a.md": "apple", "bad.pdf": "damaged", "a.docx": ""})
    alone = await notes()
    assert "Skipped bad.pdf: it is damaged." in alone
    assert any("`formats`" in note for note in alone)
    folder({"private/pay.pdf": "damaged", "private/b.docx": "", "private/c.doc": ""})
    (root / "link.pdf").symlink_to("private/pay.pdf")
    assert await notes() == alone
    assert "'private/pay.pdf': it is damaged" in caplog.text
