"""From a document to a list of tools."""

import json

import pytest
from jsonschema import Draft202012Validator

from regleta import RegletaError
from regleta_openapi.adapters.documents import read_yaml
from tests.plugins.openapi.specs import get, parameter, post, ref, refusal, tools

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


async def test_tools_are_named_chosen_and_annotated(mount):
    paths = {
        "/a": get("list", tags=["pets"]) | {"delete": {"operationId": "drop"}, "post": {}},
        "/b": get("list"),
        "/c": get("list_2"),
        "/d/{id}": get("repos/get"),
    }
    everything = ["GET", "POST", "DELETE"]
    async with mount(paths, methods=everything) as client:
        listed = await tools(client)
    assert listed.keys() == {"list", "list_2", "list_3", "repos_get", "drop", "post_a"}
    hints = [listed[name].annotations for name in ("list", "post_a", "drop")]
    assert [(h.read_only_hint, h.destructive_hint, h.idempotent_hint) for h in hints] == [
        (True, False, True),
        (False, True, False),
        (False, True, True),
    ]
    async with mount(paths, methods=everything, include=["tag:pets", "/b*", "repos/*"]) as client:
        assert (await tools(client)).keys() == {"list", "list_3", "repos_get"}


async def test_schemas_become_json_schema_with_only_the_definitions_needed(mount, api):
    node = {
        "id": {"type": "integer", "readOnly": True},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "example": 2, "required": True},
        "kind": {"type": "string", "enum": ["a"], "nullable": True, "writeOnly": True},
        "next": {"allOf": [ref("Node")], "nullable": True},
        "example": {"default": {"$ref": "data"}},
    }
    schemas = {"Node": {"type": "object", "properties": node, "required": ["id", "size"]}, "Unused": {}}
    paths = {"/": post("add", {"allOf": [ref("Node"), {"required": ["id", "kind"]}]}) | get("read")}
    async with mount(paths, {"components": {"schemas": schemas}}) as client:
        listed = await tools(client)
        wrong = {"size": 1, "kind": None, "next": {"size": 1, "next": {"size": 0}}}
        assert "next.next.size: 0 is less" in await refusal(client, "api_add", wrong)
        await client.call_tool("api_add", wrong | {"next": {"size": 1, "next": None}})
    schema = listed["add"].input_schema
    Draft202012Validator.check_schema(schema)
    assert schema["properties"] == {
        "size": {"type": "number", "exclusiveMinimum": 0, "examples": [2]},
        "kind": {"type": ["string", "null"], "enum": ["a", None]},
        "next": {"anyOf": [{"allOf": [{"$ref": "#/$defs/Node"}]}, {"type": "null"}]},
        "example": {"default": {"$ref": "data"}},
    }
    assert (schema["required"], list(schema["$defs"])) == (["size", "kind"], ["Node"])
    assert "$defs" not in listed["read"].input_schema
    assert len(api.requests) == 1


async def test_an_include_that_gives_no_tool_is_reported(mount, caplog):
    paths = {"/": get("read") | post("add", {})}
    async with mount(paths, methods=["GET"], include=["read", "add", "raed"]) as client:
        assert list(await tools(client)) == ["read"]
    assert "'add' in `include`: It needs POST in `methods`" in caplog.text
    assert "'raed' in `include`: It matches no" in caplog.text
    assert "'read'" not in caplog.text


async def test_numbers_and_flags_count_however_they_are_quoted(mount, api):
    cases = [
        (
            {"maximum": "1000", "minimum": "-0.5", "title": "1"},
            {"maximum": 1000, "minimum": -0.5, "title": "1"},
        ),
        ({"maxLength": 5.0, "minLength": "2", "maxItems": "many"}, {"maxLength": 5, "minLength": 2}),
        ({"minimum": "0", "exclusiveMinimum": "true"}, {"exclusiveMinimum": 0}),
        ({"type": "integer", "enum": ["1"], "default": "1"}, {"type": "integer", "enum": [1], "default": 1}),
        ({"type": "string", "enum": [True, 200]}, {"type": "string", "enum": ["true", "200"]}),
        ({"type": "string", "nullable": "true"}, {"type": ["string", "null"]}),
    ]
    declared = [parameter(f"p{n}", "query", schema=written) for n, (written, _) in enumerate(cases)]
    ids = parameter("ids", "query", required="true", explode="true")
    async with mount({"/": get("op", *declared, ids)}) as client:
        schema = (await tools(client))["op"].input_schema
        await client.call_tool("api_op", {"p3": 1, "ids": [1, 2]})
    assert list(schema["properties"].values()) == [*(meant for _, meant in cases), {}]
    assert schema["required"] == ["ids"]
    assert api.requests[0].target == "/?p3=1&ids=1&ids=2"


