"""Security schemes: what is sent, where, and that it is never shown."""

import asyncio
import json
from base64 import b64encode
from urllib.parse import parse_qsl

import pytest

from regleta import RegletaError
from regleta.settings.credentials import declared_secrets
from regleta_openapi.plugin import Settings
from tests.plugins.openapi.specs import get, parameter, refusal, tools

CLIENT = {"client_id": "fictional id", "client_secret": "fictional/secret"}
LOGIN = {"username": "fictional-user", "password": "contraseña"}
BASIC = b64encode("fictional-user:contraseña".encode()).decode()


def components(token_url="/token"):
    schemes = {
        "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
        "query": {"type": "apiKey", "in": "query", "name": "k"},
        "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
        "host": {"type": "apiKey", "in": "header", "name": "Host"},
        "bearer": {"type": "http", "scheme": "Bearer"},
        "basic": {"type": "http", "scheme": "basic"},
        "digest": {"type": "http", "scheme": "digest"},
        "oauth": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": token_url}}},
    }
    return {"components": {"securitySchemes": schemes}}


def issue_tokens(server, lifetime=3600):
    """Returns the requests that got one."""
    granted = []

    def grant(sent):
        granted.append(sent)
        token = {"access_token": f"fictional-token-{len(granted)}", "expires_in": lifetime}
        return 200, {}, json.dumps(token).encode()

    server.routes["/token"] = grant
    return granted


async def test_each_operation_gets_the_credentials_that_it_asks_for(mount, api, elsewhere):
    declared = [parameter("k", "query"), parameter("filter", "query"), parameter("sid", "cookie")]
    declared += [parameter("theme", "cookie"), parameter("x-key", "header")]
    paths = {
        "/keys": get("keys", *declared, security=[{"header": [], "query": [], "cookie": []}]),
        "/default": get("default"),
        "/either": get("either", security=[{}, {"oauth": [], "header": []}, {"basic": []}]),
        "/open": get("open", security=[]),
        "/far": get("far", servers=[{"url": elsewhere.url}]),
    }
    given = {"header": "key-1", "query": "key&2", "cookie": "key=3", "bearer": "key-4", "basic": LOGIN}
    api.routes["/keys?k=key%262"] = 307, {"Location": "/moved?k=key%262&a=1"}, b""
    async with mount(paths, components() | {"security": [{"bearer": []}]}, credentials=given) as client:
        assert list((await tools(client))["keys"].input_schema["properties"]) == ["filter", "theme"]
        await client.call_tool("api_keys", {"filter": {"k": "other"}, "theme": "dark"})
        for name in ("default", "either", "open", "far"):
            await client.call_tool(f"api_{name}")
    assert [
        (sent.target, *map(sent.headers.get, ("X-Key", "Cookie", "Authorization")))
        for sent in api.requests + elsewhere.requests
    ] == [
        ("/keys?k=key%262", "key-1", "theme=dark; sid=key=3", None),
        ("/moved?a=1&k=key%262", "key-1", "theme=dark; sid=key=3", None),
        ("/default", None, None, "Bearer key-4"),
        ("/either", None, None, f"Basic {BASIC}"),
        ("/open", None, None, None),
        ("/far", None, None, None),
    ]


async def test_a_token_is_shared_until_it_expires_or_is_refused(mount, api):
    granted = issue_tokens(api)
    paths = {"/a": get("a", security=[{"oauth": ["read"]}]), "/b": get("b", security=[{"oauth": ["write"]}])}
    async with mount(paths, components(), credentials={"oauth": CLIENT}) as client:
        await asyncio.gather(*(client.call_tool("api_a") for _ in range(4)))
        [sent] = granted
        assert sent.body == b"grant_type=client_credentials&scope=read"
        assert (
            sent.headers["Authorization"] == f"Basic {b64encode(b'fictional+id:fictional%2Fsecret').decode()}"
        )

        api.routes["/a"] = lambda sent: (401 if sent.headers["Authorization"][-1] == "1" else 200, {}, b"{}")
        assert not (await client.call_tool("api_a")).is_error
        api.routes["/a"] = 401, {}, b"{}"
        assert "HTTP 401" in await refusal(client, "api_a")
        assert len(granted) == 3

        granted = issue_tokens(api, lifetime="0")
        await client.call_tool("api_b")
        await client.call_tool("api_b")
        assert [sent.body.endswith(b"scope=write") for sent in granted] == [True, True]
        assert api.requests[-1].headers["Authorization"] == "Bearer fictional-token-2"


