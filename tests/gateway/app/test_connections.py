"""What a client can hold of the gateway: the size of its headers, the time it takes, and open files."""

import json
import random
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPResponse

import psutil
import pytest

from tests.support import heavy
from tests.support.installing import install_plugin
from tests.support.mounting import unruly, value_of, when_ready
from tests.support.processes import PROJECT, REGLETA, eventually, serving
from tests.support.requirements import require

LIMIT = 64 * 1024
STALL = 1.0
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAccept: application/json, text/event-stream\r\n"
IMPATIENT = f"{heavy.PLUGIN}\nfrom regleta.app import connections\nconnections.STALL_TIMEOUT = {STALL}"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    install_plugin(folder, "heavy", IMPATIENT)
    (folder / "regleta.toml").write_text('plugins = ["heavy"]')
    with serving(folder, env={"PYTHONPATH": str(PROJECT)}) as served:
        yield served
        assert "Traceback" not in served.output


@contextmanager
def connected(served, sending=b""):
    with socket.socket() as connection:
        connection.settimeout(30)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**15)
        connection.connect(("127.0.0.1", int(served.base.rpartition(":")[2])))
        connection.sendall(sending)
        yield connection


def body_of(tool, **arguments):
    params = {"name": f"heavy_{tool}", "arguments": arguments, "_meta": {"progressToken": 1}}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()


def call(tool, **arguments):
    body = body_of(tool, **arguments)
    return POST + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def answer(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read()


def held(served, connection):
    """Whether the gateway still has its end, which a client that does not read cannot tell."""
    sockets = psutil.Process(served.process.pid).net_connections("tcp4")
    return connection.getsockname() in [tuple(it.raddr) for it in sockets]


def head_of(size, where):
    shapes = {
        "url": b"GET /health?%b HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "value": b"GET /health HTTP/1.1\r\nX-Long: %b\r\n\r\n",
        "lines": b"GET /health HTTP/1.1\r\n" + b"X-One: of many\r\n" * 4000 + b"X-Rest: %b\r\n\r\n",
    }
    return shapes[where] % (b"a" * (size - len(shapes[where]) + 2))


@pytest.mark.parametrize("where", ["url", "value", "lines"])
def test_headers_may_have_64_kb_and_no_more_however_they_arrive(gateway, where):
    chance = random.Random(where)
    for _ in range(5):
        with connected(gateway) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            for size, status in ((LIMIT, 200), (LIMIT, 200), (LIMIT + 1, 431)):
                head, cut = head_of(size, where), chance.choice([0, size - 1, chance.randrange(size)])
                connection.sendall(head[:cut])
                time.sleep(0.002)
                connection.sendall(head[cut:])
                assert answer(connection)[0] == status
            assert connection.recv(1) == b""


def test_a_client_that_is_still_sending_its_header_gets_to_read_the_refusal(gateway):
    with connected(gateway, head_of(8_000_000, "value")) as connection:
        status, body = answer(connection)
    assert status == 431
    assert "larger than 64 kB" in json.loads(body)["error"]["message"]


@pytest.mark.parametrize(("size", "status"), [(60_000, 200), (70_000, 431), (3_000_000, 431)])
def test_trailers_have_the_same_limit_and_chunks_do_not_count(gateway, size, status):
    body = body_of("answer", text="x" * 30_000)
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body)
    request = POST + b"Transfer-Encoding: chunked\r\n\r\n%b0\r\nX-Sum: %b\r\n\r\n" % (chunks, b"a" * size)
    with connected(gateway, request) as connection:
        assert answer(connection)[0] == status


def test_requests_may_be_pipelined_but_not_without_end(gateway):
    last = HEALTH.replace(b"Host", b"Connection: close\r\nHost")
    with connected(gateway, HEALTH * 50 + last) as connection, connection.makefile("rb") as stream:
        assert stream.read().count(b"200 OK") == 51
    with connected(gateway, call("answer", seconds=60) + HEALTH * 1000) as connection:
        assert connection.recv(1) == b""


