"""What comes back from the API."""

import gzip

import pytest

from tests.plugins.openapi.specs import get, refusal

PATHS = {"/": get("op")}


async def test_json_is_given_as_data_and_as_its_own_text(mount, api):
    cases = {
        '{"id": 123456789012345678901234567890, "price": 1.10}': {
            "id": 123456789012345678901234567890,
            "price": 1.1,
        },
        "[0.1234567890123456789012, 1e999, NaN]": {"result": ["0.1234567890123456789012", "1e999", "NaN"]},
        '{"cut": "\\ud83d"}': {"cut": "\ufffd"},
        "{broken": None,
        "[" * 500 + "]" * 500: None,
    }
    async with mount(PATHS) as client:
        for text, data in cases.items():
            api.routes["/"] = 200, {}, text.encode()
            result = await client.call_tool("api_op")
            assert (result.content[0].text, result.structured_content) == (text, data)


async def test_other_answers_keep_their_kind(mount, api):
    async with mount(PATHS) as client:

        async def answer(media_type, content, status=200, **headers):
            api.routes["/"] = status, {"Content-Type": media_type, **headers}, content
            return await client.call_tool("api_op")

        [image] = (await answer("image/png", b"\0\xff")).content
        assert (image.type, image.mime_type, image.data) == ("image", "image/png", "AP8=")
        assert (await answer("application/pdf", b"\0\xff")).content[0].resource.blob == "AP8="
        page = await answer("text/plain; charset=latin-1", b"\xe9", Link="</2>; rel=next")
        assert [block.text for block in page.content] == ["é", "link: </2>; rel=next"]
        assert (await answer("text/plain", b"", 204)).structured_content == {"status": 204}


async def test_a_charset_that_is_not_for_text_is_named(mount, api):
    async with mount(PATHS) as client:
        for status, charset in [(200, "hex"), (200, "rot13"), (200, "idna"), (404, "undefined")]:
            api.routes["/"] = status, {"Content-Type": f"text/plain; charset={charset}"}, b"abcd"
            assert await refusal(client, "api_op") == (
                f"The API answered HTTP {status}, but its charset {charset!r} is not one for text."
            )


async def test_an_error_has_its_status_and_a_short_body_with_no_secret(mount, api):
    api.routes["/"] = 401, {}, b'{"bad": "fictional\\/token"}' + b"x" * 100_000
    async with mount(PATHS, headers={"Authorization": "Bearer fictional/token"}) as client:
        message = await refusal(client, "api_op")
    assert message.startswith('HTTP 401 Unauthorized\n{"bad": "***"}')
    assert len(message) == 2001


async def test_time_and_size_are_bounded(mount, api):
    api.routes["/"] = 200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 2**23)
    async with mount(PATHS) as client:
        assert "limit of 1,048,576 bytes" in await refusal(client, "api_op")
    api.answering.clear()
    async with mount(PATHS, timeout=0.05) as client:
        assert "within 0.05 s" in await refusal(client, "api_op")


async def test_redirects_stay_on_their_origin_and_no_cookie_is_kept(mount, api, elsewhere):
    async with mount(PATHS, headers={"X-Key": "fictional-key"}) as client:
        api.routes["/"] = 302, {"Location": "/next", "Set-Cookie": "session=1"}, b""
        assert not (await client.call_tool("api_op")).is_error
        api.routes["/"] = 302, {"Location": elsewhere.url}, b""
        assert "not followed" in await refusal(client, "api_op")
        api.routes["/"] = 302, {"Location": "/"}, b""
        assert "more than 5 times" in await refusal(client, "api_op")
    assert api.requests[1].target == "/next"
    assert {(sent.headers["X-Key"], sent.headers["Cookie"]) for sent in api.requests} == {
        ("fictional-key", None)
    }
    assert elsewhere.requests == []


@pytest.mark.parametrize("value", ["fictional\nkey", "fictional-clé"])
async def test_a_header_that_cannot_be_sent_is_refused_without_its_value(mount, value):
    with pytest.raises(Exception, match="one line of ASCII") as caught:
        async with mount(PATHS, headers={"X-Key": value}):
            pass
    assert "fictional" not in str(caught.value)
