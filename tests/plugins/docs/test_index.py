"""How the index matches and ranks."""

from contextlib import closing

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from regleta.text import fold
from regleta_docs.adapters.index import matching
from regleta_docs.adapters.index.store import SqliteIndex
from regleta_docs.domain.excerpts import excerpts
from regleta_docs.domain.pages import Page, Section, one_line
from regleta_docs.domain.queries import Query

pieces = st.sampled_from([*"aÑßé依がİ한+#*(\"'-.:^ \n\0", "run", "the", "OR", "NEAR", "😀"])
texts = st.lists(pieces, max_size=12).map("".join) | st.text(st.characters(codec="utf-8"), max_size=12)


def indexed(*bodies):
    index = SqliteIndex(None)
    index.update([(Page(f"{n}.md", "", (Section("", body),)), "") for n, body in enumerate(bodies)], [])
    return closing(index)


def found(query, *bodies, **options):
    with indexed(*bodies) as index:
        return [bodies[int(match.path[:-3])] for match in index.rank(Query.parse(query, **options), 10).best]


def searchable(text):
    return len(one_line(text)) >= 2 and fold(one_line(text)).strip()


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("running", "It runs."),
        ("How are the dependencies declared?", "Declare a dependency."),
        ("canciones", "Una CANCIÓN."),
        ("¿Cómo se configuran los servidores?", "Configuración del servidor."),
        ("如何使用依赖注入？", "这是依赖注入系统。"),
        ("データベースの接続", "まずデータベースに接続します。"),
        ("天使很多", "天使很多。"),
        ("to be", "Be quick."),
        ("qu", "unique"),
        ("ue", "unique"),
        ("ependency injec", "Dependency\ninjection"),
    ],
)
def test_a_query_finds_its_text_and_no_other(query, text):
    assert found(query, text, "How is the weather? ¿Cómo son los gatos? 天气很好") == [text]


@pytest.mark.parametrize(
    ("query", "meant", "other"),
    [
        ("--reload", "Start it with --reload, and then wait a while.", "Reload, reload, reload."),
        ("Backbone.sync", "Override Backbone.sync to store things elsewhere.", "Backbone sync"),
        ("Is there a C++ client?", "A C++ client exists now.", "A C client."),
        ("What does --reload do?", "Use --reload here.", "Use reload here."),
    ],
)
def test_an_identifier_as_typed_comes_first(query, meant, other):
    assert found(query, other, meant, "hay", "straw", "grass")[0] == meant


def test_quotes_are_a_demand_among_keywords_and_a_preference_in_a_question():
    bodies = ("wine, red cheese", "red wine", "red wine and cheese")
    assert found('"red wine" cheese', *bodies) == ["red wine and cheese", "red wine"]
    assert found('"wine red"', *bodies) == []
    assert len(found('Which cheese goes well with "blue wine"?', *bodies)) == 3


def test_part_of_a_word_is_found_among_many_whole_words():
    assert "xred winery" in found("red wine", *["wine that is red"] * 300, "xred winery")


@pytest.mark.parametrize("shared", [False, True])
def test_a_common_words_pages_follow_every_writer(tmp_path, monkeypatch, shared):
    monkeypatch.setattr(matching, "_COMMON", 1)
    file = tmp_path / "index.db" if shared else None
    with closing(SqliteIndex(file)) as index, closing(SqliteIndex(file)) as other:
        for count in (1, 2, 3):
            (other if shared else index).update([(Page(f"{count}.md", "", (Section("", "runs"),)), "")], [])
            assert index.rank(Query.parse("running"), 5).total == count


def test_an_excerpt_shows_where_only_a_stem_matched():
    text = "Hay.\n\n" + "Straw is dry. " * 60 + "She STUDIED it. " + "Grass is wet. " * 60
    with indexed(text) as index:
        query = Query.parse("studying")
        [excerpt] = excerpts(index.rank(query, 1).best[0].sections, query, 3)
    assert "She STUDIED it." in excerpt.text
    assert excerpt.text.strip("…") in text


@pytest.mark.parametrize(
    ("query", "near"), [("midleware", ["middleware"]), ("imddleware", ["middleware"]), ("zebra", [])]
)
def test_near_spellings_are_whole_words_of_the_pages(query, near):
    with indexed("Add a Middleware.") as index:
        assert index.near_spellings(Query.parse(query)) == near


@given(texts, texts, texts, st.booleans())
def test_a_page_that_holds_the_query_is_found(before, text, after, case_sensitive):
    page = before + text + after
    # An accent that follows the query makes its last letter another one.
    assume(searchable(text) and one_line(text) in one_line(page))
    assert found(text, page, case_sensitive=case_sensitive) == [page]


@given(texts, texts)
def test_any_query_runs_and_case_sensitive_finds_only_its_text(text, page):
    assume(searchable(text))
    query = Query.parse(text)
    with indexed(page) as index:
        index.near_spellings(query)
        for match in index.rank(query, 1).best:
            assert all(each.text.strip("…") in one_line(page) for each in excerpts(match.sections, query, 5))
    assert bool(found(text, page, case_sensitive=True)) == (one_line(text) in one_line(page))
