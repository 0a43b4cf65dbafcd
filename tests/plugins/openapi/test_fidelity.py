"""What real descriptions and servers do, and what the specifications make of it."""

import json
from email import message_from_bytes, policy
from pathlib import Path
from urllib.parse import parse_qsl

from jsonschema import Draft202012Validator

from tests.plugins.openapi.specs import get, parameter, post, ref, refusal, tools

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
STEPS, MERGE = "application/json-patch+json", "application/merge-patch+json"
TEXT, OBJECT = {"type": "string"}, {"type": "object"}


def parts(sent):
    head = f"Content-Type: {sent.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["Content-Type"] and part.get_content_type(),
            part.get_payload(decode=True),
        )
        for part in message_from_bytes(head + sent.body, policy=policy.HTTP).get_payload()
    ]


async def test_a_redirected_write_keeps_its_method_and_body_or_fails(mount, api):
    operation = post("", OBJECT)["post"]
    methods = ["post", "put", "patch", "delete"]
    async with mount(
        {"/a/1": {it: operation | {"operationId": it} for it in methods}}, methods=methods
    ) as client:

        async def redirected(method, status, to):
            api.requests.clear()
            api.routes["/a/1"] = status, {"Location": to}, b""
            result = await client.call_tool(f"api_{method}", {"body": {"a": 1}})
            return result, [(sent.method, sent.target, sent.body) for sent in api.requests[1:]]

        kept = [(method, status, "/b") for method in methods for status in (301, 307, 308)]
        for method, status, to in [*kept, ("delete", 302, "/a/1/"), ("put", 302, "/a/1/")]:
            result, sent = await redirected(method, status, to)
            assert (result.is_error, sent) == (False, [(method.upper(), to, b'{"a":1}')])
        for method, to in [("delete", "/a"), ("post", "/a/1/"), ("patch", "/login")]:
            result, sent = await redirected(method, 302, to)
            assert (result.is_error, sent) == (True, [])
            assert "does not say whether" in result.content[0].text
        result, sent = await redirected("post", 303, "/b")
        assert sent == [("GET", "/b", b"")]
        assert "POST with 303 See Other" in result.content[1].text


async def test_a_form_field_is_json_unless_it_has_a_style(mount, api):
    schema = {"properties": {"id": TEXT, "address": OBJECT, "rows": {"type": "array"}}}
    paths = {
        "/1": post("plain", schema, FORM, encoding={"rows": {"contentType": "text/plain"}}),
        "/2": post("styled", schema, FORM, encoding={"address": {"explode": True}}),
        "/3": post("parts", schema, MULTIPART, encoding={"address": {"style": "deepObject"}}),
    }
    async with mount(paths, {"openapi": "3.1.0"}) as client:
        await client.call_tool("api_plain", {"id": "1", "address": {"id": "9"}, "rows": [{"a": 1}, 2]})
        await client.call_tool("api_styled", {"address": {"city": "Lugo"}})
        await client.call_tool("api_parts", {"address": {"city": "A Coruña"}})
    plain, styled, multipart = api.requests
    fields = [("id", "1"), ("address", '{"id":"9"}'), ("rows", '{"a":1}'), ("rows", "2")]
    assert parse_qsl(plain.body.decode()) == fields
    assert styled.body == b"city=Lugo"
    assert parts(multipart) == [("address[city]", None, None, "A Coruña".encode())]


async def test_an_upload_keeps_its_name_type_and_bytes(mount, api):
    fields = {"one": {}, "many": {"type": "array", "items": {"description": "A file"}}, "note": TEXT}
    paths = {
        "/1": post("upload", {"properties": fields}, MULTIPART),
        "/2": post("union", {"oneOf": [{"properties": {"one": {"format": "binary"}}}]}, MULTIPART),
        "/3": post("image", {}, "image/*"),
    }
    rows = "data:application/jsonl;name=rows.jsonl;base64,e30K"
    many = ["data:text/csv;filename=..%2Fa%C3%B1o%201.csv,a%2Cb", "data:;name=a%22%0D%0Ab,", "data: a, b"]
    async with mount(paths, {"openapi": "3.1.0"}) as client:
        await client.call_tool("api_upload", {"one": rows, "many": many, "note": rows})
        await client.call_tool("api_union", {"body": {"one": rows}})
        await client.call_tool("api_image", {"body": "data:image/png;base64,AP8="})
    upload, union, image = api.requests
    assert parts(upload) == [
        ("one", "rows.jsonl", "application/jsonl", b"{}\n"),
        ("many", "año 1.csv", "text/csv", b"a,b"),
        ("many", "a%22%0D%0Ab", "application/octet-stream", b""),
        ("many", "many.bin", "application/octet-stream", b"data: a, b"),
        ("note", None, None, rows.encode()),
    ]
    assert parts(union) == parts(upload)[:1]
    assert (image.headers["Content-Type"], image.body) == ("image/png", b"\0\xff")


