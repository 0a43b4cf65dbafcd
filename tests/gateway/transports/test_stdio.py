import json
import signal
import subprocess
from pathlib import Path

from regleta.transports.messages import MAX_BYTES
from tests.support.processes import MARKING_ITS_EXIT, eventually, exits_within

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}

NOISY = """
import atexit, os, subprocess, sys
from mcp.server.mcpserver import MCPServer
print("noise at import", flush=True)
atexit.register(print, "noise at exit")
server = MCPServer("noisy")
@server.tool()
def shout() -> str:
    print("noise with no newline", end="")
    os.write(1, b"noise from C")
    subprocess.run([sys.executable, "-c", "print('noise from a child')"])
    return repr(sys.stdin.read())
"""


def request(number, method, params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"


def test_a_plugins_prints_and_reads_never_touch_the_wire(configure, install, regleta):
    install("noisy", NOISY, attribute="server")
    configure('plugins = ["noisy"]')
    lines = (
        request(1, "initialize", HELLO) + request(2, "tools/call", {"name": "shout"}) + request(3, "ping", {})
    )
    done = regleta("serve", "--stdio", input=lines)
    answers = {answer["id"]: answer["result"] for answer in map(json.loads, done.stdout.splitlines())}
    assert (done.returncode, set(answers)) == (0, {1, 2, 3})
    assert answers[2]["content"][0]["text"] == "''"
    assert done.stderr.count("noise") == 5


def test_bad_lines_get_their_cause_and_the_next_is_served(configure, regleta):
    configure("plugins = []")
    bad = ["{nope", "", "[" * 500, "x" * (MAX_BYTES + 10), '{"jsonrpc":"2.0","id":null,"method":"ping"}']
    done = regleta("serve", "--stdio", input="\n".join([*bad, request(1, "ping", {})]))
    *errors, pong = map(json.loads, done.stdout.splitlines())
    causes = ["not valid JSON", "deeper than 100", "larger than 16 MB", "not JSON-RPC"]
    assert [cause in error["error"]["message"] for cause, error in zip(causes, errors, strict=True)] == [
        True
    ] * 4
    assert pong["result"] == {}


def test_sigterm_finishes_the_call_in_flight_though_stdin_stays_open(configure, probe):
    configure(probe)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*MARKING_ITS_EXIT, "serve", "--stdio"], **pipes) as process:
        call = {"name": "wait", "arguments": {"seconds": 1, "marker": "marker"}}
        process.stdin.write(request(1, "initialize", HELLO) + request(2, "tools/call", call))
        process.stdin.flush()
        eventually(Path("marker").exists)
        process.send_signal(signal.SIGTERM)
        assert exits_within(process, 8) == 0
        assert "waited" in process.stdout.read()


def test_sigterm_waits_for_no_request_that_it_kept_from_the_server(configure):
    configure("plugins = []")
    pings, answers = Path("pings"), Path("answers")
    pings.write_text("".join(request(number, "ping", {}) for number in range(100_000)))
    with (
        pings.open() as stdin,
        answers.open("w") as stdout,
        subprocess.Popen([*MARKING_ITS_EXIT, "serve", "--stdio"], stdin=stdin, stdout=stdout) as process,
    ):
        eventually(answers.read_text, 60)
        process.send_signal(signal.SIGTERM)
        assert exits_within(process, 8) == 0
