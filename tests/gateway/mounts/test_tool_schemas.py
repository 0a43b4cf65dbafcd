"""A schema that is not valid JSON Schema is repaired, or its tool is left out with the reason."""

import json
import random
import sys
from collections import Counter
from copy import deepcopy
from functools import reduce

import pytest
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from jsonschema_specifications import REGISTRY

from regleta.features.schema_repair import repair_schema
from regleta.mounts.listing import InvalidSchema, Kind, check_lists
from regleta.openai.function import Function
from tests.support import listing
from tests.support.mounting import stdio_mount, when_ready
from tests.support.processes import eventually

DRAFT_4, DRAFT_6, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7))
DRAFT_2019, DRAFT_2020 = (f"https://json-schema.org/draft/{it}/schema" for it in ("2019-09", "2020-12"))
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def is_valid(schema):
    validator = validator_for(schema if isinstance(schema.get("$schema"), str) else {}, Draft202012Validator)
    return validator(validator.META_SCHEMA).is_valid(schema)


def taking(**properties):
    return {"type": "object", "properties": properties}


def tool(name, **properties):
    return {"name": name, "inputSchema": taking(**properties)}


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (taking(a={"type": "int"}, type={"type": "String"}), taking(a=WHOLE, type=TEXT)),
        ({"type": "dict", "properties": {"a": "str"}}, taking(a=TEXT)),
        ({"type": ["bool", "boolean", None]}, {"type": ["boolean", "null"]}),
        ({"type": "float | None"}, {"type": ["number", "null"]}),
        ({"type": "any", "description": None, "default": None, "enum": None}, {"default": None}),
        ({"type": "object", "properties": [], "required": None}, taking()),
        (
            taking(a=TEXT | {"required": True}, b=TEXT | {"required": False}) | {"required": ["c", "c"]},
            taking(a=TEXT, b=TEXT) | {"required": ["c", "a"]},
        ),
        (
            {"minimum": 0, "exclusiveMinimum": True, "maximum": "9", "exclusiveMaximum": False},
            {"exclusiveMinimum": 0, "maximum": 9},
        ),
        (
            {"items": [TEXT], "additionalItems": False, "not": {"$ref": "#/items/0"}},
            {"prefixItems": [TEXT], "items": False, "not": {"$ref": "#/prefixItems/0"}},
        ),
        ({"$schema": DRAFT_7, "items": [{"type": "int"}]}, {"$schema": DRAFT_7, "items": [WHOLE]}),
        ({"$schema": DRAFT_4, "exclusiveMinimum": 0}, {"$schema": DRAFT_7, "exclusiveMinimum": 0}),
        ({"$id": "#point"}, {"$anchor": "point"}),
    ],
)
def test_a_plain_fault_is_repaired_in_a_copy(given, meant):
    before = deepcopy(given)
    assert repair_schema(given) == meant
    assert given == before


@pytest.mark.parametrize("pattern", [r"^\p{L}+$", r"(?<year>\d{4})", r"[(]\)", "[^]", "[](]"])
def test_a_pattern_of_any_dialect_passes(pattern):
    assert repair_schema(schema := {"pattern": pattern}) is schema


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        (tool("t", a={"type": "Widget"}), "inputSchema.properties.a.type: 'Widget' is not one of the types"),
        (tool("t", a={"enum": "a, b"}), "a.enum: It must be a list."),
        (tool("t", a={"pattern": "(a"}), "a.pattern: It is not a regular expression."),
        (tool("t", a={"anyOf": [TEXT, 5]}), "a.anyOf.1: It must be a schema"),
        (tool("t") | {"outputSchema": {"maxItems": -1}}, "outputSchema.maxItems: It must be a whole number"),
        (tool("t", a=TEXT | {"x-mcp-header": "My Region"}), "is not an RFC 9110 token"),
        (tool("t", a={"type": "number", "x-mcp-header": "A"}), "only permitted on"),
        (tool("t", a=TEXT | {"x-mcp-header": "A"}, b=TEXT | {"x-mcp-header": "a"}), "duplicates"),
        (tool("t", a=reduce(lambda inner, _: {"not": inner}, range(2000), {})), "nests too deeply"),
        ({"name": ["t"]}, "name: "),
        ("t", "It must be an object."),
    ],
)
def test_what_takes_a_guess_is_left_out_alone(definition, reason):
    checked = check_lists({Kind.TOOL: [definition, tool("sound")]}, repair_schema)[Kind.TOOL]
    assert checked.served == [tool("sound")]
    assert [reason in it.reason for it in checked.left_out] == [True], checked.left_out


def test_a_plain_schema_passes_without_importing_the_repair(monkeypatch):
    monkeypatch.setitem(sys.modules, "regleta.features.schema_repair.repair", None)
    plain = taking(a={"anyOf": [TEXT, {"$ref": "#/$defs/B"}], "default": None}) | {"$defs": {"B": WHOLE}}
    assert repair_schema(plain) is plain
    with pytest.raises(ImportError):
        repair_schema(taking(a={"type": "int"}))


# From the metaschemas, so that a keyword which the check has forgotten is tried too.
ALL_KEYWORDS = sorted({name for uri in REGISTRY for name in REGISTRY.contents(uri).get("properties", ())})
PLAIN_KEYWORDS = ["type", "title", "enum", "properties", "$defs", "items", "additionalProperties", "anyOf"]
PLAIN_KEYWORDS += ["required", "minimum", "maxLength", "$ref", "default"]


