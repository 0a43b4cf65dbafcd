"""A fixed argument leaves the schema however it is declared, and the rest means what it did."""

import json
from copy import deepcopy

import pytest
from jsonschema import Draft202012Validator

from regleta.features.guard.fixed_schema import without_arguments
from regleta.pipeline.access import arguments_in

ENV = {"enum": ["prod", "dev"]}
PLAIN = {"properties": {"env": ENV, "n": {"type": "integer"}}, "required": ["env", "n"]}


@pytest.mark.parametrize(
    "schema",
    [
        PLAIN,
        {"allOf": [PLAIN]},
        {"$ref": "#/$defs/A", "$defs": {"A": {"allOf": [{"$ref": "#/$defs/B"}]}, "B": PLAIN}},
        {"$ref": "#/definitions/a~1b", "definitions": {"a/b": PLAIN}},
        {"oneOf": [PLAIN | {"properties": PLAIN["properties"] | {"env": {"const": it}}} for it in "ab"]},
        PLAIN | {"dependentRequired": {"n": ["env"], "env": ["n"]}},
        PLAIN | {"properties": PLAIN["properties"] | {"env": {"$ref": "#/$defs/E"}}, "$defs": {"E": ENV}},
    ],
)
def test_no_trace_of_the_argument_is_left(schema):
    before = deepcopy(schema)
    shown = without_arguments(schema, ["env"])
    assert schema == before
    assert (set(arguments_in(schema)), set(arguments_in(shown))) == ({"env", "n"}, {"n"})
    assert "env" not in json.dumps(shown)
    assert "prod" not in json.dumps(shown)
    valid = Draft202012Validator(shown).is_valid
    assert [valid(it) for it in ({"n": 1}, {"n": "1"}, {})] == [True, False, False]


def test_a_nested_object_keeps_its_member_of_that_name():
    node = PLAIN | {"properties": PLAIN["properties"] | {"child": {"$ref": "#/$defs/Node"}}}
    valid = Draft202012Validator(
        without_arguments({"$ref": "#/$defs/Node", "$defs": {"Node": node}}, ["env"])
    )
    assert valid.is_valid({"n": 1, "child": {"n": 2, "env": "dev"}})
    assert not valid.is_valid({"n": 1, "child": {"n": 2}})


def test_an_argument_that_points_to_the_fixed_one_keeps_its_type():
    schema = {"properties": {"env": ENV, "target": {"$ref": "#/properties/env"}}}
    valid = Draft202012Validator(without_arguments(schema, ["env"])).is_valid
    assert [valid({"target": it}) for it in ("dev", "moon")] == [True, False]