async def test_declared_response_headers_are_passed_on(mount, api):
    page = {"headers": {"X-Next-Cursor": {}, "Set-Cookie": {}}}
    responses = {"200": {"$ref": "#/components/responses/Page"}, "429": {"headers": {"X-Reset": {}}}}
    more = {"components": {"responses": {"Page": page}}}
    async with mount({"/": get("op", responses=responses)}, more, headers={"Version": "2024"}) as client:
        headers = {"x-next-cursor": "2024-b", "Set-Cookie": "a=1", "X-Other": "1"}
        api.routes["/"] = 200, headers, b"[1]"
        assert [it.text for it in (await client.call_tool("api_op")).content] == [
            "[1]",
            "x-next-cursor: 2024-b",
        ]
        api.routes["/"] = 204, headers, b""
        assert (await client.call_tool("api_op")).structured_content["x-next-cursor"] == "2024-b"
        api.routes["/"] = 429, {"X-Reset": "9"}, b""
        assert "x-reset: 9" in await refusal(client, "api_op")


async def test_an_operation_may_be_in_another_file_and_a_schema_at_an_anchor(mount, api):
    Path("parts").mkdir()
    size = {"$anchor": "size", "type": "integer", "example": {"$anchor": "size"}}
    Path("parts/shared.json").write_text(json.dumps({"$defs": {"default": size}}))
    operation = get("find", parameter("n", "query", schema={"$ref": "shared.json#size"}))
    Path("parts/item.json").write_text(json.dumps(operation))
    shared = [parameter("q", "query", schema={"$ref": "#word"})]
    paths = {
        "/a": {"parameters": shared, "get": {"$ref": "parts/item.json#/get"}},
        "/b": {"parameters": shared, "$ref": "parts/item.json"},
    }
    more = {"openapi": "3.1.0", "components": {"schemas": {"Word": TEXT | {"$anchor": "word"}}}}
    async with mount(paths, more) as client:
        for name in ("api_find", "api_find_2"):
            assert "'integer'" in await refusal(client, name, {"n": "x"})
            assert "'string'" in await refusal(client, name, {"q": 1})
            await client.call_tool(name, {"q": "x", "n": 2})
    assert [sent.target for sent in api.requests] == ["/a?q=x&n=2", "/b?q=x&n=2"]


async def test_a_subtype_brings_its_own_fields(mount, api):
    closed = {"additionalProperties": False}
    rule = {"propertyName": "kind", "mapping": {"cat": "Cat", "lost": "#/nowhere"}}
    schemas = {
        "Pet": {"properties": {"kind": TEXT}, "required": ["kind"], "discriminator": rule, **closed},
        "Cat": {"allOf": [ref("Pet")], "properties": {"lives": {"type": "integer"}, "size": TEXT}, **closed},
        "Dog": {"allOf": [ref("Pet"), {"properties": {"size": {"type": "integer"}}}]},
    }
    paths = {
        "/1": post("pet", ref("Pet")),
        "/2": post("dog", ref("Dog")),
        "/3": post("many", {"type": "array", "items": ref("Pet")}),
        "/4": post("union", {"oneOf": [ref("Cat")]}),
    }
    cat, dog = {"kind": "cat", "lives": 9, "size": "small"}, {"kind": "Dog", "size": 3}
    async with mount(paths, {"components": {"schemas": schemas}}) as client:
        listed = await tools(client)
        for name, arguments in [
            ("pet", cat),
            ("pet", dog),
            ("many", {"body": [cat]}),
            ("union", {"body": cat}),
        ]:
            await client.call_tool(f"api_{name}", arguments)
        assert "lives" in await refusal(client, "api_pet", cat | {"lives": "nine"})
    assert [json.loads(sent.body) for sent in api.requests] == [cat, dog, [cat], cat]
    assert listed["pet"].input_schema["properties"]["lives"]["description"] == "For kind `cat`."
    assert list(listed["dog"].input_schema["properties"]) == ["kind", "size"]


async def test_json_text_is_parsed_only_where_text_is_not_allowed(mount, api):
    fields = {
        "tags": {"type": "array", "nullable": True},
        "owner": {"allOf": [ref("Owner")], "nullable": True},
        "either": {"anyOf": [TEXT, OBJECT]},
        "anything": {},
    }
    more = {"components": {"schemas": {"Owner": {"properties": {"id": {}}}}}}
    async with mount({"/": post("op", {"properties": fields})}, more) as client:
        await client.call_tool(
            "api_op", {"tags": '["a"]', "owner": '{"id": 1}', "either": "{}", "anything": "[]"}
        )
        assert "not of type" in await refusal(client, "api_op", {"tags": "[a"})
    [sent] = api.requests
    assert json.loads(sent.body) == {"tags": ["a"], "owner": {"id": 1}, "either": "{}", "anything": "[]"}


