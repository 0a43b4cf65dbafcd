"""The HTTP client of a mount, against a scripted socket that misbehaves and against uvicorn on TLS."""

import asyncio
import gc
import gzip
import random
import re
import socket
import subprocess
import zlib
from contextlib import aclosing, asynccontextmanager, suppress

import httpx2
import pytest
import uvicorn

from regleta.settings import MountConfig
from regleta.upstream import direct_client, http_client, sse
from regleta.upstream.direct_client import DirectClient, build_client
from regleta.upstream.http_client import SharedTls
from regleta.upstream.sse import Events
from regleta.upstream.transport import NotRun, Refused, TransportError
from tests.support.mounting import free_port
from tests.support.requirements import program

HANG_UP = None
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
# Asking for compression is one of the things that put a mount on httpx2.
both_clients = pytest.mark.parametrize("headers", [{}, {"Accept-Encoding": "gzip"}], ids=["direct", "httpx2"])


@pytest.fixture(params=["asyncio", "uvloop"])
def anyio_backend(request):
    if request.param == "uvloop":
        pytest.importorskip("uvloop")
    return "asyncio", {"use_uvloop": request.param == "uvloop"}


def answer(body=b"ok", *lines, status=200):
    head = [f"HTTP/1.1 {status} Any", f"Content-Length: {len(body)}", *lines, "\r\n"]
    return "\r\n".join(head).encode() + body


def moved(location, status=307):
    return answer(b"moved", f"Location: {location}", status=status)


class Script:
    """Each request gets the next of `answers`: bytes, or a list of parts that may end in `HANG_UP`."""

    def __init__(self, answers):
        self.answers = list(answers)
        self.heads, self.writers = [], []
        self.reads_bodies = True
        self.ended = asyncio.Queue()

    async def serve(self, reader, writer):
        self.writers.append(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
                if self.reads_bodies and (length := re.search(r"(?i)content-length: (\d+)", head)):
                    await reader.readexactly(int(length[1]))
                parts = self.answers.pop(0)
                for part in parts if isinstance(parts, list) else [parts]:
                    writer.close() if part is HANG_UP else writer.write(part)
                    for _ in range(3):
                        await asyncio.sleep(0)
                if not self.reads_bodies:
                    return
        self.ended.put_nowait(writer)

    async def ask(self, headers=None, body=b"{}"):
        return await self.http.request("POST", self.http.url, headers or {}, body)

    async def body(self, *arguments):
        async with aclosing(await self.ask(*arguments)) as response:
            return await response.body()

    @property
    def targets(self):
        return [head.partition(" HTTP/")[0] for head in self.heads]


@asynccontextmanager
async def scripted(*answers, host="127.0.0.1", url="http://127.0.0.1:{}/mcp", **config):
    script = Script(answers)
    async with asyncio.timeout(20), await asyncio.start_server(script.serve, host, 0) as script.server:
        port = script.server.sockets[0].getsockname()[1]
        try:
            async with aclosing(
                build_client(MountConfig(url=url.format(port), **config), SharedTls())
            ) as script.http:
                yield script
        finally:
            for writer in script.writers:
                writer.transport.abort()


@pytest.mark.parametrize(
    "whole",
    [
        answer(b"hello", "Content-Type: application/json"),
        CHUNKED + b"2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nContent-Encoding: gzip\r\n\r\n"
        + answer(b"hello"),
        answer(b"hello").replace(b"\r", b""),
        answer(b"hello", "Folded: a", " b", "Odd: \x01"),
        CHUNKED[:-2] + b"Content-Length: 3\r\n\r\n5  \r\nhello\r\n0\r\n\r\n",
        answer(gzip.compress(b"hello"), "Content-Encoding: GZIP"),
        answer(b"hello", "Content-Encoding: utf-8"),
    ],
    ids=["length", "chunked", "informational", "bare LF", "odd headers", "odd chunks", "gzip", "no encoding"],
)
async def test_an_answer_may_be_split_at_any_byte_and_its_connection_serves_again(whole):
    splits = [[whole[:at], whole[at:]] for at in range(1, len(whole))] + [[bytes([it]) for it in whole]]
    async with scripted(*splits) as script:
        assert {await script.body() for _ in splits} == {b"hello"}
        assert len(script.writers) == 1


@both_clients
@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 19\r\nVia: proxy\r\ncontent-length:19 \r\n\r\n",
        b"HTTP/1.1 103 Hints\n\nHTTP/1.1 200 OK\nContent-Length: 19, 19\n\n",
    ],
    ids=["on two lines", "on one line"],
)
async def test_a_length_may_be_repeated(head, headers):
    body = b"\nContent-Length: 1\n"
    whole = head + body
    splits = [[whole[:at], whole[at:]] for at in range(len(whole))]
    async with scripted(*splits, headers=headers) as script:
        assert {await script.body() for _ in splits} == {body}
        assert len(script.writers) == 1


