"""Keys are hard to guess: short ones are refused, and wrong ones are slowed."""

import asyncio
from collections import Counter

import httpx2
import pytest

from regleta.app.gateway import Gateway
from regleta.auth import throttle
from regleta.auth.throttle import Throttle
from regleta.errors import ConfigError
from regleta.masking import Secrets
from regleta.settings import load_settings

LONG = "k" * 16


@pytest.mark.parametrize("exposed", ['host = "0.0.0.0"', 'env = "production"'])
async def test_a_short_key_is_refused_by_a_start_and_a_reload(configure, regleta, exposed):
    configure(f'plugins = []\n{exposed}\nadmin_key = "{LONG}"')
    async with Gateway(load_settings(), Secrets()) as gateway:
        gateway.agents.check_usable()
        # Without `exposed`, which the running gateway keeps until it restarts.
        configure(f'plugins = []\nadmin_key = "{LONG}"\nagents.bot.key = "{"b" * 15}"')
        with pytest.raises(ConfigError, match=r"^agents\.bot\.key: a key needs at least 16 characters"):
            await gateway.reloader.reload()
    configure(f'plugins = []\n{exposed}\nadmin_key = "hunter2"')
    failed = await asyncio.to_thread(regleta, "serve", "--port", "0")
    assert (failed.returncode, "hunter2" in failed.stderr) == (1, False)
    assert "admin_key: a key needs" in failed.stderr


async def test_wrong_keys_wait_or_get_429_while_a_valid_one_from_there_is_served(serve):
    served = serve(f'plugins = []\nadmin_key = "{LONG}"')
    async with httpx2.AsyncClient(timeout=60, trust_env=False) as http:

        async def status(key):
            return (
                await http.get(f"{served.base}/metrics", headers={"Authorization": f"Bearer {key}"})
            ).status_code

        guesses = [asyncio.create_task(status(f"guess-{number}")) for number in range(95)]
        for answer in asyncio.as_completed(guesses):
            if await answer == 429:
                break
        assert await status(LONG) == 200
        assert Counter(await asyncio.gather(*guesses)).keys() == {401, 429}
    assert served.output.count("Many wrong keys have come from 127.0.0.1") == 1


@pytest.fixture
def delays(monkeypatch):
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(throttle.asyncio, "sleep", sleep)
    return waited


async def test_the_delay_grows_to_a_limit_for_one_network_and_is_forgiven(delays, monkeypatch):
    slowed = Throttle()
    for number in range(100):
        assert await slowed.delay_refusal(f"2001:db8::{number}")
    assert len(delays) == 100 - throttle.FREE_FAILURES
    assert (delays == sorted(delays), delays[-1]) == (True, throttle.LONGEST_DELAY)
    delays.clear()
    for other in ("2001:db8:0:1::1", "192.0.2.1", "::ffff:192.0.2.1", "fe80::1%eth0", ""):
        await slowed.delay_refusal(other)
    monkeypatch.setattr(throttle, "_FORGIVEN_PER_SECOND", 10**12)
    await slowed.delay_refusal("2001:db8::1")
    assert delays == []


async def test_only_the_latest_addresses_are_remembered(delays, monkeypatch):
    monkeypatch.setattr(throttle, "MOST_ADDRESSES", 3)
    monkeypatch.setattr(throttle, "FREE_FAILURES", 1)
    slowed = Throttle()
    for last in (1, 2, 3, 4, 1):
        await slowed.delay_refusal(f"192.0.2.{last}")
    assert delays == []
    await slowed.delay_refusal("192.0.2.4")
    assert len(delays) == 1
