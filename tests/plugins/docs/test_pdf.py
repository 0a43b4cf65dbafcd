"""The files in pdfs/ have fictional text. LibreOffice printed them, and qpdf encrypted two."""

from pathlib import Path

import pytest

from benchmarks.pdfs import PICTURE, pdf
from regleta_docs.adapters.documents.formats import ConversionError
from regleta_docs.adapters.documents.pdf import convert
from regleta_docs.domain.places import SCAN

SAVED = Path(__file__).with_name("pdfs")
PROSE = "Every employee has twenty-five days of leave a year, and asks a manager two weeks ahead. " * 4


@pytest.fixture
def converted(tmp_path):
    def write_and_convert(pages, title=""):
        (tmp_path / "file.pdf").write_bytes(pdf(pages, title))
        return convert(tmp_path / "file.pdf")

    return write_and_convert


def headings(document):
    return [(place, line) for place, text in document.places for line in text.split("\n") if line[:1] == "#"]


def test_headings_little_larger_than_the_text_are_found():
    document = convert(SAVED / "small-headings.pdf")
    assert [line.lstrip("# ") for _, line in headings(document)] == [
        "Leave",
        "Sick pay",
        "Salary review",
        "Hotels",
        "Mileage",
    ]
    assert len({line.split()[0] for _, line in headings(document)}) == 1


def test_a_bold_heading_is_not_run_into_the_text_nor_a_table_underlined():
    document = convert(SAVED / "travel.pdf")
    assert [line for _, line in headings(document)] == ["# Travel policy", "## Mileage", "## Hotels"]
    assert "<u>" not in document.places[0][1]


def test_a_heading_may_wrap_or_have_code_in_smaller_type():
    assert [line.lstrip("# ") for _, line in headings(convert(SAVED / "long-headings.pdf"))] == [
        "Leave",
        "What to do when a public holiday falls within a period of leave that has already been approved",
        "Setting max_days for a team",
    ]


def test_a_heading_has_its_rank_in_the_whole_document(converted):
    document = converted(
        [f"# Handbook\n{PROSE}\n## Leave\n{PROSE}", f"## Salary\n{PROSE}\n### Bonus\n{PROSE}"]
    )
    assert headings(document) == [
        ("page 1", "# Handbook"),
        ("page 1", "## Leave"),
        ("page 2", "## Salary"),
        ("page 2", "### Bonus"),
    ]


def test_neither_a_header_on_every_page_nor_a_typed_hash_starts_a_section(converted):
    document = converted([f"# Handbook\n{PROSE}"] * 4 + [f"{PROSE}\n\n\n\n #### do not edit\n\n\n\n{PROSE}"])
    assert headings(document) == [("page 1", "# Handbook")]


@pytest.mark.parametrize(
    ("declared", "title"),
    [("Staff handbook", "Staff handbook"), ("Microsoft Word - hb3", ""), ("hb.docx", ""), ("Untitled", "")],
)
def test_only_a_title_that_somebody_gave_counts(converted, declared, title):
    assert converted([PROSE], declared).title == title


def test_a_scan_is_refused_unless_it_has_been_through_ocr(converted):
    with pytest.raises(ConversionError, match="no text; if it is a scan"):
        converted([PICTURE, PICTURE])
    [(_, text)] = converted([f"{PICTURE}\n{PROSE}"]).places
    assert "twenty-five days" in text


def test_scanned_pages_are_named_and_no_other_page_loses_its_text(converted):
    contents = "\n".join(f"Chapter {n} {'. ' * 40}{n}" for n in range(1, 20))
    places = dict(converted([PROSE, PICTURE, "", "End", contents]).places)
    assert "twenty-five days" in places["page 1"]
    assert places["page 2"] == SCAN
    assert not places["page 3"].strip()
    assert "End" in places["page 4"]
    assert "Chapter 19" in places["page 5"]


def test_only_a_password_to_open_it_locks_a_file():
    with pytest.raises(ConversionError, match="locked with a password"):
        convert(SAVED / "locked.pdf")
    assert "The boiler is in the cellar." in convert(SAVED / "read-only.pdf").places[0][1]


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("arabic", "يجب تقديم الطلب إلى المدير قبل أسبوعين"), ("chinese", "需要人力资源部门批准")],
)
def test_words_are_neither_joined_nor_split(name, phrase):
    assert any(phrase in text for _, text in convert(SAVED / f"{name}.pdf").places)
