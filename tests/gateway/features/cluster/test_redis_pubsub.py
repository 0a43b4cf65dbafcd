"""The connection to Redis, and the window that it keeps."""

import asyncio
import random
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest

from regleta.errors import ConfigError
from regleta.features.cluster import rates
from regleta.features.cluster.pubsub import PubSub, RedisUnavailable
from regleta.features.cluster.rates import SharedRates
from regleta.features.cluster.rpc import Rpc
from regleta.features.rates import Window
from regleta.masking import Secrets
from regleta.settings.tables import Rate
from tests.support.clients import until
from tests.support.mounting import free_port
from tests.support.processes import PROJECT
from tests.support.redis_server import throwaway_redis
from tests.support.requirements import program


@asynccontextmanager
async def pubsub_at(url):
    pubsub = PubSub(url, Secrets())
    pubsub.start()
    try:
        yield pubsub
    finally:
        await pubsub.stop()


@pytest.mark.parametrize("seed", range(4))
async def test_the_script_decides_as_the_window_in_memory_does(redis_server, monkeypatch, seed):
    # The clock is the only part replaced, so that hours can pass.
    monkeypatch.setattr(rates, "_SPEND", rates._SPEND.replace("'TIME'", "'LRANGE', 'clock', 0, 1"))
    chance, window, now = random.Random(seed), Window(), 1_800_000_000
    async with pubsub_at(redis_server.url(5)) as pubsub:
        shared = SharedRates(pubsub)
        await pubsub.run("FLUSHDB")
        for step in range(300):
            if step % 75 == 0:  # As a reload would.
                rate = Rate(chance.choice([1, 7, 40, 300]), "hour", 3600)
            now += chance.choice([0, 1, 35, 36, 37, 100, 100, 3600 * (chance.random() < 0.1)])
            await pubsub.run("LPUSH", "clock", 0, now)
            waits = await asyncio.gather(*(shared.spend("a", rate) for _ in range(chance.randint(1, 9))))
            for wait in waits:
                assert wait == window.wait(rate, now)
                if not wait:
                    window.add(now, 1, rate.seconds)
            assert await pubsub.run("LLEN", "regleta:5:rate:a") <= 101


async def test_calls_that_come_together_share_a_round_trip_and_an_expiring_key(redis_server):
    async with pubsub_at(redis_server.url(6)) as pubsub, pubsub_at(redis_server.url(7)) as other_deployment:
        shared, rate = SharedRates(pubsub), Rate(999_999_999_999, "day", 86400)
        # Counted here, as Redis's own figures include the health probes.
        with patch.object(pubsub, "run", wraps=pubsub.run) as round_trips:
            waits = await asyncio.gather(*(shared.spend(f"a{n % 10}", rate) for n in range(1000)))
        assert (waits, round_trips.call_count) == ([0] * 1000, 1)
        assert 86000 < await pubsub.run("TTL", "regleta:6:rate:a0") <= 86400
        assert await shared.spend("a0", Rate(100, "day", 86400)) > 86000
        assert await SharedRates(other_deployment).spend("a0", Rate(100, "day", 86400)) == 0


async def test_news_that_a_caller_does_not_read_is_bounded_in_bytes_and_the_reply_still_comes(redis_server):
    told, heard = asyncio.Event(), []

    async def talk(request, tell):
        for _ in range(12):
            await tell("n" * 1_000_000)
        await doing.send("all told", None, asking.process)
        return "done"

    async def read_late(news):
        await told.wait()
        heard.append(news)

    async with pubsub_at(redis_server.url(8)) as asking, pubsub_at(redis_server.url(8)) as doing:
        asker, _ = Rpc(asking, talk), Rpc(doing, talk)
        asking.on("all told", lambda *_: told.set())
        await until(lambda: len(redis_server.run("PUBSUB", "CHANNELS", "regleta:8:*")) == 3)
        assert await asker.ask(doing.process, None, read_late) == "done"
    assert len(heard) == 6  # The one that was being read, and those that fill the backlog.