async def test_a_constraint_with_no_usable_number_is_reported(mount, caplog):
    wrong = {"maxItems": "many", "minLength": -1, "maxLength": 1.5, "multipleOf": 0, "maximum": True}
    right = {"minimum": "0", "exclusiveMinimum": True, "exclusiveMaximum": "false", "minItems": 0}
    paths = {
        "/wrong": post("wrong", {"properties": {"a": ref("Wrong"), "b": wrong}}),
        "/right": get("right", parameter("a", "query", schema=right)),
    }
    async with mount(paths, {"components": {"schemas": {"Wrong": wrong}}}) as client:
        listed = await tools(client)
    schema = listed["wrong"].input_schema
    assert schema["properties"]["b"] == schema["$defs"]["Wrong"] == {}
    assert [message for message in caplog.messages if " skips " in message] == [
        f"Mount api skips `{key}: {value!r}` in POST /wrong: It is not a number that this constraint takes."
        for key, value in wrong.items()
    ]


async def test_an_unusable_operation_is_skipped_and_reported(mount, caplog):
    paths = {
        "/good": get("good"),
        "/lost": post("lost", ref("Missing")),
        "/loop": get("loop", ref("Loop")),
        "/odd": get("odd", "text"),
        "/null": {"get": None},
        "@host/": get("host"),
    }
    async with mount(paths, {"components": {"schemas": {"Loop": ref("Loop")}}}) as client:
        assert list(await tools(client)) == ["good"]
    assert [path for path in paths if f" {path}: " not in caplog.text] == ["/good"]
    assert "#/components/schemas/Missing leads nowhere" in caplog.text


async def test_a_file_may_refer_only_to_its_own_folder(connect, tmp_path, elsewhere):
    (tmp_path / "api/parts").mkdir(parents=True)
    (tmp_path / "outside.yaml").write_text("type: string")
    (tmp_path / "api/link.yaml").symlink_to(tmp_path / "outside.yaml")
    (tmp_path / "api/parts/a b.yaml").write_text("items: {$ref: '../leaf.yaml#/Leaf'}")
    (tmp_path / "api/leaf.yaml").write_text("Leaf: {enum: [no]}", encoding="utf-16")
    targets = ["parts/a%20b.yaml", "../outside.yaml", "link.yaml", f"{elsewhere.url}/a.yaml"]
    paths = {
        f"/{n}": get(f"op{n}", parameter("q", "query", schema={"$ref": to})) for n, to in enumerate(targets)
    }
    spec = {
        "openapi": "3.1.0",
        "servers": [{"url": elsewhere.url}],
        "paths": paths | {"/w": post("write", {})},
    }
    (tmp_path / "api/spec.json").write_text(json.dumps(spec), encoding="utf-8-sig")
    config = 'plugins = []\n[mounts.api]\nplugin = "openapi"\nsettings = { spec = "api/spec.json" }'
    async with connect(config) as client:
        [tool] = (await tools(client)).values()
    assert tool.input_schema["$defs"] == {"Leaf": {"enum": ["no"]}}
    assert elsewhere.requests == []