async def test_a_token_endpoint_may_want_a_form_or_fail(mount, api):
    given = {"oauth": CLIENT | {"scopes": ["a", "b"], "audience": "shop"}}
    async with mount({"/": get("op")}, components(), credentials=given) as client:
        api.routes["/token"] = lambda sent: (400, {}, sent.body)
        message = await refusal(client, "api_op")
        assert "token endpoint refused" in message
        assert message.endswith("client_secret=***")
        api.routes["/token"] = 200, {}, b"<html>"
        assert "no usable access_token" in await refusal(client, "api_op")
        api.routes["/token"] = lambda sent: (
            401 if "Authorization" in sent.headers else 200,
            {},
            b'{"access_token": "fictional-token"}',
        )
        await client.call_tool("api_op")
    *_, asked, called = api.requests
    wishes = {"grant_type": "client_credentials", "scope": "a b", "audience": "shop"}
    assert dict(parse_qsl(asked.body.decode())) == wishes | CLIENT
    assert called.headers["Authorization"] == "Bearer fictional-token"


async def test_an_echoed_credential_is_masked(mount, api):
    issue_tokens(api)
    paths = {f"/{name}": get(name, security=[{name: [], "query": []}]) for name in ("oauth", "basic")}
    given = {"oauth": CLIENT, "basic": LOGIN, "query": "fictional key"}
    async with mount(paths, components(), credentials=given) as client:
        for name, status in [("oauth", 200), ("oauth", 500), ("basic", 200), ("basic", 500)]:
            api.routes[f"/{name}?k=fictional%20key"] = lambda sent, status=status: (
                status,
                {"Link": sent.target},
                json.dumps([sent.headers["Authorization"], sent.target]).encode(),
            )
            shown = (await client.call_tool(f"api_{name}")).model_dump_json()
            assert "k=***" in shown
            assert " ***" in shown
            assert "fictional" not in shown
            assert BASIC[:12] not in shown


def test_the_gateway_learns_the_secrets_and_not_the_names_beside_them():
    given = {"a": "plain words", "b": LOGIN, "c": CLIENT | {"audience": "the fictional shop"}}
    found = set(declared_secrets(Settings, {"credentials": given}))
    assert found == {"plain words", "contraseña", "fictional/secret"}


async def test_a_fetched_spec_cannot_choose_where_a_secret_goes(serve_plugin, api, elsewhere):
    settings = {"spec": f"{api.url}/spec", "credentials": {"oauth": CLIENT}}
    for server, token_url, more, fix in [
        ("/", f"{elsewhere.url}/token", {}, "set token_url"),
        ("/", f"{api.url}/token", {"base_url": elsewhere.url}, "set token_url"),
        (elsewhere.url, "/token", {}, "Set base_url"),
    ]:
        spec = {"openapi": "3.1.0", "servers": [{"url": server}], "paths": {"/": get("op")}}
        api.routes["/spec"] = 200, {}, json.dumps(spec | components(token_url)).encode()
        with pytest.raises(RegletaError, match=fix):
            async with serve_plugin("openapi", settings | more):
                pass
    given = {"oauth": CLIENT | {"token_url": f"{api.url}/token"}}
    async with serve_plugin(
        "openapi", settings | {"base_url": elsewhere.url, "credentials": given}, name="api"
    ) as client:
        api.routes["/token"] = 307, {"Location": f"{elsewhere.url}/token"}, b""
        assert "not followed" in await refusal(client, "api_op")
        assert elsewhere.requests == []
        issue_tokens(api)
        await client.call_tool("api_op")
    assert elsewhere.requests[0].headers["Authorization"] == "Bearer fictional-token-1"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"haeder": "fictional"}, "no security scheme of that name. It has header, query"),
        ({"header": "fictional\nkey"}, "one line of ASCII"),
        ({"header": " "}, "credentials.header: give a string"),
        ({"basic": {"user": "fictional"}}, "Unknown key 'credentials.basic.user'"),
        ({"header": LOGIN}, "as a string"),
        ({"basic": "fictional"}, "username ="),
        ({"oauth": {"client_id": "fictional"}}, "client_id and client_secret"),
        ({"digest": LOGIN}, "not supported"),
        ({"host": "fictional"}, "cannot be sent as the header 'Host'"),
    ],
)
async def test_a_credential_that_does_not_fit_is_refused_without_its_value(mount, given, message):
    with pytest.raises(RegletaError, match=message) as caught:
        async with mount({"/": get("op")}, components(), credentials=given):
            pass
    assert "fictional" not in str(caught.value)
