import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from regleta_docs.adapters.index.store import SqliteIndex
from regleta_docs.adapters.markdown import MarkdownParser
from regleta_docs.domain.contents import chapters
from regleta_docs.domain.excerpts import LENGTH, excerpts
from regleta_docs.domain.pages import Section
from regleta_docs.domain.queries import Query

parse = MarkdownParser().parse
markdown = st.lists(
    st.sampled_from(
        ["# ", "---", "```", "\n", "\n\n", " ", "title: ", '"', "Año", "ß", "依赖", "C++", "\x0c"]
    )
).map("".join)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("---\ntitle: Plain # a comment\n---\n# No", "Plain"),
        ('---\ntitle: "A: \\"b\\""\n---', 'A: "b"'),
        ("\n---  \n\ntitle: 'It''s'\n---\n", "It's"),
        ('+++\ntitle = "Toml"\n+++\n', "Toml"),
        ("---\n# a comment\nseo:\n  title: No\n---\n# Heading", "Heading"),
        ("---\ntitle: >-\n  Folded\n---\n# Heading", "Folded"),
        ("---\n---\n# Heading\n\n---\n", "Heading"),
        ("---\n\n# After a rule\n\n---\n", "After a rule"),
        ("```sh\n# comment\n```\nUnderlined\n===", "file name"),
        ("Underlined\n===", "Underlined"),
        ("# Use `x` in **[C#](a.md)** { #use-x }", "Use x in C#"),
        ("#\ntext", "file name"),
    ],
)
def test_title(text, title):
    assert parse("a/file name.md", text).title == title


@given(markdown, st.integers(0, 400), markdown)
@example("# \n# ", 1, "")
def test_the_quick_title_is_the_pages_title(before, distance, after):
    text = before + "x" * distance + after
    assert MarkdownParser().title("a.md", text) == parse("a.md", text).title


def test_a_closed_parser_stops_at_the_next_block():
    parser = MarkdownParser()
    parser.close()
    with pytest.raises(InterruptedError):
        parser.parse("a.md", "text")


@given(markdown | st.text(st.characters(exclude_characters="\r", codec="utf-8")))
def test_sections_add_up_to_a_page_that_hides_nothing(text):
    assume(not any(mark in text for mark in ("%%", "<!", "{#", "{/", "]:")))
    assert parse("a.md", text).text == text


@pytest.mark.parametrize(
    ("paths", "numbers"),
    [
        (["0.md", "cap 7.md", "123-x.md", "intro.md"], ["00", "07", "123", None]),
        (["1-a.md", "01-b.md", "x/2.md"], [None, None, None]),
        (["1-a.md", "x/1-b.md"], ["01", None]),
        (["02-models.md", "07-oauth2.md"], ["02", "07"]),
        (["v2-part-1.md", "v2-part-3.md"], ["01", "03"]),
    ],
)
def test_chapter_numbers(paths, numbers):
    assert [chapters(paths).get(path) for path in paths] == numbers


@given(st.sets(st.text("012-a", max_size=5)))
def test_no_two_pages_share_a_chapter(paths):
    numbers = chapters(paths)
    assert len(set(numbers.values())) == len(numbers)


@given(markdown, st.text('aÑßé依+*("-. ', min_size=2, max_size=8), markdown, st.booleans())
def test_a_page_that_holds_the_query_is_found(before, text, after, case_sensitive):
    assume(len(text.strip()) >= 2)
    index = SqliteIndex(None)
    index.update([(parse("a.md", before + text + after), "stamp")], [])
    assert index.rank(Query.parse(text, case_sensitive=case_sensitive), 1).total == 1


@given(st.sampled_from(["ß ", "é", "ﬃ x ", "依", "한글 "]), st.integers(0, 600), st.integers(0, 600))
def test_an_excerpt_is_original_text_around_the_match(filler, before, after):
    text = filler * before + "Canción" + filler * after
    [excerpt] = excerpts([Section("", text)], Query.parse("cancion"), 5)
    cut = excerpt.text.strip("…")
    assert "Canción" in cut
    assert cut in text
    assert len(cut) <= LENGTH
