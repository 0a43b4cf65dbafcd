"""What reaches the API."""

import json
from email import message_from_bytes
from urllib.parse import unquote

from hypothesis import given
from hypothesis import strategies as st

from regleta_openapi.domain.http import CallError
from regleta_openapi.domain.requests import escape, fill_path
from tests.plugins.openapi.specs import get, parameter, post, refusal, tools

LIST, OBJECT = ["a", "b c"], {"x": 1, "y": True}
STYLES = [
    ("path", {}, "é ?#", "/%C3%A9%20%3F%23"),
    ("path", {}, LIST, "/a,b%20c"),
    ("path", {}, OBJECT, "/x,1,y,true"),
    ("path", {"explode": True}, OBJECT, "/x=1,y=true"),
    ("path", {"style": "label"}, LIST, "/.a,b%20c"),
    ("path", {"style": "label", "explode": True}, OBJECT, "/.x=1.y=true"),
    ("path", {"style": "matrix"}, LIST, "/;v=a,b%20c"),
    ("path", {"style": "matrix", "explode": True}, LIST, "/;v=a;v=b%20c"),
    ("path", {"style": "matrix", "explode": True}, OBJECT, "/;x=1;y=true"),
    ("query", {}, "a&b=c", "?v=a%26b%3Dc"),
    ("query", {}, [5.0, 1e-7, 0, False, 2**70], f"?v=5&v=0.0000001&v=0&v=false&v={2**70}"),
    ("query", {}, OBJECT, "?x=1&y=true"),
    ("query", {}, None, ""),
    ("query", {}, "", "?v="),
    ("query", {"explode": False}, ["a,b", "c"], "?v=a%2Cb,c"),
    ("query", {"style": "spaceDelimited"}, ["a", "b"], "?v=a%20b"),
    ("query", {"style": "pipeDelimited"}, ["a", "b"], "?v=a%7Cb"),
    ("query", {"style": "deepObject"}, {"a": {"b": 1}, "c": 2}, "?v%5Ba%5D%5Bb%5D=1&v%5Bc%5D=2"),
    ("query", {"allowReserved": True}, "a/b:c&d#%", "?v=a/b:c%26d%23%25"),
    ("query", {"content": {"application/json": {}}}, {"a": [1]}, "?v=%7B%22a%22%3A%5B1%5D%7D"),
]


async def test_each_style_is_written_as_openapi_defines_it(mount, api):
    paths = {
        f"/{n}" + "/{v}" * (place == "path"): get(f"op{n}", parameter("v", place, **more))
        for n, (place, more, _, _) in enumerate(STYLES)
    }
    async with mount(paths) as client:
        for n, (_, _, value, _) in enumerate(STYLES):
            await client.call_tool(f"api_op{n}", {"v": value})
    assert [sent.target for sent in api.requests] == [f"/{n}{case[3]}" for n, case in enumerate(STYLES)]


async def test_a_path_argument_stays_in_its_segment(mount, api):
    paths = {"/a/{v}/b": get("plain"), "/c/{v}": get("label", parameter("v", "path", style="label"))}
    leaving = ["", ".", "..", "%2e%2E", "%252e", "../x", "x/..", "..\\x", "..;", ";", "//x", "..\0", [], None]
    async with mount(paths) as client:
        for value in [*leaving, "x/y", "x%2Fy"]:
            assert "v" in await refusal(client, "api_plain", {"v": value})
        assert "'..'" in await refusal(client, "api_label", {"v": "."})
    async with mount(paths, allow_slashes=True) as client:
        for value in leaving:
            await refusal(client, "api_plain", {"v": value})
        await client.call_tool("api_plain", {"v": "x/y"})
    assert [sent.target for sent in api.requests] == ["/a/x%2Fy/b"]


@given(st.lists(st.sampled_from([*"./\\%;?#@a é", "%2e", "%2F", "%25"])).map("".join))
def test_a_filled_path_keeps_its_shape_and_its_value(value):
    try:
        path = fill_path("/a/{v}/b", {"v": escape(value)}, allow_slashes=False)
    except CallError:
        assert value.strip() == "" or set(value) & set("./\\%;")
    else:
        assert unquote(path).split("/") == ["", "a", value, "b"]
        assert value not in ("", ".", "..")


