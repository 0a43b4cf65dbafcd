"""A scripted server stands in for an OpenAI-compatible service."""

import json
import sys
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler

import pytest
from mcp import Client

from regleta.app.gateway import Gateway, in_memory_server
from regleta.errors import ConfigError
from regleta.features import embeddings
from regleta.features.embeddings import remote
from regleta.features.embeddings.embedder import load_warnings
from regleta.features.embeddings.service import EmbeddingService
from regleta.masking import Secrets
from regleta.settings import load_settings
from regleta.settings.tables import EmbeddingsConfig
from tests.support.threaded import HeldServer

KEY = "sk-fictional-0123456789"
PLUGIN = """
from mcp.server.mcpserver import MCPServer

def regleta_server(context):
    server, index = MCPServer("notes"), context.embeddings and context.embeddings.index()

    @server.tool()
    def find(query: str) -> str:
        if index is None:
            return "off"
        index.update({"first": "aaa", "second": "bbb"})
        index.wait(10)
        return "".join(index.rank(query, 1).keys)

    return server
"""


class Letters(BaseHTTPRequestHandler):
    """Counts a, b and c, answers in reverse order, and rejects a long text or one with a "!"."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.requests.append((self.path, self.headers["Authorization"], texts))
        self.server.answering.wait()
        data = [{"index": at, "embedding": [*map(text.count, "abc")]} for at, text in enumerate(texts)]
        status = 200 if all(0 < len(text) <= 600 and "!" not in text for text in texts) else 400
        status, body = self.server.answers.pop() if self.server.answers else (status, {"data": data[::-1]})
        with suppress(ConnectionError):  # The client may have timed out.
            self.send_response(status)
            if status == 429 and body:
                self.send_header("Retry-After", body["wait"])
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HeldServer(Letters).running() as running:
        running.requests, running.answers = [], []
        running.config = {
            "model": "letters",
            "url": f"http://127.0.0.1:{running.server_port}/v1/",
            "key": KEY,
        }
        yield running


def test_texts_go_in_batches_and_are_retried_and_a_silent_service_is_left_out(
    server, new_service, monkeypatch
):
    server.answers = [(429, {}), (503, {})]
    index = new_service(**server.config).index()
    index.update({"a": "a" * 5000, "b": "b", "blank": " "} | {number: f"c{number}" for number in range(70)})
    deadline = time.monotonic() + 10
    while not index.ready and time.monotonic() < deadline:
        time.sleep(0.01)
    assert [index.rank(query, 1).keys for query in "ab"] == [["a"], ["b"]]
    assert {request[:2] for request in server.requests} == {("/v1/embeddings", f"Bearer {KEY}")}
    assert max(len(texts) for *_, texts in server.requests) == 32

    monkeypatch.setattr(remote, "QUERY_TIMEOUT", 0.05)
    server.answering.clear()
    assert "did not answer" in index.rank("c").notice
    server.answering.set()
    assert "did not answer" in index.rank("cc").notice
    assert index.rank("b", 1).keys == ["b"]


def test_a_rejected_text_holds_up_no_other_and_is_not_cached(server, new_service):
    for _ in range(2):
        server.requests.clear()
        index = new_service(**server.config).index()
        index.update({"a": "a", "refused": "b!", "c": "c"})
        assert index.wait(10)
        assert ["b!"] in [texts for *_, texts in server.requests]
        assert "HTTP 400" in index.rank("c!").notice
        assert index.rank("c", 1).keys == ["c"]


def test_no_text_is_blamed_when_the_service_rejects_all(server):
    model = remote.RemoteModel(EmbeddingsConfig(**server.config))
    server.answers = [(500, {})] * 2
    with pytest.raises(remote.Unavailable, match="HTTP 500"):
        model.embed_documents(["a"])


def test_a_service_is_left_alone_for_as_long_as_it_asks(server, new_service):
    server.answers = [(429, {"wait": "60"})]
    index = new_service(**server.config).index()
    index.update({"a": "a"})
    assert not index.wait(10)
    time.sleep(0.1)
    assert len(server.requests) == 1


def test_a_commands_first_search_waits_for_the_vectors(server, tmp_path):
    with closing(EmbeddingService(tmp_path / "cache", tmp_path, one_shot=True)) as service:
        service.configure(EmbeddingsConfig(**server.config))
        index = service.index()
        index.update({"a": "a", "b": "b"})
        assert index.rank("b", 1).keys == ["b"]


def test_a_wrong_answer_is_named_and_not_repeated(server, tmp_path):
    def one(vector, index=0):
        return 200, {"data": [{"index": index, "embedding": vector}]}

    for answer, why in [
        ((401, {"error": f"{KEY} is wrong"}), "HTTP 401. Check `key`."),
        ((200, {"error": KEY}), "not in OpenAI's format"),
        ((200, {"data": []}), "one vector"),
        (one([1, 2, 3], index=1), "one vector"),
        (one([]), "list of numbers"),
        (one([float("nan")]), "list of numbers"),
        (one([1, 2]), "from 2 numbers to 3"),
    ]:
        server.answers = [answer]
        (warning,) = load_warnings(EmbeddingsConfig(**server.config), tmp_path)
        assert why in warning
        assert KEY not in warning


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ('url = "http://localhost/v1"', "set `model`"),
        (f'key = "{KEY}"', "set `url`"),
        (f'model = "m"\nurl = "http://localhost/v1"\nkey = "{KEY}\\n"', "no spaces"),
    ],
)
def test_settings_that_do_not_go_together(configure, table, why):
    configure(f"[embeddings]\n{table}")
    with pytest.raises(ConfigError, match=why) as refusal:
        load_settings()
    assert KEY not in str(refusal.value)


def test_a_missing_library_names_the_extra(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    embeddings.check_installed(EmbeddingsConfig(**server.config))
    with pytest.raises(ConfigError, match=r"regleta\[semantic\]"):
        embeddings.check_installed(EmbeddingsConfig())


@pytest.mark.anyio
async def test_a_reload_gives_a_plugin_the_service_and_takes_it_away(server, install, configure):
    install("notes", PLUGIN)
    off = 'plugins = ["notes"]\n'
    on = off + "[embeddings]\n" + "".join(f'{name} = "{value}"\n' for name, value in server.config.items())
    configure(off)
    async with Gateway(load_settings(), Secrets([])) as gateway:
        await gateway.start()
        async with Client(in_memory_server(gateway, "anonymous")) as client:
            for config, expected in [(off, "off"), (on, "second"), (off, "")]:
                configure(config)
                await gateway.reloader.reload()
                assert (await client.call_tool("notes_find", {"query": "b"})).content[0].text == expected
                assert (KEY in set(gateway.settings.secrets())) == (config == on)