async def test_a_redis_that_cannot_be_written_counts_as_unavailable(redis_server):
    async with pubsub_at(redis_server.url()) as pubsub:
        redis_server.run("CONFIG", "SET", "maxmemory", 1)
        try:
            await until(lambda: "maxmemory" in (pubsub.problem or ""))
            assert await SharedRates(pubsub).spend("a", Rate(5, "day", 86400)) is None
        finally:
            redis_server.run("CONFIG", "SET", "maxmemory", 0)
        await until(lambda: pubsub.problem is None)


async def test_tls_and_a_password_work_and_failures_do_not_show_the_password(tmp_path, caplog):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    making += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    await asyncio.to_thread(subprocess.run, [program("openssl"), *making.split()], check=True)
    tls = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key]
    with throwaway_redis(*tls, "--tls-auth-clients", "no", "--requirepass", "hunter@2"):
        untrusted = f"rediss://:hunter%402@127.0.0.1:{port}/3"
        trusted = f"{untrusted}?ssl_ca_certs={certificate}"
        async with pubsub_at(trusted) as pubsub:
            assert await SharedRates(pubsub).spend("a", Rate(1, "day", 86400)) == 0
        for url, why in (untrusted, "certificate"), (trusted.replace("%402", "3"), "password"):
            async with pubsub_at(url) as pubsub:
                with pytest.raises(RedisUnavailable, match=why):
                    await pubsub.run("PING")
    assert "Cannot use Redis" in caplog.text
    assert "hunter" not in caplog.text


@pytest.mark.parametrize(
    ("rest", "why"),
    [
        ("127.0.0.1:port/0", "a port"),
        ("127.0.0.1:1/main", "a database number"),
        ("/0", "needs a host"),
        ("127.0.0.1:1?colour=red", "an option"),
        ("127.0.0.1:1?ssl_ca_certs=ca.pem", "need rediss://"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(rest, why):
    with pytest.raises(ConfigError, match=why) as raised:
        PubSub(f"redis://:hunter2@{rest}", Secrets())
    assert "hunter2" not in str(raised.value)


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis.asyncio.connection", None)
    with pytest.raises(ConfigError, match=r"regleta\[redis\]"):
        PubSub("redis://127.0.0.1:1", Secrets())


def documented_user(redis_server, without=None):
    """Makes the user of docs/replicas.md, and gives its URL."""
    page = (PROJECT / "docs/replicas.md").read_text(encoding="utf-8")
    words = re.search("^ACL SETUSER .*", page, re.MULTILINE)[0].split()
    redis_server.run("ACL", "DELUSER", "regleta")
    redis_server.run(*(word for word in words if word != f"+{without}"))
    return redis_server.url(8).replace("//", "//regleta:PASSWORD@")


async def test_the_documented_user_can_count_and_publish(redis_server):
    async with pubsub_at(url := documented_user(redis_server)) as pubsub, pubsub_at(url) as other:
        heard, shared = [], SharedRates(pubsub)
        other.on("news", lambda _, body: heard.append(body))
        waits = [await shared.spend("a", Rate(2, "hour", 3600)) for _ in range(3)]
        assert waits[:2] == [0, 0]
        assert waits[2] > 3500
        await until(lambda: other.problem is None)
        await pubsub.send("news", 1)
        await until(lambda: heard == [1])


@pytest.mark.parametrize(
    "command",
    ["SELECT", "SUBSCRIBE", "PUBLISH", "EVAL", *sorted({*re.findall(r"call\('(\w+)", rates._SPEND)})],
)
async def test_a_missing_command_is_named_before_any_call(redis_server, command):
    async with pubsub_at(documented_user(redis_server, command.lower())) as pubsub:
        with pytest.raises(RedisUnavailable, match=rf"(?i)\b{command}\b"):
            await pubsub.send("news", 1)
        assert command.lower() in pubsub.problem.lower()