async def test_arguments_cannot_add_or_replace_a_header(mount, api):
    names = ["X-Trace", "x_api_key", "Host", "Authorization", "X-HTTP-Method-Override"]
    paths = {"/": get("op", *(parameter(name, "header") for name in names), parameter("theme", "cookie"))}
    async with mount(paths, headers={"X-Api-Key": "fictional-key"}) as client:
        assert list((await tools(client))["op"].input_schema["properties"]) == ["X-Trace", "theme"]
        assert "one line" in await refusal(client, "api_op", {"X-Trace": "a\r\nX-Other: 1"})
        await refusal(client, "api_op", {"X-Api-Key": "other"})
        await client.call_tool("api_op", {"X-Trace": ["a b", "c"], "theme": "a+/=; admin=1"})
    [sent] = api.requests
    assert sent.headers.get_all("X-Api-Key") == ["fictional-key"]
    assert (sent.headers["X-Trace"], sent.headers["Cookie"]) == ("a b,c", "theme=a+/=%3B%20admin=1")


async def test_names_that_collide_reach_their_own_places(mount, api):
    declared = [parameter("id", "header"), parameter("id", "query"), parameter("page[size]", "query")]
    item = post("op", {"properties": {"id": {}, "note": {}}}, "application/vnd.api+json", *declared)
    async with mount({"/{id}": item | {"parameters": [parameter("id", "path")]}}) as client:
        arguments = {"id": 1, "query_id": 2, "header_id": 3, "body_id": 4, "page_size": 5, "note": None}
        await client.call_tool("api_op", arguments)
    [sent] = api.requests
    assert (sent.target, sent.headers["id"]) == ("/1?id=2&page%5Bsize%5D=5", "3")
    assert json.loads(sent.body) == {"id": 4, "note": None}
    assert sent.headers["Content-Type"] == "application/vnd.api+json"


async def test_bodies_are_sent_in_their_media_types(mount, api):
    form = {
        "properties": {"name": {}, "tags": {}, "meta": {}, "file": {"type": "string", "format": "binary"}}
    }
    paths = {
        "/1": post("list", {"type": "array"}),
        "/2": post("optional", {"properties": {"a": {}}, "required": ["a"]}, required=False),
        "/3": post("text", {}, "text/csv"),
        "/4": post(
            "form", form, "application/x-www-form-urlencoded", encoding={"meta": {"style": "deepObject"}}
        ),
        "/5": post("upload", form, "multipart/form-data"),
    }
    fields = {"name": "é&", "tags": [1, 2], "meta": {"a": 1}}
    async with mount(paths) as client:
        await client.call_tool("api_list", {"body": [1]})
        assert "body: 'a' is a required" in await refusal(client, "api_optional", {"body": {}})
        await client.call_tool("api_optional")
        await client.call_tool("api_text", {"body": "a,b"})
        await client.call_tool("api_form", fields)
        await client.call_tool("api_upload", fields | {"file": "data:image/png;base64,AP8="})
    *simple, upload = api.requests
    assert [sent.body for sent in simple] == [
        b"[1]",
        b"",
        b"a,b",
        b"name=%C3%A9%26&tags=1&tags=2&meta%5Ba%5D=1",
    ]
    head = f"Content-Type: {upload.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + upload.body).get_payload()
    assert [part.get_payload(decode=True) for part in parts] == [
        "é&".encode(),
        b"1",
        b"2",
        b'{"a":1}',
        b"\0\xff",
    ]
    assert (parts[-1].get_filename(), parts[-1].get_content_type()) == ("file.png", "image/png")


async def test_headers_go_only_to_the_origin_of_the_api(mount, api, elsewhere):
    server = {"url": "http://127.0.0.1:{port}/v2/", "variables": {"port": {"default": elsewhere.server_port}}}
    paths = {"/far": get("far") | {"servers": [server]}, "/near": get("near")}
    async with mount(paths, headers={"X-Key": "fictional-key"}) as client:
        await client.call_tool("api_far")
        await client.call_tool("api_near")
    async with mount(paths, base_url=f"{api.url}/base/") as client:
        await client.call_tool("api_far")
    assert [(sent.target, sent.headers["X-Key"]) for sent in elsewhere.requests + api.requests] == [
        ("/v2/far", None),
        ("/near", "fictional-key"),
        ("/base/far", None),
    ]
