from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regleta.auth.policy import Policy
from regleta.catalogue import Catalogue, Section, View
from regleta.features.tool_search import index as finder
from regleta.features.tool_search.index import Finder
from regleta.features.tool_search.words import words
from regleta.mounts.listing import Kind, Listing


def section(mount, tools):
    """`tools` gives each name a description, or the rest of a definition."""
    listed = [
        {"name": name, "inputSchema": {}} | (it if isinstance(it, dict) else {"description": it})
        for name, it in tools.items()
    ]
    owner = SimpleNamespace(name=mount, stands_in=False, config=SimpleNamespace(prefix=True))
    return Section(owner, Listing({**Listing().lists, Kind.TOOL: listed}), 50)


def search(query, *sections, deny=(), using=None):
    view = View(Catalogue(sections), Policy(["*"], deny))
    return [entry.own_name for entry in (using or Finder()).search(view, query, 5)]


NESTED = {"items": {"anyOf": [{"properties": {"postalCode": {"enum": ["express", 3]}}}, True]}}
TOOLS = section(
    "kit",
    {
        "getHTTPResponseURLs": "",
        "list_issues": "List the issues of a project.",
        "list_issue_comments": "List the comments on an issue.",
        "delete-file": "Delete a file.",
        "read_file": "Read a file.",
        "fetch": "Download a URL.",
        "forecast": "Get the weather forecast for a city.",
        "help": "Say what this server can do, and how it would like to be used.",
        "the": {"title": "Barometer", "description": None},
        "ship": {"inputSchema": {"properties": {"parcels": NESTED}}},
        "es": "Calcula las nóminas de los empleados.",
        "de": "Sucht die Bücher in der Bibliothek.",
        "fr": "Affiche les journaux du serveur.",
        "pl": "Rozkład jazdy: Łódź",
        "ru": "Отправляет сообщения пользователям",
        "zh": "查询火车票余票信息",
        "ja": "カレンダーに予定を追加します",
        "ko": "주식의 가격을 조회합니다",
        "th": "ค้นหาร้านอาหารใกล้เคียง",
        "hi": "किताबें खोजें",
        "ar": "ترجمة النصوص",
    },
)
CHATTY = (
    "Hi! I hope you can help. I'm off to Lisbon next week and my boss would like to know what to pack, "
    "so could you please tell me what the weather will be like there? Thanks a lot!"
)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("http response url", "getHTTPResponseURLs"),
        ("issue list", "list_issues"),
        ("comments of an issue", "list_issue_comments"),
        ("erase a document", "delete-file"),
        ("read /srv/weather/forecast.txt", "read_file"),
        ("download https://example.com/issues/list", "fetch"),
        (CHATTY, "forecast"),
        ("help", "help"),
        ("barometers", "the"),
        ("the", "the"),
        (" `kit_the` ", "the"),
        ("postal code", "ship"),
        ("express", "ship"),
        ("calcular NOMINA", "es"),
        ("Buch", "de"),
        ("journal", "fr"),
        ("lodz", "pl"),
        ("сообщение", "ru"),
        ("我想买火车票", "zh"),
        ("予定", "ja"),
        ("가격", "ko"),
        ("ร้านอาหาร", "th"),
        ("किताब", "hi"),
        ("نصوص", "ar"),
    ],
)
def test_the_tool_that_is_meant_comes_first(query, best):
    assert search(query, TOOLS)[0] == best


@pytest.mark.parametrize("query", ["zebra", "of a", "?!", "\ud800\0"])
def test_nothing_is_found_for_words_that_no_tool_has(query):
    assert search(query, TOOLS) == []


def test_names_are_split_however_they_are_joined():
    assert words("s3_put-object.v2") == ["s", "3", "put", "object", "v", "2"]
    assert words("XMLHttpIDs") == ["xml", "http", "ids", "xmlhttpids"]


TEXTS = st.lists(
    st.sampled_from(["read", "get", "files", "file", "mail", "de", "los", "天气"]), max_size=9
).map(" ".join)


@settings(max_examples=60)
@given(st.lists(TEXTS, max_size=8), st.lists(TEXTS, max_size=8), TEXTS)
def test_hidden_tools_change_neither_the_results_nor_their_order(shown, hidden, query):
    visible = {f"open{n}": text for n, text in enumerate(shown)}
    secret = {f"secret{n}": text for n, text in enumerate(hidden)}
    among_hidden = search(
        query, section("kit", secret | visible), section("vault", secret), deny=["*_secret*"]
    )
    assert among_hidden == search(query, section("kit", visible))


def test_only_a_mount_whose_tools_changed_is_read_again(monkeypatch):
    shared, read, document_of = Finder(), [], finder.document_of
    assert search("stamp", TOOLS, section("post", {"weigh": "stamp"}), using=shared) == ["weigh"]
    monkeypatch.setattr(
        finder, "document_of", lambda it, stems: read.append(it.name) or document_of(it, stems)
    )
    assert search("stamp", section("post", {"frank": "stamp"}), TOOLS, using=shared) == ["frank"]
    assert search("stamp", TOOLS, using=shared) == []
    assert read == ["post_frank"]
