"""The checker that the OpenAI tests rely on can tell each kind of fault."""

import pytest

from tests.support.strict_rules import problems

TEXT = {"type": "string"}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def tool(parameters, **changes):
    return {"type": "function", "name": "a_b-1", "parameters": parameters, "strict": True} | changes


def nested(levels):
    return closed(a=nested(levels - 1)) if levels else TEXT


def enum(count, width=1):
    return TEXT | {"enum": [f"{number:0{width}}" for number in range(count)]}


def wide(count):
    return closed(**{f"p{number}": TEXT for number in range(count)})


@pytest.mark.parametrize(
    "parameters",
    [
        closed(),
        closed(default=TEXT, a={"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
        closed(a={"type": ["array", "null"], "items": {"$ref": "#/$defs/A"}}) | {"$defs": {"A": closed()}},
        nested(10),
        wide(5000),
        closed(a=enum(1000, 15)),
        closed(a=enum(250, 100)),
    ],
)
def test_a_sound_tool_passes_in_both_shapes(parameters):
    function = {"name": "a", "parameters": parameters, "strict": True}
    assert problems(tool(parameters)) == problems({"type": "function", "function": function}) == []


REFUSED = "default minimum pattern format minLength minItems allOf oneOf not if dependentRequired"


@pytest.mark.parametrize(
    ("definition", "fault"),
    [
        (tool(closed(), type="custom"), "not function"),
        (tool(closed(), name="a.b"), "bad name"),
        (tool(closed(), name="a" * 65), "bad name"),
        (tool(closed(), description=1), "not text"),
        (tool(closed(), strict=None), "not stated"),
        (tool(closed() | {"anyOf": [closed()]}), "root is not"),
        (tool({"type": "object"}, strict=False), "root has no properties"),
        (tool(closed(a={"oneOf": [{"type": "array"}]}), strict=False), "without items"),
        *((tool(closed(a=TEXT | {keyword: 1})), f"{keyword} is refused") for keyword in REFUSED.split()),
        (tool(closed(a=True)), "not a schema"),
        (tool(closed(a={})), "no type"),
        (tool(closed(a={"type": "file"})), "unknown type"),
        (tool(closed(a=enum(0))), "lists nothing"),
        (tool(closed(a={"$ref": "#", "description": "x"})), "siblings"),
        (tool(closed(a={"$ref": "#/$defs/A"})), "nowhere"),
        (tool(closed(a={"type": "array", "items": [TEXT]})), "not one schema"),
        (tool(closed(a={"anyOf": [{"type": ["object", "null"], "properties": {}}]})), "open object"),
        (tool(closed(a={"type": "object", "additionalProperties": False})), "without properties"),
        (tool(closed() | {"$defs": {"A": closed(a=TEXT) | {"required": []}}}), "required"),
        (tool(nested(11)), "levels"),
        (tool(wide(5001)), "too many properties"),
        (tool(closed(a=enum(500), b=enum(501))), "enum values"),
        (tool(closed(a=enum(251, 60))), "in one enum"),
        (tool(closed(a=TEXT | {"const": "x" * 120_000})), "names and values"),
    ],
)
def test_each_fault_is_found(definition, fault):
    (found,) = problems(definition)
    assert fault in found


def test_a_tool_that_is_not_strict_may_be_open_and_constrained():
    assert problems(tool({"type": "object", "properties": {"a": {"minimum": 1}}}, strict=False)) == []
