"""Features that a reload turns on."""

from regleta.app.gateway import Gateway
from regleta.masking import Secrets
from regleta.mounts.listing import Kind
from regleta.settings import load_settings
from regleta.store import StoreError
from tests.support.clients import until

BEFORE = """plugins = ["template"]
agents.stays = { key = "key-1", allow = ["*"] }
agents.goes = { key = "key-2", allow = ["*"] }"""
AFTER = """plugins = []
mounts.template = { plugin = "template", pin = true }
agents.stays = { key = "key-1", allow = ["*"], rate = "5/minute" }"""


async def test_the_first_rate_and_pin_do_not_fail_a_reload_while_the_store_is_unavailable(
    configure, monkeypatch
):
    def unavailable(*_):
        raise StoreError("it is stopped")

    configure(BEFORE)
    async with Gateway(load_settings(), Secrets()) as gateway:
        await gateway.start()
        configure(AFTER)
        with monkeypatch.context() as outage:
            outage.setattr(gateway.store, "read_now", unavailable)
            await gateway.reloader.reload()
            assert "goes" not in gateway.agents.tables
            assert not gateway.catalogue.entries[Kind.TOOL]
        await until(lambda: "template_greet" in gateway.catalogue.entries[Kind.TOOL])
