import asyncio

from regleta.app.gateway import Gateway
from regleta.masking import Secrets
from regleta.settings import load_settings
from regleta.store import kv as revisions


async def test_a_stop_during_a_reading_of_the_store_logs_no_failure(configure, caplog, monkeypatch):
    configure("plugins = []")
    gateway = Gateway(load_settings(), Secrets([]))
    began, stopped = asyncio.Event(), asyncio.Event()
    read = gateway.store.read

    async def slow_read(work, *arguments):
        if work is revisions.current:
            began.set()
            await stopped.wait()
        return await read(work, *arguments)

    monkeypatch.setattr(gateway.store, "read", slow_read)
    async with gateway:
        await began.wait()
    stopped.set()
    await asyncio.sleep(0.01)
    assert caplog.messages == []