@pytest.mark.parametrize(
    "first",
    [
        [b"HTTP/1.0 200 OK\r\n\r\no", b"k", HANG_UP],
        answer(b"ok", "Connection: close"),
        answer() + answer(b"stray"),
        answer() + b"HTTP/1.1 2",
        answer() + b"junk",
        [answer(), answer(b"idle", status=408)],
        [answer(), HANG_UP],
    ],
)
async def test_a_connection_that_is_spent_or_out_of_step_is_not_used_again(first):
    async with scripted(first, answer(b"second")) as script:
        assert await script.body() == b"ok"
        await script.ended.get()
        assert (await script.body(), len(script.writers)) == (b"second", 2)


async def test_a_hang_up_that_the_loop_has_not_seen_yet_costs_no_call():
    async with scripted(answer(), answer()) as script:
        await script.body()
        with script.writers[0].get_extra_info("socket").dup() as servers_end:
            servers_end.shutdown(socket.SHUT_RDWR)
        assert await script.body() == b"ok"


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([HANG_UP], "hung up"),
        ([answer()[:10], HANG_UP], "hung up"),
        ([answer()[:-1], HANG_UP], "hung up"),
        ([answer(b"{}", "Content-Type: application/json")[:-1], HANG_UP], "hung up"),
        ([CHUNKED + b"2\r\nok\r\n", HANG_UP], "hung up"),
        (b"SSH-2.0-secret\r\n", "not valid HTTP"),
        (CHUNKED + b"zz\r\n", "not valid HTTP"),
        (answer(b"ok", "Content-Length: 1"), "not valid HTTP: Duplicate Content-Length"),
        (answer().replace(b": 2", b": 2, 1"), "not valid HTTP"),
        (b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000, "larger than 100 kB"),
        ([CHUNKED + b"0\r\nX: ", b"x" * 200_000], "larger than 100 kB"),
        (answer(b"plain", "Content-Encoding: gzip"), "decompressing"),
        (answer(gzip.compress(b"ok")[:-4], "Content-Encoding: gzip"), "incomplete"),
        (moved("http://127.0.0.1:port/secret"), "not a URL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_answer_names_its_fault_and_the_request_counts_as_run(parts, cause):
    async with scripted(answer(), parts, answer(), url="http://127.0.0.1:{}/secret") as script:
        await script.body()
        with pytest.raises(TransportError, match=cause) as raised:
            await script.body()
        assert (raised.type, len(script.heads)) == (TransportError, 2)
        assert "secret" not in str(raised.value)
        assert await script.body() == b"ok"


async def test_an_answer_may_come_before_the_request_is_read():
    async with scripted(answer(b"too large", status=413), answer()) as script:
        script.reads_bodies = False
        assert await script.body({}, bytes(16 * 2**20)) == b"too large"
        assert (await script.body(), len(script.writers)) == (b"ok", 2)


@pytest.mark.parametrize("parts", [[], STREAM])
async def test_a_caller_that_gives_up_closes_the_connection(parts):
    async with scripted(parts) as script:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(script.body(), 0.1)
        assert await script.ended.get() is script.writers[0]


async def test_a_request_that_is_cancelled_at_any_turn_leaves_no_socket_to_the_garbage_collector():
    gc.disable()
    try:
        async with scripted(*[[]] * 40) as script:
            for turns in range(40):
                asking = asyncio.create_task(script.body())
                for _ in range(turns):
                    await asyncio.sleep(0)
                asking.cancel()
                await asyncio.wait([asking])
            assert {await script.ended.get() for _ in script.writers} == set(script.writers)
    finally:
        gc.enable()


async def test_closing_a_finished_response_leaves_the_next_request_alone():
    async with scripted(answer(), [answer()[:-1]]) as script:
        first, second = await script.ask(), await script.ask()
        await first.aclose()
        script.writers[0].write(b"k")
        assert await second.body() == b"ok"


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
async def test_a_slow_reader_holds_the_server_back(kind):
    large = bytes(16 * 2**20)
    async with scripted(answer(large, f"Content-Type: {kind}"), answer()) as script:
        response = await script.ask()
        await asyncio.sleep(0.1)
        assert script.writers[0].transport.get_write_buffer_size() > 0
        assert await response.body() == large
        assert (await script.body(), len(script.writers)) == (b"ok", 1)


async def test_a_body_and_an_event_have_a_limit(monkeypatch):
    for module in (http_client, sse):
        monkeypatch.setattr(module, "MAX_MESSAGE_BYTES", 100)
    async with scripted(answer(bytes(101)), STREAM + b"data: x\n" * 51, STREAM + b"x" * 101) as script:
        with pytest.raises(TransportError, match="larger than"):
            await script.body()
        for _ in range(2):
            with pytest.raises(TransportError, match="larger than"):
                await anext(Events(await script.ask()))


async def test_idle_connections_are_bounded_and_expire(monkeypatch):
    monkeypatch.setattr(direct_client, "KEEP_ALIVE", 0.2)
    async with scripted(*[answer()] * 5, max_concurrency=2) as script:
        await asyncio.gather(*(script.body() for _ in range(5)))
        await asyncio.sleep(0.02)
        assert script.ended.qsize() >= len(script.writers) - 2
        assert {await script.ended.get() for _ in script.writers} == set(script.writers)


async def test_a_header_cannot_add_another():
    async with scripted() as script:
        for headers in ({"a": "1\r\nb: 2"}, {"a": "1\nb: 2"}, {"a\r\nb": "2"}, {"a": "\0"}):
            with pytest.raises(Refused, match="control character"):
                await script.body(headers)
        assert script.writers == []


@both_clients
async def test_a_request_has_its_own_headers_over_the_mounts_and_the_urls_credentials(headers):
    own = headers | {"Accept": "x", "X-Api-Key": "k", "Authorization": "other"}
    async with scripted(answer(), url="http://a%40b:p%3Aw@localhost:{}/é x?q=1#part", headers=own) as script:
        await script.body({"accept": "y"})
    first, *lines = script.heads[0].split("\r\n")
    assert first == "POST /%C3%A9%20x?q=1 HTTP/1.1"
    assert {
        "X-Api-Key: k",
        "Authorization: Basic YUBiOnA6dw==",
        f"Host: localhost:{script.http.url.port}",
    } < {*lines}
    assert [line for line in lines if line.lower().startswith("accept:")] == ["accept: y"]


@both_clients
async def test_a_balancers_cookies_go_back_until_it_removes_them(headers):
    given = answer(b"", "Set-Cookie: node=a; Path=/", "Set-Cookie: far=b; Path=/other")
    async with scripted(
        given, answer(b"", "Set-Cookie: node=; Max-Age=0; Path=/"), answer(), headers=headers
    ) as script:
        for _ in range(3):
            await script.body()
    assert [re.findall(r"(?i)cookie: (.*)\r", head) for head in script.heads] == [[], ["node=a"], []]


async def test_an_odd_cookie_does_not_stop_later_requests():
    async with scripted(answer(b"", "Set-Cookie: a=1\t2", "Set-Cookie: b=\x01"), answer()) as script:
        assert [await script.body() for _ in range(2)] == [b"", b"ok"]
    assert "cookie: a=1\t2\r\n" in script.heads[1]


@both_clients
async def test_a_compressed_answer_is_unpacked_as_it_arrives_and_has_the_same_limit(headers, monkeypatch):
    monkeypatch.setattr(http_client, "MAX_MESSAGE_BYTES", 100)
    packer = zlib.compressobj()
    stream = STREAM[:-2] + b"Content-Encoding: deflate\r\n\r\n"
    stream += packer.compress(b"data: ok\n\n") + packer.flush(zlib.Z_SYNC_FLUSH)
    large = answer(gzip.compress(bytes(101)), "Content-Encoding: gzip")
    async with scripted(stream, large, headers=headers) as script:
        async with aclosing(await script.ask()) as response:
            assert (await anext(Events(response))).data == b"ok"
        assert await script.ended.get() is script.writers[0]
        with pytest.raises(TransportError, match="larger than"):
            await script.body()


async def test_a_proxy_in_the_environment_carries_the_requests(monkeypatch):
    async with scripted(answer()) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.http.url.port}")
        monkeypatch.setenv("no_proxy", "")
        async with aclosing(
            build_client(MountConfig(url="http://server.invalid/mcp"), SharedTls())
        ) as proxy.http:
            assert await proxy.body() == b"ok"
    assert proxy.targets == ["POST http://server.invalid/mcp"]