async def test_a_patch_is_sent_as_the_type_that_fits_it(mount, api):
    def patch(name, steps, merge):
        content = {STEPS: {"schema": steps}, "application/x+json": {}, MERGE: {"schema": merge}}
        return {"patch": {"operationId": name, "requestBody": {"content": content}}}

    paths = {"/1": patch("same", OBJECT, OBJECT), "/2": patch("apart", {"type": "array"}, OBJECT)}
    async with mount(paths, methods=["PATCH"]) as client:
        for name, body in [("same", {"a": 1}), ("apart", {"a": 1}), ("apart", [{"op": "remove"}])]:
            await client.call_tool(f"api_{name}", {"body": body})
    assert [sent.headers["Content-Type"] for sent in api.requests] == [MERGE, MERGE, STEPS]


async def test_a_renamed_argument_says_what_it_is(mount):
    declared = [parameter("date<", "query", description="A day."), parameter("date>", "query")]
    item = post("op", {"properties": {"名前": {}, "plain": {}}}, "application/json", *declared)
    async with mount({"/": item}) as client:
        properties = (await tools(client))["op"].input_schema["properties"]
    assert {name: schema.get("description") for name, schema in properties.items()} == {
        "date": "A day. The query parameter `date<`.",
        "query_date": "The query parameter `date>`.",
        "value": "The body field `名前`.",
        "plain": None,
    }


async def test_swagger_2_is_read_as_it_is(serve_plugin, api):
    def many(name, place, written=None):
        return parameter(
            name, place, type="array", items=TEXT, **({"collectionFormat": written} if written else {})
        )

    lists = [many(it or "csv", "query", it) for it in (None, "ssv", "tsv", "pipes", "multi")]
    upload = [parameter("file", "formData", type="file", required=True), many("tags", "formData")]
    pet = {"properties": {"name": TEXT | {"x-nullable": True}}, "required": ["name"]}
    body = parameter("pet", "body", required=True, schema={"$ref": "#/definitions/Pet"})
    spec = {
        "swagger": "2.0",
        "host": api.url.removeprefix("http://"),
        "basePath": "/v2",
        "produces": ["application/xml", "application/json"],
        "securityDefinitions": {"app": {"type": "oauth2", "flow": "application", "tokenUrl": f"{api.url}/t"}},
        "parameters": {"Id": parameter("id", "path", type="integer", required=True)},
        "definitions": {"Pet": pet},
        "paths": {
            "/pets/{id}": {
                "parameters": [{"$ref": "#/parameters/Id"}],
                **get("find", *lists, responses={"200": {"headers": {"X-Left": {"type": "integer"}}}}),
                "put": {"operationId": "replace", "parameters": [body]},
                "post": {"operationId": "upload", "parameters": upload},
                "patch": {"operationId": "form", "parameters": upload[1:]},
            }
        },
    }
    api.routes["/spec"] = 200, {}, json.dumps(spec).encode()
    api.routes["/t"] = 200, {}, b'{"access_token": "fictional-token"}'
    api.routes["/v2/pets/2"] = 200, {"X-Left": "4"}, b"{}"
    settings = {
        "spec": f"{api.url}/spec",
        "methods": ["GET", "PUT", "POST", "PATCH"],
        "credentials": {"app": {"client_id": "fictional", "client_secret": "fictional-secret"}},
    }
    async with serve_plugin("openapi", settings, name="api") as client:
        for tool in (await tools(client)).values():
            Draft202012Validator.check_schema(tool.input_schema)
        assert "'integer'" in await refusal(client, "api_find", {"id": "x"})
        assert (await client.call_tool("api_find", {"id": 2})).content[1].text == "x-left: 4"
        await client.call_tool("api_find", {"id": 1} | {it["name"]: ["a", "b"] for it in lists})
        await client.call_tool("api_replace", {"id": 1, "name": None})
        await client.call_tool("api_upload", {"id": 1, "file": "data:text/csv,a", "tags": ["a", "b"]})
        await client.call_tool("api_form", {"id": 1, "tags": ["a", "b"]})
    *_, find, replace, multipart, form = api.requests
    assert find.target == "/v2/pets/1?csv=a,b&ssv=a%20b&tsv=a%09b&pipes=a%7Cb&multi=a&multi=b"
    assert (find.headers["Accept"], find.headers["Authorization"]) == (
        "application/json",
        "Bearer fictional-token",
    )
    assert (replace.headers["Content-Type"], replace.body) == ("application/json", b'{"name":null}')
    assert parts(multipart) == [("file", "file.csv", "text/csv", b"a"), ("tags", None, None, b"a,b")]
    assert (form.headers["Content-Type"], form.body) == (FORM, b"tags=a,b")
