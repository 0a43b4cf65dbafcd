"""The `formats` setting, and a PDF's pages in the tools' answers."""

import sys

import pytest
from pydantic import ValidationError

from benchmarks.pdfs import PICTURE, pdf
from regleta import RegletaError
from regleta_docs.plugin import Settings

PROSE = "Every employee has twenty-five days of leave a year, and asks a manager two weeks ahead. " * 4
HANDBOOK = pdf(
    [
        f"# Handbook\n{PROSE}\n## Leave\n{PROSE}",
        f"Sabbaticals come after seven years. {PROSE}",
        f"## Salary\n{PROSE}",
    ]
)


async def test_a_hit_in_a_pdf_names_a_page_that_can_be_read(serve_plugin, folder):
    files = {"handbook.pdf": HANDBOOK, "scan.pdf": pdf([PICTURE]), "cut.pdf": HANDBOOK[:200], "a.md": "Tea."}
    async with serve_plugin("docs", {"path": folder(files), "formats": ["*"]}, name="manual") as client:
        found = await client.call_tool("manual_search-manual", {"query": "sabbaticals"})
        outline = await client.call_tool("manual_outline", {"page": "handbook.pdf"})

        async def read(page="handbook.pdf", **where):
            return await client.call_tool("manual_read", {"page": page, **where})

        [excerpt] = found.structured_content["items"][0]["excerpts"]
        assert (excerpt["section"], excerpt["place"]) == ("Leave", "page 2")
        assert "- [Leave, page 2] Sabbaticals" in found.content[0].text
        assert found.structured_content["notes"] == [
            "Skipped cut.pdf: it is damaged, or not in the format that its name says.",
            "Skipped scan.pdf: it has no text; if it is a scan, run it through OCR.",
        ]
        assert outline.content[0].text.endswith("# Handbook (page 1)\n## Leave (page 1)\n## Salary (page 3)")
        assert outline.structured_content["headings"][2] == {
            "section": "Salary",
            "level": 2,
            "place": "page 3",
        }
        for where in ({"place": "2"}, {"place": "Page 2", "section": "Leave"}):
            answer = (await read(**where)).structured_content
            assert answer["place"] == "page 2"
            assert answer["text"].strip() == f"Sabbaticals come after seven years. {PROSE}".strip()
        leave = (await read(section="Leave")).content[0].text
        assert "Sabbaticals" in leave
        assert "Salary" not in leave
        assert "It runs from page 1 to page 3." in (await read(place="page 9")).content[0].text
        assert "has no numbered pages" in (await read("a.md", place="1")).content[0].text


async def test_a_scanned_page_is_explained_to_readers_but_matches_no_search(serve_plugin, folder):
    settings = {"path": folder({"a.pdf": pdf([PROSE, PICTURE, PROSE])}), "formats": ["pdf"]}
    async with serve_plugin("docs", settings, name="manual") as client:
        read = await client.call_tool("manual_read", {"page": "a.pdf", "place": "2"})
        found = await client.call_tool("manual_search-manual", {"query": "scan"})
    assert read.content[0].text.strip() == "[Page 2 has no text: it may be a scan.]"
    assert found.structured_content["total"] == 0


async def test_another_format_neither_takes_nor_frees_a_denied_chapter(serve_plugin, folder):
    root = folder({"pay-1.md": "Salaries.", "02-tea.md": "Tea.", "report1.txt": "", "2.txt": "", "3.txt": ""})
    settings, deny = {"path": root, "formats": ["md", "txt"]}, ["manual://chapter/01"]
    async with serve_plugin("docs", settings, name="manual", agent="bot", deny=deny) as client:
        pages = (await client.call_tool("manual_outline", {})).structured_content["pages"]
    assert [page["uri"].removeprefix("manual://") for page in pages] == [
        "chapter/02",
        "page/2.txt",
        "page/3.txt",
        "page/report1.txt",
    ]


async def test_a_search_that_finds_nothing_counts_the_files_that_are_not_served(manual):
    async with manual({"a.md": "Tea.", "b.pdf": "", "c.PDF": "", "d.txt": "", "e.doc": ""}) as client:
        nothing = await client.call_tool("manual_search-manual", {"query": "sabbaticals"})
        something = await client.call_tool("manual_search-manual", {"query": "tea"})
    assert nothing.structured_content["notes"] == [
        "Not searched: 3 files (2 pdf, 1 txt). To serve them, add their formats to the mount's `formats`.",
        "Not searched: 1 file (1 .doc). `formats` cannot serve these: save them as PDF.",
    ]
    assert something.structured_content["notes"] == []


def test_an_unknown_format_is_refused_with_the_choices():
    with pytest.raises(ValidationError, match=r"'doc' is not a format\. Choose from md, txt, rst"):
        Settings(formats=["md", "doc"])


async def test_a_format_without_its_libraries_names_the_extra(serve_plugin, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "pdf_inspector", None)
    with pytest.raises(RegletaError, match=r"Serving pdf needs .* regleta\[documents\]"):
        async with serve_plugin("docs", {"path": folder({}), "formats": ["txt", "pdf"]}):
            pass
