"""`/metrics`, read with Prometheus' own parser."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from regleta.calls import ANONYMOUS, Call
from regleta.masking import Secrets
from regleta.pipeline.audit import MOST_LABEL_SETS, CallMetrics, Labels
from regleta.pipeline.steps import CallSummary
from tests.support.processes import eventually

ADMIN, ANALYST, HASTY = "the-key-of-the-admin", "the-key-of-the-analyst", "the-key-of-the-hasty"
AGENTS = f"""
admin_key = "{ADMIN}"
approval_wait = 0
[agents.analyst]
key = "{ANALYST}"
allow = ["probe"]
deny = ["probe_whoami"]
approve = ["probe_numbers"]
[agents.hasty]
key = "{HASTY}"
allow = ["probe"]
rate = "1/hour"
"""


def scrape(served, key=None):
    answer = served.get("/metrics", key)
    assert answer.status_code == 200, answer.text
    assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
    return [sample for family in text_string_to_metric_families(answer.text) for sample in family.samples]


def values(samples, name, *labels, **wanted):
    found = [s for s in samples if s.name == name and wanted.items() <= s.labels.items()]
    by_labels = {tuple(sample.labels[label] for label in labels): sample.value for sample in found}
    assert len(by_labels) == len(found)
    return by_labels


@pytest.mark.parametrize("audit", ["true", "false"])
def test_admins_see_calls_counted_by_the_audits_outcomes(serve, probe, audit):
    served = serve(f"{probe}audit = {audit}\n{AGENTS}")
    for tool in ("echo", "probe_echo", "refuse", "whoami", "numbers", "probe_absent", "elsewhere"):
        served.call(tool, key=ANALYST)
    served.call("wait", {"seconds": 0.03}, HASTY)
    served.call("wait", {"seconds": 0.03}, HASTY)
    served.post("resources/read", {"uri": "note://probe/by-name/ana"}, ANALYST)
    served.post("prompts/get", {"name": "review", "arguments": {"topic": "x"}}, ANALYST)
    waiting = {"name": "wait", "arguments": {"seconds": 60}}
    with pytest.raises(httpx2.ReadTimeout):
        served.http.post(
            served.url,
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": waiting},
            headers={"Authorization": f"Bearer {ANALYST}"},
            timeout=0.3,
        )
    eventually(lambda: values(scrape(served, ADMIN), "regleta_calls_total", outcome="cancelled"))

    samples = scrape(served, ADMIN)
    calls = values(samples, "regleta_calls_total", *Labels._fields)
    assert calls == {
        ("probe", "tools/call", "probe_echo", "analyst", "ok"): 2,
        ("probe", "tools/call", "probe_refuse", "analyst", "error"): 1,
        ("probe", "tools/call", "probe_whoami", "analyst", "denied"): 1,
        ("probe", "tools/call", "probe_numbers", "analyst", "pending"): 1,
        ("probe", "tools/call", "(unknown)", "analyst", "error"): 1,
        ("", "tools/call", "(unknown)", "analyst", "denied"): 1,
        ("probe", "tools/call", "probe_wait", "hasty", "ok"): 1,
        ("probe", "tools/call", "probe_wait", "hasty", "limited"): 1,
        ("probe", "tools/call", "probe_wait", "analyst", "cancelled"): 1,
        ("probe", "resources/read", "", "analyst", "ok"): 1,
        ("probe", "prompts/get", "probe_review", "analyst", "ok"): 1,
    }
    assert values(samples, "regleta_call_duration_seconds_count", *Labels._fields) == calls
    buckets = values(samples, "regleta_call_duration_seconds_bucket", "le", agent="hasty", outcome="ok")
    assert (buckets["0.025",], buckets["60.0",], buckets["+Inf",]) == (0, 1, 1)
    assert values(samples, "regleta_call_duration_seconds_sum", agent="hasty", outcome="ok")[()] > 0.025

    eventually(lambda: values(scrape(served, ADMIN), "regleta_audit_waiting_rows") == {(): 0})
    counted = Counter(labels[-1] for labels, number in calls.items() for _ in range(int(number)))
    audited = Counter(row["outcome"] for row in served.items("audit", ADMIN))
    assert audited == (counted if audit == "true" else {})
    assert [served.get("/metrics", key).status_code for key in (None, "wrong", ANALYST)] == [401, 401, 403]


def test_an_open_gateway_shows_its_mounts_and_no_name_that_a_caller_made_up(serve, probe):
    mounts = '[mounts.broken]\ncommand = "no-such-program"\n[mounts.off]\nplugin = "probe"\nenabled = false\n'
    served = serve(probe + mounts)
    eventually(lambda: served.mounts()["broken"]["state"] == "failed")
    for number in range(20):
        for name in (f'made"up\n{number}', f"probe_made-up{number}", f"made-up{number}_echo"):
            served.call(name)
            served.post("prompts/get", {"name": name})
        for uri in (f"note://probe/by-name/made-up{number}", f"made-up{number}://made-up{number}/x"):
            served.post("resources/read", {"uri": uri})

    samples = scrape(served)
    assert "made" not in str(samples)
    calls = values(samples, "regleta_calls_total", *Labels._fields)
    assert (len(calls), sum(calls.values())) == (6, 160)
    states = values(samples, "regleta_mount_state", "mount", "state")
    current = {state for state, value in states.items() if value}
    assert (len(states), current) == (12, {("probe", "ready"), ("broken", "failed"), ("off", "disabled")})
    assert values(samples, "regleta_store_up") == {(): 1}
    assert values(samples, "process_resident_memory_bytes")[()] > 10**7
    with ThreadPoolExecutor(4) as scrapers:
        for again in scrapers.map(scrape, [served] * 4):
            assert values(again, "regleta_calls_total", *Labels._fields) == calls


def test_a_caller_with_no_key_is_asked_for_one_even_if_it_may_call(serve):
    served = serve(f'plugins = []\nadmin_key = "{ADMIN}"\n[agents.anonymous]\nallow = ["*"]\n')
    answer = served.get("/metrics")
    assert (answer.status_code, answer.json()["error"]["code"]) == (401, 401)


def count(meter, tool):
    meter.count(Call(ANONYMOUS, "tools/call", "shop", tool, {}), CallSummary(tool, "shop", "ok", 0.5))


def test_tools_past_the_cap_are_counted_together():
    meter = CallMetrics(Secrets())
    for number in [*range(MOST_LABEL_SETS + 300), 0]:
        count(meter, f"tool{number}")
    calls = {labels.tool: sum(tally[:-1]) for labels, tally in meter.snapshot().items()}
    assert (len(calls), calls["tool0"], calls["(other)"]) == (MOST_LABEL_SETS + 1, 2, 300)


def test_a_servers_own_names_are_masked_and_cut():
    meter = CallMetrics(Secrets(["open-sesame"]))
    for tool in ("x" * 500, "x" * 600, "say open-sesame \ud800"):
        count(meter, tool)
    calls = {labels.tool: sum(tally[:-1]) for labels, tally in meter.snapshot().items()}
    assert calls == {"x" * 128: 2, "say *** \ufffd": 1}