@both_clients
async def test_redirects_are_few_and_stay_on_the_origin(headers):
    async with scripted() as other:
        answers = [moved("/a"), moved("b", 303), answer(), moved(other.http.url), *[moved("/c")] * 4]
        async with scripted(*answers, headers=headers) as script:
            assert await script.body() == b"ok"
            for cause in ("another origin", "redirects"):
                with pytest.raises(TransportError, match=cause):
                    await script.body()
            with pytest.raises(TransportError, match="another origin"):
                await script.http.request("POST", other.http.url, {})
        assert other.writers == []
    assert script.targets == ["POST /mcp", "POST /a", "GET /b", "POST /mcp", "POST /mcp", *["POST /c"] * 3]


async def test_a_redirect_that_adds_a_slash_is_remembered_until_a_request_fails():
    async with scripted(moved("/mcp/"), answer(), answer(), answer(status=404), answer()) as script:
        for _ in range(4):
            await script.body()
    assert [target[5:] for target in script.targets] == ["/mcp", "/mcp/", "/mcp/", "/mcp/", "/mcp"]


@both_clients
async def test_no_refusal_of_a_post_that_became_a_get_passes_for_the_posts_own(headers):
    async with scripted(headers=headers) as script:
        for redirect, status in [(301, 400), (302, 401), (303, 404), (303, 429)]:
            script.answers += [moved("/a", redirect), moved("/b"), answer(status=status)]
            with pytest.raises(TransportError, match=f"another address. It answered HTTP {status}") as raised:
                await script.ask()
            assert raised.type is TransportError
        script.answers += [moved("/a"), answer(b"forgotten", status=404)]
        assert await script.body() == b"forgotten"


