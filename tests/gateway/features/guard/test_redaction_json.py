"""Redacted JSON stays valid, keeps its layout and meets the listed schema. All data here is fictional."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from regleta.features.guard.redaction.detectors import Detectors
from regleta.features.guard.redaction.json import MAX_NESTING, TooDeep
from regleta.features.guard.redaction.messages import redact_message, with_loose_output

EMAIL, CARD = "ana.ruiz@fictional-shop.com", 4111111111111111
MARKS = {"E": "emails", "C": "cards", "P": "phones", "S": "secrets"}


@pytest.fixture(scope="module")
def redact():
    find_all = Detectors(MARKS.values()).find_all
    return lambda key, value: redact_message({key: value}, find_all)[key]


def filled(text):
    for letter, kind in MARKS.items():
        text = text.replace(f"<{letter}>", f"[redacted: {kind}]")
    return text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'{{\n  "a" : {CARD},\t"b": 1.50, "b": 1e3\n}}', '{\n  "a" : "<C>",\t"b": 1.50, "b": 1e3\n}'),
        (f'{{"a": {CARD}, "a": 1}}', '{"a": "<C>", "a": 1}'),
        (f"[{CARD}.0, 0.{CARD}]", f'["<C>", 0.{CARD}]'),
        (f'{{"a": {CARD}}}\n{{"a": "{EMAIL}"}}\n', '{"a": "<C>"}\n{"a": "<E>"}\n'),
        (f"To {EMAIL}:\n```json\n[{CARD}]\n```\n{CARD}", 'To <E>:\n```json\n["<C>"]\n```\n<C>'),
        (r'{"a": "Hi\nana.ruiz\u0040fictional-shop.com\n"}', r'{"a": "Hi\n<E>\n"}'),
        (rf'"Hi\n{EMAIL}"', r'"Hi\n<E>"'),
        (rf'{{"a": {CARD}, "cut": "Hi\n{EMAIL} and', r'{"a": "<C>", "cut": "Hi\n<E> and'),
        (rf'{{"a": "{{\"b\": {CARD}}}"}}', r'{"a": "{\"b\": \"<C>\"}"}'),
        (rf'["é \ud800 {EMAIL}"]', r'["é \ud800 <E>"]'),
        (f'{{"{EMAIL}": 1, "x{EMAIL}": 2}}', '{"<E>": 1, "<E> (2)": 2}'),
        ('{"phone": "2065550101", "id": "2065550101"}', '{"phone": "<P>", "id": "2065550101"}'),
        ('{"phone": [{"number": 2065550101}]}', '{"phone": [{"number": "<P>"}]}'),
        ('{"phone": 206-555-0101}', '{"phone": <P>}'),
        (r'{"password": "a \"b\" [1, 2, 3] c"}', '{"password": "<S>"}'),
        ('[{"name": "DB_PASSWORD", "value": "x9!kq2Lp"}]', '[{"name": "DB_PASSWORD", "value": "<S>"}]'),
        (r'password = "x9!k\\q2Lp"', 'password = "<S>"'),
        ("Pay [4111 1111 1111 1111] or [1, 4111-1111-1111-1111]", "Pay [<C>] or [1, <C>]"),
        (
            '{"columns":["id","x","phone"],"rows":[[2065550101,{"a":[1]},2065550101],[1,null,"2065550101"]]}',
            '{"columns":["id","x","phone"],"rows":[[2065550101,{"a":[1]},"<P>"],[1,null,"<P>"]]}',
        ),
        (
            '{"fields": [{"name": "id"}, {"name": "phone"}], "data": [[2065550101, 2065550101]]}',
            '{"fields": [{"name": "id"}, {"name": "phone"}], "data": [[2065550101, "<P>"]]}',
        ),
    ],
)
def test_only_the_values_change(redact, text, expected):
    assert redact("text", text) == filled(expected)
    # After prose it is no whole document, and is read in the other way.
    assert redact("text", f"See {text}") == f"See {filled(expected)}"


harmless = st.none() | st.booleans() | st.integers(-999, 999) | st.text('ab"\\\n[]{}:, é', max_size=8)
documents = st.recursive(
    st.sampled_from([(EMAIL, filled("<E>")), (CARD, filled("<C>"))]) | harmless.map(lambda it: (it, it)),
    lambda inner: st.one_of(
        st.lists(inner, max_size=4).map(lambda its: tuple([it[n] for it in its] for n in (0, 1))),
        st.dictionaries(st.text('k"\\:', max_size=3), inner, max_size=3).map(
            lambda its: tuple({key: it[n] for key, it in its.items()} for n in (0, 1))
        ),
        inner.map(lambda pair: tuple(json.dumps([it]) for it in pair)),
    ),
    max_leaves=12,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(documents, st.sampled_from([None, 2]))
def test_any_document_keeps_all_but_its_sensitive_values(redact, pair, indent):
    given, expected = pair
    assert redact("structuredContent", given) == expected
    for prose in ("", "See "):
        text, redacted = (prose + json.dumps([it], indent=indent) for it in pair)
        assert redact("text", text) == redacted


def test_a_long_table_keeps_its_columns_to_the_end(redact):
    table = {"columns": ["id", "phone", "n"], "rows": [[2065550101, 2065550101, n] for n in range(3000)]}
    redacted = table | {"rows": [[2065550101, filled("<P>"), n] for n in range(3000)]}
    assert redact("structuredContent", table) == redacted
    assert redact("text", f"See {json.dumps(table)}") == f"See {json.dumps(redacted)}"


def test_private_keys_that_are_lists_of_lines_go_whole(redact):
    def key(line):
        return ["-----BEGIN " + "PRIVATE KEY-----", line * 16, line[::-1] * 16, "-----END PRIVATE KEY-----"]

    lines = {"lines": ["before", *key("MIIe"), "between", *key("Qx7z"), "after"]}
    gone = [filled("<S>")] * 4
    expected = {"lines": ["before", *gone, "between", *gone, "after"]}
    assert redact("structuredContent", lines) == expected
    assert redact("text", f"See {json.dumps(lines)}") == f"See {json.dumps(expected)}"


def test_json_that_is_escaped_too_often_is_refused(redact):
    text = EMAIL
    for _ in range(MAX_NESTING + 1):
        text = '["' + text.replace("\\", r"\u005c").replace('"', r"\u0022") + '"]'
    with pytest.raises(TooDeep):
        redact("text", text)


@pytest.mark.parametrize(
    ("media", "encoding", "prefix", "changes"),
    [
        ("application/ld+json", "utf-8", "", True),
        ("text/plain; charset=utf-16-le", "utf-16-le", "", True),
        (None, "utf-16", "", True),
        (None, "utf-8", "\0", False),
        ("image/png", "utf-8", "", False),
    ],
)
def test_a_blob_is_redacted_if_it_is_text(redact, media, encoding, prefix, changes):
    blob = base64.b64encode(f"{prefix}{EMAIL}".encode(encoding)).decode()
    [shown] = redact("contents", [{"mimeType": media, "blob": blob}])
    assert base64.b64decode(shown["blob"]).decode(encoding) == (filled("<E>") if changes else prefix + EMAIL)


def test_the_listed_schema_takes_a_redacted_result_and_still_refuses_another_shape(redact):
    schema = {
        "type": "object",
        "$defs": {"card": {"type": "integer", "minimum": 1}},
        "properties": {
            "cards": {"type": "array", "items": {"$ref": "#/$defs/card"}, "uniqueItems": True},
            "to": {"oneOf": [{"const": EMAIL}, {"type": "string", "maxLength": 3}]},
            "by": {"patternProperties": {"@": {}}, "additionalProperties": False, "required": [EMAIL]},
        },
        "required": ["cards"],
    }
    result = {"cards": [CARD, 5555555555554444], "to": EMAIL, "by": {EMAIL: 1}}
    Draft202012Validator(schema).validate(result)
    listed = Draft202012Validator(with_loose_output({"outputSchema": schema})["outputSchema"])
    listed.validate(redact("structuredContent", result))
    assert not any(map(listed.is_valid, [{}, {"cards": [None]}]))
    assert with_loose_output({"name": "x", "outputSchema": {"$ref": "#/oneOf/0"}}) == {"name": "x"}
