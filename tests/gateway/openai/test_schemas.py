"""Schemas on their way to the model, and arguments on their way back."""

import copy
import json

import pytest
from jsonschema import Draft202012Validator

from regleta.openai.forms import WrongArguments
from regleta.openai.function import Function
from regleta.openai.validating import matches
from tests.support.strict_rules import problems

TEXT, INTEGER, NULL, MAP = ({"type": name} for name in ("string", "integer", "null", "object"))


def record(required="", **properties):
    return {"type": "object", "properties": properties, "required": required.split()}


def array(items):
    return {"type": "array", "items": items}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def converted(schema):
    before = copy.deepcopy(schema)
    function = Function("tool", {"name": "tool", "inputSchema": schema})
    assert problems(function.definition("responses")) == problems(function.definition("chat")) == []
    assert schema == before
    return function


def nested(levels):
    return record(a=nested(levels - 1)) if levels else TEXT


TAGGED = [record("kind v", kind={"const": "text"}, v=TEXT), record("kind v", kind={"const": "map"}, v=MAP)]
TREE = record(root=ref("Node")) | {"$defs": {"Node": record(label=TEXT, children=array(ref("Node")))}}
WAYS_BACK = {
    "optional": (record(a=TEXT, b={"enum": ["x"]}), {"a": None, "b": None}, {}),
    "nullable": (
        record(a={"type": ["string", "null"]}, b={"anyOf": [TEXT, NULL]}),
        {"a": None, "b": None},
        ...,
    ),
    "in arrays": (record(a=array(record(b=TEXT))), {"a": [{"b": None}]}, {"a": [{}]}),
    "null items": (record(a=array({"enum": [1, None]})), {"a": [None, 1]}, ...),
    "recursion": (
        TREE,
        {"root": {"label": None, "children": [{"label": "x", "children": None}]}},
        {"root": {"children": [{"label": "x"}]}},
    ),
    "root recursion": (record(next={"$ref": "#"}), {"next": {"next": None}}, {"next": {}}),
    "definitions": (
        record(a={"$ref": "#/definitions/a~1b", "description": "A"})
        | {"definitions": {"a/b": record(c=MAP)}},
        {"a": {"c": '{"d": null}'}},
        {"a": {"c": {"d": None}}},
    ),
    "untyped": (
        record(a={}, b=True, c={}, d={}),
        {"a": None, "b": "null", "c": '"1"', "d": "hi"},
        {"b": None, "c": "1", "d": "hi"},
    ),
    "forbidden": (record(a=False, b=TEXT), {"b": "x"}, ...),
    "no items": (record(a={"type": "array"}), {"a": ["1", "[2]"]}, {"a": [1, [2]]}),
    "tuple": (record(a={"type": "array", "prefixItems": [TEXT, MAP]}), {"a": '["x", {}]'}, {"a": ["x", {}]}),
    "big integers": (
        record(a=INTEGER, b={}),
        {"a": 10**40 + 1, "b": str(10**40 + 1)},
        {"a": 10**40 + 1, "b": 10**40 + 1},
    ),
    "tag says text": (record(a={"oneOf": TAGGED}), {"a": {"kind": "text", "v": "{}"}}, ...),
    "tag says map": (
        record(a={"oneOf": TAGGED}),
        {"a": {"kind": "map", "v": "{}"}},
        {"a": {"kind": "map", "v": {}}},
    ),
    "text or map": (
        record(a=array({"anyOf": [TEXT, MAP]})),
        {"a": ['"{}"', "{}", "1"]},
        {"a": ["{}", {}, "1"]},
    ),
    "word or map": (
        record(a=array({"anyOf": [MAP, {"const": "all"}]})),
        {"a": ["all", "{}"]},
        {"a": ["all", {}]},
    ),
    "lookalikes": (
        record(a={"anyOf": [record("v", v=TEXT), record("v", v=MAP)]}),
        {"a": '{"v": {}}'},
        {"a": {"v": {}}},
    ),
    "allOf": (
        {"allOf": [record(a={"type": ["string", "null"]}), record("b", a=TEXT, b=INTEGER)]},
        {"a": None, "b": 1},
        {"b": 1},
    ),
    "open": (
        record(a=TEXT) | {"additionalProperties": INTEGER},
        {"a": "x", "additional_properties": '{"b": 1}'},
        {"a": "x", "b": 1},
    ),
    "root union": ({"oneOf": TAGGED}, {"arguments": {"kind": "map", "v": "{}"}}, {"kind": "map", "v": {}}),
    "one of these": (
        record(a={"type": ["string", "null"]}, b=TEXT)
        | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"a": None, "b": "x"},
        {"b": "x"},
    ),
    "no properties": (MAP, {}, ...),
    "faulty schema": (record(a=INTEGER | {"minimum": 0, "exclusiveMinimum": True}), {"a": 1}, ...),
    "decimal steps": (record(a={"type": "number", "multipleOf": 0.1}), {"a": 0.3}, ...),
}


@pytest.mark.parametrize(("schema", "sent", "received"), WAYS_BACK.values(), ids=WAYS_BACK)
def test_the_tool_receives_what_its_own_schema_expects(schema, sent, received):
    function = converted(schema)
    assert function.definition("responses")["strict"]
    Draft202012Validator(function.conversion.parameters).validate(sent)
    assert function.arguments(json.dumps(sent)) == (sent if received is ... else received)


