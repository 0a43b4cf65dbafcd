import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta.features.guard.long_text import Body, as_json, json_pieces, passages, size_of, split
from regleta.mounts.listing import Kind

CLUSTERS = ["a", "\r\n", "e\u0301\u0323", "👩🏽‍🚀", "👨‍👩‍👧", "🇪🇸", "🇯🇵", "1️⃣", "कि", "\0", "\ud83d", "漢"]


@given(st.lists(st.sampled_from(CLUSTERS), max_size=60), st.integers(24, 80))
def test_parts_fit_and_join_and_end_between_characters(clusters, room):
    parts = list(split("".join(clusters), room))
    assert "".join(parts) == "".join(clusters)
    assert all(0 < size_of(part) <= room for part in parts)
    whole = {"".join(clusters[: count + 1]) for count in range(len(clusters))}
    assert all("".join(parts[: count + 1]) in whole for count in range(len(parts)))


def test_a_cluster_that_is_longer_than_a_part_is_split_all_the_same():
    assert list(split("\u0301" * 100, 100)) == ["\u0301" * 50] * 2


@given(st.lists(st.text("aßİ .", min_size=1, max_size=9), min_size=1, max_size=6), st.data())
def test_a_search_names_the_parts_that_a_match_lies_in(filler, data):
    text = "".join(filler)
    begin = data.draw(st.integers(0, len(text)))
    text = f"{text[:begin]}Große (x){text[begin:]}"
    size = data.draw(st.integers(1, 12))
    parts = [text[start : start + size] for start in range(0, len(text), size)]
    assert list(passages(parts, "GROSSE (X)", 0)) == [(begin // size, (begin + 8) // size, "Große (x)")]


def test_close_matches_share_a_passage_within_a_part():
    assert list(passages(["x.x......x", "x"], "x", 3)) == [(0, 0, "x.x."), (0, 0, "...xx"), (1, 1, "..xx")]


@pytest.mark.parametrize(
    ("texts", "structured", "repeats"),
    [
        (["hi"], {"result": "hi"}, True),
        (['{\n "b": 1, "a": 2}'], {"a": 2, "b": 1}, True),
        (["[1, 2]"], {"result": [1, 2]}, True),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}, True),
        (["a", "b"], {"result": ["a", "b"]}, True),
        (['{"a": 1}'], {"a": True}, False),
        (["hi"], {"result": "hi", "next": 2}, False),
        (["[" * 5000], {"a": 1}, False),
        ([], {"result": []}, False),
    ],
)
def test_only_structured_content_that_adds_nothing_is_a_repeat(texts, structured, repeats):
    result = {"content": [{"type": "text", "text": it} for it in texts], "structuredContent": structured}
    assert Body(Kind.TOOL, result).repeats_itself() is repeats


def test_structured_content_is_encoded_only_up_to_the_limit():
    value = {"a": {"rows": [[number, "é"] for number in range(250)], "b": {}}, '"': [None]}
    assert "".join(json_pieces(value)) == as_json(value)
    size = len(as_json(value).encode())
    assert [Body(Kind.TOOL, {"structuredContent": value}).fits(it) for it in (size, size - 1)] == [
        True,
        False,
    ]
    value["a"]["rows"].append(object())  # It cannot be encoded.
    assert not Body(Kind.TOOL, {"structuredContent": value}).fits(1000)


@pytest.mark.parametrize("written", ["Ibáñez", "Iba\u0301n\u0303ez", "IBANEZ"])
def test_search_ignores_accents_however_they_are_written(written):
    parts = ["Straße e\u0301 " * 20, f"Ana {written} vino"]
    for wanted in ("ibanez", "IBÁÑEZ"):
        assert list(passages(parts, wanted, 0)) == [(1, 1, written)]
    assert list(passages(parts, "\u0301", 0)) == []
