"""A reload or a mount's restart in one process reaches the others on its store."""

import signal
import time

import pytest

from regleta.app.gateway import Gateway
from regleta.features.cluster.announcements import RELOAD, Announcements
from regleta.masking import Secrets
from regleta.settings import load_settings
from regleta.store import kv as revisions
from tests.support.mounting import alive, unruly, value_of, when_ready
from tests.support.processes import eventually

KEY = "admin-key"


def config(bot_key):
    return f'plugins = []\nadmin_key = "{KEY}"\nagents.bot.key = "{bot_key}"\n' + unruly("u")


@pytest.fixture(scope="module")
def replicas(start_replicas):
    return start_replicas(config("first-key"), redis=False)


def save(folders, text):
    for folder in folders:
        (folder / "regleta.toml").write_text(text, encoding="utf-8")


def admits(served, key):
    return served.post("ping", key=key).status_code == 200


def test_a_reload_reaches_the_other_replica_once_and_a_failure_stays_local(replicas):
    a, b = replicas
    save(replicas.folders, config("second-key"))
    assert a.change("reload", KEY).status_code == 200
    eventually(lambda: admits(b, "second-key"))
    assert not any(admits(each, "first-key") for each in replicas)

    save(replicas.folders[:1], "[mounts")
    save(replicas.folders[1:], config("third-key"))
    b.process.send_signal(signal.SIGHUP)
    eventually(lambda: a.get("/ready").status_code == 503)
    assert not admits(a, "second-key")
    assert admits(b, "third-key")

    assert a.change("reload", KEY).status_code == 422
    time.sleep(1.5)  # Three rounds, in which an echo would show.
    assert [each.output.count("Reloaded the config") for each in replicas] == [1, 2]
    assert a.output.count("The config was not reloaded") == 2

    assert [each.get("/ready").json()["status"] for each in replicas] == ["failed", "ready"]
    assert "regleta.toml" in a.get("/ready", KEY).json()["config"]["error"]
    failures = [row["detail"] for row in b.items("audit?outcome=error", KEY)]
    assert [detail.startswith("Another process has reloaded") for detail in failures] == [False, False, True]
    assert "agents.bot.key" in failures[1]
    save(replicas.folders, config("third-key"))
    assert a.change("reload", KEY).status_code == 200
    assert a.get("/ready").json() == {"status": "ready"}


def test_a_mount_is_restarted_on_both_replicas(replicas):
    old = [value_of(when_ready(each, key=KEY).call("u_pid", key=KEY)) for each in replicas]
    assert replicas.served[0].change("mounts/u/restart", KEY).status_code == 200
    eventually(lambda: not any(map(alive, old)))
    assert not {value_of(each.call("u_pid", key=KEY)) for each in replicas} & set(old)
    assert [each.output.count("Restarting the mount u") for each in replicas] == [0, 1]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("saved_since", "last_reload", "news"),
    [(False, None, []), (True, None, [RELOAD]), (True, 1, []), (False, 0, [RELOAD])],
)
async def test_a_process_that_starts_follows_only_a_reload_that_it_missed(
    configure, saved_since, last_reload, news
):
    configure("plugins = []")
    async with Gateway(load_settings(), Secrets()) as gateway:
        if saved_since:
            configure("plugins = []\naudit = false")
        await gateway.store.write(revisions.advance, RELOAD)
        reloads = await gateway.join_the_others(last_reload)
        assert await reloads.announcements.new_topics() == news


@pytest.mark.anyio
async def test_two_that_announce_together_each_hear_the_other(configure):
    configure("plugins = []")
    async with Gateway(load_settings(), Secrets()) as gateway:
        both = [Announcements(gateway.store) for _ in range(2)]
        for each in both:
            await each.join()
            each.add(RELOAD)
        for each in both:
            await each.save()
        assert [await each.new_topics() for each in both * 2] == [[RELOAD], [RELOAD], [], []]