@both_clients
@pytest.mark.parametrize(("status", "failure"), [(307, NotRun), (303, TransportError)])
async def test_a_server_that_leaves_after_a_redirect_may_have_run_the_request(status, failure, headers):
    leaving = answer(b"", "Location: /a", "Connection: close", status=status)
    async with scripted(answer(), leaving, headers=headers) as script:
        await script.body()
        script.server.close()
        with pytest.raises(TransportError, match="Cannot connect") as raised:
            await script.body()
        assert raised.type is failure


async def test_an_ipv6_address_is_reached():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6 loopback.")
    async with scripted(answer(), host="::1", url="http://[::1]:{}/mcp") as script:
        assert await script.body() == b"ok"
    assert f"Host: [::1]:{script.http.url.port}\r\n" in script.heads[0]


async def test_events_are_those_that_httpx2_reads_however_the_stream_is_split():
    chance = random.Random(1)
    lines = [
        "data: {}",
        "data:  é",
        "data",
        "event: endpoint",
        "event:",
        "id: 7",
        "id: \0",
        "id",
        "retry: 20",
    ]
    lines += ["retry: soon", ": comment", "other: 1", "", "", ""]
    async with scripted() as script:
        for number in range(60):
            text = "".join(chance.choice(lines) + chance.choice(["\n", "\r\n", "\r"]) for _ in range(20))
            text += ": httpx2 would take a last CR for two line ends\n"
            wire = text.encode("utf-8-sig" if number % 2 else "utf-8")
            step = chance.choice([1, 2, 7, len(wire)])
            script.answers.append(
                [STREAM, *(wire[at : at + step] for at in range(0, len(wire), step)), HANG_UP]
            )
            reference = httpx2.Response(
                200,
                headers={"content-type": "text/event-stream"},
                text=text,
                request=httpx2.Request("GET", "/"),
            )
            expected = [
                (it.event.encode(), it.data.encode(), it.id, it.retry) for it in httpx2.EventSource(reference)
            ]
            assert [event async for event in Events(await script.ask())] == expected


async def test_tls_trusts_the_named_authority_for_the_named_host_only(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -addext"
    command = [program("openssl"), *making.split(), "subjectAltName=DNS:localhost"]
    await asyncio.to_thread(
        subprocess.run, [*command, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"%d" % scope["client"][1] + bytes(2**20)})

    async def two_answers(host):
        url = httpx2.URL(f"https://{host}:{port}/")
        async with aclosing(
            DirectClient(url, httpx2.Headers(), 1, SharedTls().context(trust_env=True))
        ) as http:
            return {await (await http.request("POST", url, {}, b"{}")).body() for _ in range(2)}

    port = free_port()
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            port=port,
            ssl_keyfile=key,
            ssl_certfile=certificate,
            lifespan="off",
            ws="none",
            log_config=None,
        )
    )
    serving = asyncio.create_task(server.serve())
    try:
        while not (server.started or serving.done()):
            await asyncio.sleep(0.01)
        with pytest.raises(NotRun, match="CERTIFICATE_VERIFY_FAILED"):
            await two_answers("localhost")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with pytest.raises(NotRun, match="mismatch"):
            await two_answers("127.0.0.1")
        assert [len(body.lstrip(b"0123456789")) for body in await two_answers("localhost")] == [2**20]
    finally:
        server.should_exit = True
        await serving
