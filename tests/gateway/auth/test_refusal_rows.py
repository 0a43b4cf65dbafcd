"""Refused keys and reloads in the audit, from a client behind a proxy."""

from types import SimpleNamespace

from regleta.auth.refusals import BURST, PER_PERIOD, Refusal, RefusalLog
from regleta.calls import Origin
from regleta.runtime.reloading import access_changes
from regleta.settings import Settings
from tests.support.processes import eventually

ADMIN = "the-admin-key"
CONFIG = f'plugins = []\nadmin_key = "{ADMIN}"\npublic_url = "http://127.0.0.1:3001"\nagents.bot.allow = []\n'


def test_refused_keys_and_a_reload_leave_rows(serve, configure, in_store):
    served = serve(CONFIG)

    def refuse(key, address, **headers):
        answer = served.post("ping", key=key, headers={"X-Forwarded-For": address, **headers})
        assert answer.status_code == 401
        return answer.text

    def rows():
        found = served.items("audit?outcome=denied", ADMIN)[::-1]
        return [(it["agent"], it["credential"], it["address"], it["reason"]) for it in found]

    refuse(None, "192.0.2.1")
    refuse("hunter2", "192.0.2.1", **{"User-Agent": "curl hunter2"})
    configure(
        CONFIG.replace("allow = []", 'allow = ["x"]') + 'trusted_proxies = ["127.0.0.1"]\ngroups.eng = {}'
    )
    assert "access" not in served.change("reload", ADMIN).json()
    assert served.items("audit", ADMIN)[0]["detail"] == "access: agents.bot changed (allow), groups.eng added"

    revoked, expired = (served.change("keys", ADMIN, {"agent": "bot"}).json() for _ in range(2))
    in_store("UPDATE regleta_keys SET expires_at = 1 WHERE id = ?", expired["id"])
    assert served.change(f"keys/{revoked['id']}", ADMIN, method="DELETE").is_success
    for _ in range(3):
        unknown = refuse("hunter2", "203.0.113.9, 192.0.2.2")
    assert refuse(revoked["key"], "192.0.2.3") == refuse(expired["key"], "2001:db8::1") == unknown
    pasted = {"Authorization": "Bearer hunter2", "X-Forwarded-For": "192.0.2.4"}
    assert served.http.delete(f"{served.base}/account/api/mounts/crm", headers=pasted).status_code == 401
    assert rows() == [
        ("(unknown)", None, "127.0.0.1", "The key is not known."),
        ("(unknown)", None, "192.0.2.2", "The key is not known."),
        ("bot", f"key:{revoked['id']}", "192.0.2.3", "The key is revoked."),
        ("bot", f"key:{expired['id']}", "2001:db8::1", "The key has expired."),
        ("(unknown)", None, "192.0.2.4", "The key is not known."),
    ]
    served.process.terminate()
    eventually(lambda: "2 more like this." in str(in_store("SELECT detail FROM regleta_audit")))
    assert "hunter2" not in str(in_store("SELECT * FROM regleta_audit"))


def test_a_flood_from_many_addresses_is_counted_in_few_rows_and_hides_no_revoked_key():
    rows = []
    log = RefusalLog(SimpleNamespace(is_full=False, add=rows.append))
    for period in range(10):
        for number in range(1000):
            log.add(Refusal(f"Reason {number % 7}."), Origin(None, f"2001:db8:{number % 500}::{number}"))
        log.add(Refusal("The key is revoked.", "k1", "bot"), Origin(None, f"192.0.2.{period}"))
        log.flush()
    assert len(rows) <= 2 * BURST + 10 * (2 * PER_PERIOD + 2)
    assert sum(int(it.detail.split()[0]) if it.detail else 1 for it in rows) == 10_010
    assert [it.address for it in rows if it.agent == "bot"] == [f"192.0.2.{it}" for it in range(10)]


def test_access_changes_name_keys_and_no_values_and_are_bounded():
    old = Settings(agents={"a": {"key": "one", "rate": "1/minute"}, "b": {}, "c": {"rate": "1/day"}})
    new = Settings(
        admin_key="three", agents={"a": {"key": "two", "rate": "2/minute"}, "c": {"rate": "1/day"}}
    )
    assert access_changes(old, new) == [
        "admin_key changed",
        "agents.b removed",
        "agents.a changed (rate, key)",
    ]
    many = Settings(groups={f"g{it}": {} for it in range(150)})
    assert access_changes(Settings(), many)[99:] == ["groups.g99 added", "and 50 more"]
