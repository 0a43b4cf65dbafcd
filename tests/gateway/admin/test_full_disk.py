"""A key can be revoked while the store cannot be written."""

import json
import resource
import sys
from contextlib import contextmanager

import pytest

from regleta.app.gateway import Gateway
from regleta.masking import Secrets
from regleta.settings import load_settings
from regleta.store import StoreError
from tests.support.processes import eventually

CONFIG = 'plugins = []\nadmin_key = "admin-key"\nagents.bot.allow = []\n'


@contextmanager
def unable_to_write(*gateways):
    """To these processes the disk is full: no file takes another byte."""
    for each in gateways:
        resource.prlimit(each.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    try:
        yield
    finally:
        for each in gateways:
            if each.process.poll() is None:
                resource.prlimit(each.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


def status(served, key):
    return served.post("ping", key=key["key"]).status_code


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux sets the limits of another process")
def test_a_revocation_holds_in_every_process_and_is_stored_later(serve, regleta, tmp_path):
    asked, other = serve(CONFIG), serve(None)
    revoked, kept = (asked.change("keys", "admin-key", {"agent": "bot"}).json() for _ in range(2))
    assert status(other, revoked) == 200
    with unable_to_write(asked, other):
        answer = asked.change(f"keys/{revoked['id']}", "admin-key", method="DELETE")
        assert answer.status_code == 503
        assert "refused by every process that uses this data folder, but" in answer.text
        assert (status(asked, revoked), status(asked, kept)) == (401, 200)
        eventually(lambda: status(other, revoked) == 401)
        assert [key["state"] for key in other.items("keys", "admin-key")] == ["active", "revoked"]
        assert asked.change("keys/nonsense", "admin-key", method="DELETE").status_code == 404
        asked.process.kill()
        asked.process.wait(10)
    eventually(lambda: not list(tmp_path.glob(".regleta/revoked.*")))
    assert json.loads(regleta("keys", "--json").stdout)[1]["revoked_at"]
    assert [row["name"] for row in other.items("audit", "admin-key") if "revoke" in row["method"]] == [
        revoked["id"]
    ]


@pytest.mark.parametrize(
    ("serving", "said"),
    [(True, "refused by this process, but .* A restart would lose it"), (False, "still works")],
)
async def test_the_admin_is_told_when_not_even_an_empty_file_can_be_made(
    configure, monkeypatch, serving, said
):
    async def fail(*_):
        raise StoreError("the disk is full")

    def no_inode(*_):
        raise OSError("No space left on device")

    configure(CONFIG)
    async with Gateway(load_settings(), Secrets(), serving=serving) as gateway:
        admin = gateway.administration()
        record, key = await gateway.keys.issue(admin, "bot", None, None)
        monkeypatch.setattr(gateway.store, "write", fail)
        monkeypatch.setattr("pathlib.Path.touch", no_inode)
        with pytest.raises(StoreError, match=said):
            await gateway.keys.revoke(admin, record.id)
        assert gateway.agents.authenticate(key) is None