@pytest.mark.parametrize(
    ("keywords", "drafts"),
    [(ALL_KEYWORDS, [None, DRAFT_4, DRAFT_6, DRAFT_7, DRAFT_2019, DRAFT_2020]), (PLAIN_KEYWORDS, [None])],
    ids=["all", "plain"],
)
def test_the_check_agrees_with_jsonschemas_own(keywords, drafts):
    values = [None, True, False, 0, 1, -1, 2.0, 0.5, "", "a", "a:b", "#a", "a#", "3", "int", "string", "true"]
    values += [[], {}, ["a"], ["a", "a"], ["string", "null"], [1], {"a": True}, {"a": ["b"]}, {"a": None}]
    chance, outcomes = random.Random(1), Counter()

    def schema_of(depth):
        return {name: value_of(depth) for name in chance.sample(keywords, chance.choice([1, 1, 2, 3]))}

    def value_of(depth):
        if depth == 0 or chance.random() < 0.6:
            return chance.choice(values)
        inner = schema_of(depth - 1)
        return chance.choice([inner, [inner], {"a": inner}])

    for _ in range(4000):
        draft = chance.choice(drafts)
        schema = schema_of(2) | ({"$schema": draft} if draft else {})
        try:
            result = repair_schema(schema)
        except InvalidSchema:
            result = None
        assert (result is schema) == is_valid(schema), schema
        assert result is None or result is schema or is_valid(result), schema
        outcomes["valid" if result is schema else "refused" if result is None else "repaired"] += 1
    assert min(outcomes[it] for it in ("valid", "refused", "repaired")) > 200


def test_every_real_tool_stays_listed_and_only_an_invalid_one_changes(data):
    live = json.loads((data / "tools/livemcpbench/tools.json").read_bytes())
    proxy = json.loads((data / "tools/mcpproxy/corpus_v2.tools.json").read_bytes())["tools"]
    schemas = [it["inputSchema"] for it in live] + [it["schema"] for it in proxy]
    tools = [{"name": str(number), "inputSchema": schema} for number, schema in enumerate(schemas)]
    checked = check_lists({Kind.TOOL: tools}, repair_schema)[Kind.TOOL]
    assert len(checked.served) == 572
    assert [is_valid(it["inputSchema"]) for it in checked.originals.values()] == [False]
    assert all(is_valid(checked.served[int(name)]["inputSchema"]) for name in checked.originals)


PLUGIN = """
from typing import Annotated
from mcp.server.mcpserver import MCPServer
from pydantic import Field

def regleta_server():
    server = MCPServer("scales")

    @server.tool()
    def count(n: Annotated[int, Field(json_schema_extra={"type": "int"})]) -> int:
        return n

    @server.tool()
    def weigh(n: Annotated[int, Field(json_schema_extra={"type": "kg"})]) -> int:
        return n

    server._tool_manager.get_tool("count").parameters["type"] = "dict"
    return server
"""


def test_every_kind_of_mount_reports_what_it_leaves_out(serve, regleta, install, tmp_path):
    install("scales", PLUGIN)
    count = {"name": "count", "inputSchema": {"properties": {"n": {"type": "int"}}}}
    tools = [count, tool("weigh", n={"type": "fictional-secret-1"}), {"name": "odd", "description": 5}]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    config = 'plugins = ["scales"]\nadmin_key = "admin-key"\n'
    config += stdio_mount("shop", "-S", listing.__file__, more='pin = true\nenv.TOKEN = "fictional-secret-1"')
    config += stdio_mount("own", "-S", listing.__file__, more='isolation = "agent"')
    served = when_ready(serve(config), key="admin-key")

    listed = served.post("tools/list", key="admin-key").json()["result"]["tools"]
    types = {it["name"]: it["inputSchema"]["properties"]["n"]["type"] for it in listed}
    assert types == dict.fromkeys(["scales_count", "shop_count", "own_count"], "integer")
    assert served.call("scales_count", {"n": 3}, "admin-key")["result"]["structuredContent"] == {"result": 3}
    assert "Unknown tool" in served.call("shop_weigh", key="admin-key")["error"]["message"]

    mounts, check = served.mounts("admin-key"), regleta("check")
    assert check.returncode == 0
    assert "1 tool, 2 left out" in check.stdout
    for mount, names in {"scales": ["weigh"], "shop": ["weigh", "odd"], "own": ["weigh", "odd"]}.items():
        assert [it["name"] for it in mounts[mount]["left_out"]] == names
        for it in mounts[mount]["left_out"]:
            line = f"Mount {mount}: the tool {it['name']!r} is left out. {it['reason']}"
            assert (check.stderr.count(line), served.output.count(line)) == (1, 1)
    assert "fictional-secret-1" not in json.dumps(mounts) + check.stderr + served.output

    # The repair comes out the same, but the pin is of the server's own definition.
    count["inputSchema"] = taking(n={"type": "long"})
    (tmp_path / "tools.json").write_text(json.dumps([count]))
    restarted = served.change("mounts/shop/restart", "admin-key").json()
    assert (restarted["withheld"], restarted["left_out"]) == (1, [])
    [pin] = eventually(lambda: served.items("pins", "admin-key"))
    assert (pin["accepted"], pin["proposed"]) == (tool("count", n={"type": "int"}), count)


@pytest.mark.parametrize(
    "properties",
    [
        {"size": {"enum": ['5"', "6"]}},
        {"size": {"type": "array", "items": {"const": "a\nb"}}},
        {'the "size"': TEXT},
    ],
)
def test_a_quote_or_a_newline_in_a_literal_is_not_exported_as_strict(properties):
    function = Function("t", tool("t", **properties))
    exported = function.definition("responses")
    assert (exported["strict"], exported["parameters"]) == (False, taking(**properties))
    assert "a double quote or a line break" in function.conversion.why_not_strict