def test_refused_keywords_move_into_the_description():
    limit = {"type": "integer", "description": "How many.", "default": 5, "minimum": 1}
    assert converted(record(limit=limit, order={"enum": ["up"]})).conversion.parameters["properties"] == {
        "limit": {"type": ["integer", "null"], "description": "How many. (default: 5, minimum: 1)"},
        "order": {"type": ["string", "null"], "enum": ["up", None]},
    }


def test_a_model_that_ignores_the_strict_form_is_understood():
    assert converted(record(a=MAP, b=TEXT)).arguments('{"a": {"c": 1}}') == {"a": {"c": 1}}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"n": ', "not valid JSON"),
        ('{"n": NaN}', "not valid JSON"),
        ('{"n": 1e999}', "too large"),
        ('{"s": "\\ud800"}', "not valid JSON"),
        ("[" * 5000, "not valid JSON"),
        ("[]", "must be a JSON object"),
        ('{"n": 0}', "n: 0 is less than the minimum of 1"),
        ('{"m": "{oops"}', "'m' must be JSON text"),
        ('{"m": "[]"}', "not of type object"),
        (json.dumps({"s": "a" * 200 + "!"}), "does not match"),
    ],
)
def test_wrong_arguments_are_explained(text, complaint):
    schema = record(n=INTEGER | {"minimum": 1}, m=MAP, s=TEXT | {"pattern": "^(a+)+$"})
    with pytest.raises(WrongArguments, match=complaint):
        converted(schema).arguments(text)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"^(?!\.)(?=.*[)\d])\S+$", "a1", True),
        (r"^(?!\.)(?=.*[)\d])\S+$", ".1", False),
        (r"^(?!\.)(?=.*[)\d])\S+$", "ab", False),
        (r"^(?!a)b|a", "a", None),
        (r"(a)\1", "ab", None),
        (r"^\<a\\>$", "<a\\>", True),
    ],
)
def test_patterns_are_decided_without_backtracking_or_not_at_all(pattern, text, expected):
    assert matches(pattern, text) is expected


def doubling(keyword):
    links = {str(n): {keyword: [ref(n + 1), ref(n + 1)]} for n in range(60)}
    return record(a=ref(0)) | {"$defs": links | {"60": TEXT}}


NOT_STRICT = {
    "levels": nested(11),
    "properties": record(**{f"p{n}": {"type": "null"} for n in range(5001)}),
    "1,000 enum values": record(a={"enum": list(range(1000))}),
    "characters of names": record(**{"a" * 120_001: TEXT}),
    "characters in an enum": record(a={"enum": [f"{n:060}" for n in range(251)]}),
    "not a path within": record(a={"$ref": "file:///nowhere/schema.json"}),
    "leads nowhere": record(a=ref("Missing")),
    "circle": record(a=ref("A")) | {"$defs": {"A": ref("A")}},
    "chain": doubling("allOf"),
    "cases": record(a={"allOf": [{"anyOf": [TEXT, INTEGER]}] * 40}),
    "too large": record(a=ref(40))
    | {"$defs": doubling("allOf")["$defs"]}
    | {"properties": {"a": ref(47), "b": ref(47)}},
    "no object satisfies": record("b", b=False),
}


@pytest.mark.parametrize("why", NOT_STRICT)
def test_a_tool_that_cannot_be_strict_keeps_its_schema_and_says_why(why):
    function = converted(NOT_STRICT[why])
    assert why in function.conversion.why_not_strict
    definition = function.definition("responses")
    assert (definition["strict"], definition["parameters"]) == (False, NOT_STRICT[why])


def test_ten_levels_are_strict():
    assert converted(nested(10)).conversion.why_not_strict is None


def test_even_a_loose_array_has_items():
    function = converted(record(a=ref("Missing"), default={"type": "array"}))
    assert function.conversion.parameters["properties"]["default"] == array({})
    assert function.arguments('{"a": null}') == {"a": None}


def test_a_loose_root_states_what_it_may_not_have():
    rules = {"allOf": [{"required": ["a"]}], "not": {"required": ["b"]}}
    loose = converted(record(a=ref("Missing")) | rules).conversion.parameters
    assert not rules.keys() & loose.keys()
    assert loose["description"] == '(allOf: [{"required":["a"]}]) (not: {"required":["b"]})'


def test_a_rule_in_a_description_comes_with_what_it_refers_to():
    scores = MAP | {"propertyNames": ref("Colour"), "default": ref("Data")}
    function = converted(record(a=scores) | {"$defs": {"Colour": {"enum": ["red"]}}})
    said = function.conversion.parameters["properties"]["a"]["description"]
    assert 'where #/$defs/Colour is {"enum":["red"]}' in said


def test_exponential_schemas_do_not_stall_a_call():
    assert converted(doubling("allOf")).arguments('{"a": "x"}') == {"a": "x"}
    twins = {"anyOf": [record(a=ref("T"), b=kind) for kind in (TEXT, INTEGER)]}
    sent, received = None, {"b": 1}
    for _ in range(40):
        sent, received = {"a": sent, "b": 1}, received if sent is None else {"a": received, "b": 1}
    function = converted(record(a=ref("T")) | {"$defs": {"T": twins}})
    assert function.arguments(json.dumps({"a": sent})) == {"a": received}