def test_stalled_clients_are_dropped_and_slow_ones_are_served(gateway):
    def is_dropped(request, trickle=b"", answered=False):
        with connected(gateway, request) as connection:
            if answered:
                answer(connection)

            def gone():
                with suppress(OSError):
                    connection.sendall(trickle)
                time.sleep(STALL / 5)
                return not held(gateway, connection)

            return eventually(gone, 20)

    def sends_slowly():
        request = call("answer")
        with connected(gateway, request[:-10]) as connection:
            for byte in request[-10:]:
                time.sleep(STALL / 5)
                connection.sendall(bytes([byte]))
            return answer(connection)[0] == 200

    def reads_slowly():
        with connected(gateway, call("answer", size=6_000_000)) as connection:
            response = HTTPResponse(connection)
            response.begin()
            start = b"".join(time.sleep(STALL / 5) or response.read(2**16) for _ in range(10))
            return len(json.loads(start + response.read())["result"]["content"][0]["text"]) > 6_000_000

    def waits_for_a_long_call_and_then_idles():
        with connected(gateway, call("answer", seconds=1.5 * STALL)) as connection:
            first = answer(connection)
            time.sleep(1.5 * STALL)
            connection.sendall(HEALTH)
            return first[0] == answer(connection)[0] == 200

    unwanted_body = b"POST /health HTTP/1.1\r\nContent-Length: 100000\r\n\r\n"
    with ThreadPoolExecutor(16) as threads:
        cases = {
            "nothing": threads.submit(is_dropped, b""),
            "half a header": threads.submit(is_dropped, POST),
            "an endless header": threads.submit(is_dropped, POST + b"X-Slow: ", b"a"),
            "blank lines after a request": threads.submit(is_dropped, HEALTH, b"\r\n", answered=True),
            "half a body": threads.submit(is_dropped, call("answer")[:-10]),
            "an endless body after its answer": threads.submit(is_dropped, unwanted_body, b"a"),
            "an unread result": threads.submit(is_dropped, call("answer", size=6_000_000)),
            "unread progress": threads.submit(is_dropped, call("talk", size=100_000, times=200)),
            "a slow sender": threads.submit(sends_slowly),
            "a slow reader": threads.submit(reads_slowly),
            "a long call": threads.submit(waits_for_a_long_call_and_then_idles),
        }
    assert [name for name, case in cases.items() if case.exception() or not case.result()] == []


def test_the_soft_limit_on_files_is_raised_and_the_hard_one_refuses_cleanly(serve, install):
    require(sys.platform == "linux", "it reads the limits of other processes")
    install("heavy", heavy.PLUGIN)
    limited = ["sh", "-c", 'ulimit -Sn 100; ulimit -Hn 256; exec "$@"', "sh", *REGLETA]
    served = when_ready(serve('plugins = ["heavy"]' + unruly("u"), command=limited))
    server = psutil.Process(value_of(served.call("u_pid")))
    assert psutil.Process(served.process.pid).rlimit(psutil.RLIMIT_NOFILE) == (256, 256)
    assert server.rlimit(psutil.RLIMIT_NOFILE) == (100, 256)

    with ExitStack() as stack:
        crowd = [stack.enter_context(connected(served, call("answer"))) for _ in range(400)]
        statuses = [answer(connection)[0] for connection in crowd]
        assert set(statuses) == {200, 503}
        assert statuses.count(200) > 150
        for _ in range(100):
            stack.enter_context(connected(served))
        with connected(served, HEALTH) as connection:
            assert answer(connection)[0] == 200
        # Starting a server takes several files.
        server.kill()
        eventually(lambda: not served.call("u_pid")["result"].get("isError"))
    assert len(re.findall(r"Refusing new connections with 503: \d+ of the 256 files", served.output)) == 1

    def is_served():
        with connected(served, call("answer")) as connection:
            return answer(connection)[0] == 200

    eventually(is_served)