async def test_a_url_may_refer_only_to_its_own_origin(serve_plugin, api, elsewhere, tmp_path):
    (tmp_path / "q.json").write_text(query := json.dumps(parameter("q", "query")))
    targets = ["q.json", f"{elsewhere.url}/q.json", (tmp_path / "q.json").as_uri()]
    paths = {f"/{n}": get(f"op{n}", {"$ref": to}) for n, to in enumerate(targets)}
    spec = {"openapi": "3.1.0", "servers": [{"url": "../v1"}], "paths": paths}
    api.routes["/spec"] = 301, {"Location": "/a/docs/spec"}, b""
    api.routes["/a/docs/spec"] = 200, {}, json.dumps(spec).encode()
    api.routes["/a/docs/q.json"] = 200, {}, query.encode()
    settings = {"spec": f"{api.url}/spec", "headers": {"X-Key": "fictional-key"}}
    async with serve_plugin("openapi", settings, name="api") as client:
        assert list(await tools(client)) == ["op0"]
        await client.call_tool("api_op0", {"q": 1})
    assert api.requests[-1].target == "/a/v1/0?q=1"
    assert [sent.headers["X-Key"] for sent in api.requests] == [None, None, None, "fictional-key"]
    async with serve_plugin("openapi", settings | {"base_url": api.url}):
        assert api.requests[-1].headers["X-Key"] == "fictional-key"
    assert elsewhere.requests == []


async def test_a_fetched_spec_cannot_choose_where_credentials_go(serve_plugin, api, elsewhere):
    away, here = [{"url": elsewhere.url}], [{"url": "/"}]
    port = {"port": {"default": elsewhere.server_port}}
    settings = {"spec": f"{api.url}/spec", "headers": {"X-Key": "fictional-key"}}

    def publish(servers, paths):
        spec = {"openapi": "3.1.0", "servers": servers, "paths": paths}
        api.routes["/spec"] = 200, {}, json.dumps(spec).encode()

    for servers, paths in [
        ([{"url": "http://127.0.0.1:{port}", "variables": port}], {"/a": get("a")}),
        ([{"url": elsewhere.url.removeprefix("http:")}], {"/a": get("a")}),
        ([{"url": "{unset}:"}], {"/a": get("a", servers=away)}),
        (here, {"/a": get("a") | {"servers": away}}),
        (away, {"/a": get("a"), "/b": get("b", servers=here)}),
        (here, {"/b": get("b"), "/a": get("a", servers=away)}),
    ]:
        publish(servers, paths)
        with pytest.raises(Exception, match=f"puts (the API|a) at {elsewhere.url},.*Set base_url"):
            async with serve_plugin("openapi", settings):
                pass
    api.routes["/moved"] = 302, {"Location": f"{elsewhere.url}/spec"}, b""
    with pytest.raises(Exception, match="not followed"):
        async with serve_plugin("openapi", settings | {"spec": f"{api.url}/moved"}):
            pass
    assert elsewhere.requests == []

    async def keys_sent(settings):
        elsewhere.requests.clear()
        async with serve_plugin("openapi", settings, name="api") as client:
            await client.call_tool("api_a")
        return [sent.headers["X-Key"] for sent in elsewhere.requests]

    assert await keys_sent(settings | {"base_url": elsewhere.url}) == ["fictional-key"]
    assert await keys_sent({"spec": settings["spec"]}) == [None]
    async with serve_plugin("openapi", settings | {"include": ["b"]}, name="api") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["api_b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("swagger: '1.2'", "version is 1.2"),
        ("", "no `openapi` field"),
        ("<!doctype html>", "web page"),
        ("a: [b", "line 1"),
        (BOMB, "aliases expanded"),
        ("a: &a [*a]", "alias"),
        ("[" * 300, "nested more than 200"),
        ("openapi: 3.1.0\npaths: {/a: {get: {}}}", "Set base_url"),
        ("openapi: 3.1.0\npaths: {/a: {post: {}}}", "needs POST in `methods`"),
    ],
    ids=lambda text: text[:15],
)
async def test_an_unusable_spec_fails_the_mount_with_its_cause(serve_plugin, tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(RegletaError, match=message):
        async with serve_plugin("openapi", {"spec": str(tmp_path / "spec.yaml")}):
            pass


def test_yaml_has_only_the_values_of_json():
    text = "on: &a {200: [no, 2024-01-01, 12:30, 007, 1e3, -2, '3', ~, true, .inf], b: 1}\nc: {b: 2, <<: *a}"
    values = ["no", "2024-01-01", "12:30", "007", 1000.0, -2, "3", None, True, ".inf"]
    assert read_yaml(text) == {"on": {"200": values, "b": 1}, "c": {"200": values, "b": 2}}
