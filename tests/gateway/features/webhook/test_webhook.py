"""Real gateways post to a receiver on loopback."""

import json
import time
from contextlib import closing
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from regleta.features import webhook
from regleta.features.webhook.messages import Notice
from regleta.masking import Secrets
from regleta.settings import Settings
from regleta.store import Store
from tests.support.processes import eventually
from tests.support.threaded import HeldServer

SECRET = "fictional0hook0secret0123"
CONFIG = """
plugins = []
admin_key = "the-admin-key"
approval_wait = 0
log_level = "debug"
public_url = "http://127.0.0.1:3001"
mounts.till = { plugin = "till", pin = true }
mounts.broken.command = "no-such-program-hunter2"
agents."<!channel>" = { key = "the-bot-key", allow = ["*"], approve = ["*"] }
"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.server.answering.wait()
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HeldServer(Handler).running() as server:
        server.posts, server.answers = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/services/{SECRET}"
        yield server


def test_each_event_is_told_once_by_two_processes_and_not_again_after_a_restart(
    receiver, serve, paid, regleta, configure, tmp_path
):
    posts = receiver.posts
    configure(f'webhook = "{receiver.url}"\n{CONFIG}')
    assert regleta("check").returncode == 1
    assert posts == []

    receiver.answering.clear()
    receiver.answers.append((404, {}))
    first, second = serve(None), serve(None)
    eventually(lambda: posts)
    for served in (first, second):  # Both are answered while the receiver hangs.
        assert "pending" in str(served.call("till_pay", {"amount": 1, "note": "hunter2"}, "the-bot-key"))
    first.post("resources/read", {"uri": "till://vault/hunter2"}, "the-bot-key")
    receiver.answering.set()
    eventually(lambda: len(posts) == 3)
    (tmp_path / "tools.json").write_text(json.dumps({"fresh": "hunter2"}))
    first.change("mounts/till/restart", "the-admin-key")
    eventually(lambda: len(posts) == 4)

    logs = first.output + second.output
    assert "dropped: status 404" in logs
    assert SECRET not in logs
    for served in (first, second):
        served.process.terminate()
    for served in (first, second):
        served.process.wait(15)
    third = serve(None)
    eventually(lambda: third.mounts("the-admin-key")["broken"]["state"] == "failed")
    third.call("till_pay", {"amount": 2}, "the-bot-key")
    newest = third.items("approvals", "the-admin-key")[0]["id"]
    eventually(lambda: posts[-1].get("approval") == newest)

    assert [(it["event"], it["mount"], it.get("name")) for it in posts] == [
        ("mount_failed", "broken", None),
        ("approval_pending", "till", "till_pay"),
        ("approval_pending", "till", None),
        ("tool_withheld", "till", "till_fresh"),
        ("approval_pending", "till", "till_pay"),
    ]
    assert "hunter2" not in str(posts)
    assert posts[-1]["text"] == (
        f"`&lt;!channel&gt;` waits for approval to use `till_pay` (request {newest}). "
        "See http://127.0.0.1:3001/admin/#/approvals"
    )


def test_a_reload_turns_it_on_and_a_refused_post_is_repeated(receiver, serve, paid, configure):
    served = serve(CONFIG)
    receiver.answers.append((503, {}))
    configure(f'webhook = "{receiver.url}"\n{CONFIG}')
    assert served.change("reload", "the-admin-key").status_code == 200
    eventually(lambda: len(receiver.posts) == 2)
    assert receiver.posts[0] == receiver.posts[1]


@pytest.mark.anyio
async def test_the_answer_decides_whether_and_when_a_post_is_repeated(receiver, monkeypatch, caplog):
    sender = webhook.Webhook(None, None)

    async def wait_after(status, headers, attempt=1):
        receiver.answers.append((status, headers))
        failure = await sender._post(receiver.url, {})
        retry_at = failure and webhook._retry_at(failure, attempt, "mount_failed")
        return retry_at and pytest.approx(retry_at - time.time(), abs=5)

    assert await wait_after(204, {}) is None
    assert await wait_after(307, {"Location": receiver.url}) is None
    assert len(receiver.posts) == 2
    assert await wait_after(429, {"Retry-After": "120"}) == 120
    assert await wait_after(503, {"Retry-After": formatdate(time.time() + 90, usegmt=True)}) == 90
    assert await wait_after(429, {"Retry-After": "9" * 400}) == 600
    assert await wait_after(500, {"Retry-After": "soon"}, attempt=4) == 27
    assert await wait_after(500, {}, attempt=5) is None
    receiver.answering.clear()
    monkeypatch.setattr(webhook, "TIMEOUT", 0.05)
    assert await sender._post(receiver.url, {}) == webhook.Failure("TimeoutError")


def test_the_url_is_a_secret(regleta, configure):
    assert SECRET in Settings(webhook=f"https://chat.example.com/hooks/{SECRET}").secrets()
    assert Settings(webhook="").webhook is None
    configure(f'webhook = "chat.example.com/{SECRET}"')
    refused = regleta("check").stderr
    assert "a URL starts with" in refused
    assert SECRET not in refused


async def test_a_backlog_that_was_told_is_read_less_often(receiver, tmp_path, monkeypatch):
    backlog, looks = [Notice("approval_pending", "till", str(it)) for it in range(5000)], []
    clock = SimpleNamespace(time=time.time, monotonic=lambda: 0)
    monkeypatch.setattr(webhook, "time", clock)
    monkeypatch.setattr(webhook, "stored_notices", lambda *_: looks.append(1) or backlog)
    registry = SimpleNamespace(
        settings=Settings(webhook=receiver.url), closing=False, mounts={}, statuses=list, secrets=Secrets()
    )
    with closing(Store(tmp_path / "store.db")) as store:
        hook = webhook.Webhook(store, registry)
        await hook._post_what_is_due()
        assert [it["count"] for it in receiver.posts] == [5000]
        for second, expected in ((9, 0), (10, 1)):
            looks.clear()
            clock.monotonic = lambda second=second: second
            await hook._post_what_is_due()
            assert len(looks) == expected
