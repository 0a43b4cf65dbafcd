"""Whatever a strict schema lets a model write has the original's shape after the way back."""

import json
import random
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema
from jsonschema import Draft202012Validator, validators

from regleta.openai.forms import Array, Encoded, Record, WrongArguments
from regleta.openai.function import Function, Restorer
from regleta.openai.reading import WRAPPER
from regleta.openai.toolbox import Toolbox
from tests.support.strict_rules import problems

SAMPLES = {
    "string": "{}",
    "integer": 2**70,
    "number": 0.5,
    "boolean": True,
    "null": None,
    "array": [],
    "object": {"from text": True},
}
SHAPE = {
    "type",
    "enum",
    "const",
    "required",
    "$ref",
    "$defs",
    "properties",
    "items",
    "anyOf",
    "oneOf",
    "allOf",
}


def unless_from_text(keyword):
    """The properties inside JSON text are the model's to choose, so a sample's are not judged."""

    def check(validator, rule, value, schema):
        if value != SAMPLES["object"]:
            yield from Draft202012Validator.VALIDATORS[keyword](validator, rule, value, schema)

    return check


ShapeValidator = validators.extend(
    Draft202012Validator,
    {keyword: unless_from_text(keyword) for keyword in ("required", "additionalProperties")},
)


def shape_of(schema):
    """Without the rules that only a description states, which no generator reads."""
    if not isinstance(schema, dict):
        return schema
    shape = {"additionalProperties": False} if schema.get("additionalProperties") is False else {}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs", "definitions"):
            shape[keyword] = {name: shape_of(inner) for name, inner in value.items()}
        elif keyword in ("anyOf", "oneOf", "allOf"):
            shape[keyword.replace("one", "any")] = list(map(shape_of, value))
        elif keyword in SHAPE:
            shape[keyword] = shape_of(value) if keyword == "items" else value
    return shape


def written(form, rng, depth=0):
    """Arguments as a model might write them. The test checks that the strict schema allows them."""

    def chosen(choice):
        forms = [f for f in choice.forms if depth < 5 or not isinstance(f, Record)] or list(choice.forms)
        return written(rng.choice(forms), rng, depth + 1)

    if isinstance(form, Encoded):
        return json.dumps(SAMPLES[rng.choice(sorted(form.types))])
    if isinstance(form, Array):
        return [chosen(form.items) for _ in range(rng.randrange(3) if depth < 5 else 0)]
    if isinstance(form, Record):
        left_out = {
            name for name in form.fields if name not in form.required and rng.random() < 0.3 + depth / 7
        }
        sent = {name: None if name in left_out else chosen(choice) for name, choice in form.fields.items()}
        return sent | ({form.rest: rng.choice([None, "{}"])} if form.rest else {})
    return rng.choice(form.values) if form.values else SAMPLES[form.type]


def check_way_back(function, sent):
    restored = Restorer(keep_nulls=True).restore(function.conversion.root, sent)
    arguments = restored[WRAPPER] if function.conversion.wrapped else restored
    ShapeValidator(shape_of(function.tool["inputSchema"])).validate(arguments)


def check_round_trips(function, rng, times):
    strict = Draft202012Validator(function.conversion.parameters)
    for _ in range(times):
        strict.validate(sent := written(function.conversion.root, rng))
        check_way_back(function, sent)


@pytest.fixture(scope="module")
def real_tools(data):
    live = json.loads((data / "tools/livemcpbench/tools.json").read_bytes())
    proxy = json.loads((data / "tools/mcpproxy/corpus_v2.tools.json").read_bytes())["tools"]
    tools = live + [
        {"name": t["tool"], "description": t["description"], "inputSchema": t["schema"]} for t in proxy
    ]
    return Toolbox(tools, has_resources=False)


def test_every_real_tool_is_exported_under_the_rules(real_tools):
    definitions, not_strict = real_tools.export("responses")
    assert len({definition["name"] for definition in definitions}) == 572
    assert [problem for definition in definitions for problem in problems(definition)] == []
    assert len(not_strict) <= 572 * 0.01, not_strict


def test_every_real_tool_receives_its_own_shape(real_tools):
    for function in real_tools.functions.values():
        if function.conversion.root:
            check_round_trips(function, random.Random(function.name), 8)


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_arguments_drawn_from_the_strict_schema_alone_have_the_originals_shape(real_tools, draws):
    # This generator knows neither recursion nor what JSON text is.
    def drawable(function):
        text = json.dumps(function.conversion.parameters)
        return function.conversion.root and "JSON text" not in text and "$ref" not in text

    function = draws.draw(st.sampled_from(list(real_tools.functions.values())).filter(drawable))
    check_way_back(function, draws.draw(from_schema(function.conversion.parameters)))


def awkward(rng, depth):
    """A schema that mixes the things that adapters get wrong, with few names so that members collide."""
    leaves = [
        *({"type": name} for name in SAMPLES),
        {"type": rng.sample(list(SAMPLES), 2)},
        {"enum": rng.sample(["a", "{}", 1, True, None, 0.5], 2)},
        {"const": rng.choice("ab")},
        {"$ref": "#/definitions/node", "description": "A node"},
        {"type": "object", "additionalProperties": {"type": "integer"}},
        {"type": "array", "prefixItems": [{"type": "string"}]},
        {},
        True,
    ]
    kind = rng.choice(["leaf", "object", "object", "array", "anyOf", "oneOf", "allOf"]) if depth else "leaf"
    if kind == "leaf":
        return rng.choice(leaves)
    if kind == "array":
        return {"type": "array", "items": awkward(rng, depth - 1)}
    if kind == "object":
        return awkward_object(rng, depth)
    member = awkward_object if kind == "allOf" or rng.random() < 0.5 else awkward
    return {kind: [member(rng, depth - 1) for _ in range(2)]}


def awkward_object(rng, depth):
    properties = {name: awkward(rng, max(depth - 1, 0)) for name in rng.sample("abc", 2)}
    required = [name for name in properties if rng.random() < 0.3]
    openness = rng.choice([{}, {}, {"additionalProperties": False}, {"additionalProperties": True}])
    return {"type": "object", "properties": properties, "required": required} | openness


def test_awkward_schemas_receive_their_own_shape():
    strict = 0
    for seed in range(400):
        rng = random.Random(seed)
        node = {"type": "object", "properties": {"a": awkward(rng, 1), "b": {"$ref": "#/definitions/node"}}}
        root = awkward_object(rng, 3) if seed % 4 else {"anyOf": [awkward_object(rng, 2) for _ in range(2)]}
        function = Function("tool", {"inputSchema": root | {"definitions": {"node": node}}})
        assert problems(function.definition("chat")) == [], seed
        if function.conversion.root:
            strict += 1
            check_round_trips(function, rng, 6)
    assert strict > 360


def test_a_malformed_schema_never_breaks_the_export_or_a_call():
    keywords = [
        *sorted(SHAPE),
        "additionalProperties",
        "patternProperties",
        "not",
        "description",
        "pattern",
        "$schema",
    ]
    rubbish = [None, True, 0, "", "#", "array", [], [None], [[]], [{}], {}, {"a": 1}, {"a": []}]
    for seed in range(1000):
        rng = random.Random(seed)
        broken = {rng.choice(keywords): rng.choice(rubbish) for _ in range(3)}
        function = Function("tool", {"inputSchema": rng.choice([{"properties": {"a": broken}}, broken])})
        assert problems(function.definition("responses")) == [], broken
        with suppress(WrongArguments):
            assert isinstance(function.arguments('{"a": "[1]"}'), dict)
