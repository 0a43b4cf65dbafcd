"""Each of the soak's checks can fail. The soak itself takes minutes, and is run by `make soak`."""

import json
import time
from dataclasses import replace

import pytest

from benchmarks.soak.answers import Ending, judge
from benchmarks.soak.callers import Exchange
from benchmarks.soak.config import AGENTS, MOUNTS
from benchmarks.soak.history import Disruption, History
from benchmarks.soak.requests import Kind, Request
from benchmarks.soak.verdict import verdict
from benchmarks.tool_calls import Era

AGENT = {agent.name: agent for agent in AGENTS}
CALL = Request(Kind.CALL, AGENT["wide"], "plugin", Era.MODERN, "mark-0-0")
ROW = ("wide", "ok", CALL.mark)
FLAT = [(100, 50)] * 12


@pytest.mark.parametrize(
    ("changes", "text", "failed", "ending"),
    [
        ({}, "plugin 1 to wide: mark-0-0", False, Ending.OK),
        ({}, "plugin 1 to keeper: mark-0-0", False, Ending.WRONG),
        ({}, "plugin 1 to wide: mark-1-0", False, Ending.WRONG),
        ({}, "plugin 0 to wide: mark-0-0", False, Ending.WRONG),
        ({"kind": Kind.SECRET}, "plugin 1 to wide: mark-0-0", False, Ending.WRONG),
        ({"kind": Kind.PROGRESS}, "plugin 1 to wide: mark-0-0", False, Ending.WRONG),
        ({"kind": Kind.SECRET}, "Unknown tool 'plugin_secret'.", True, Ending.DENIED),
        ({}, "Unknown tool 'plugin_echo'.", True, Ending.UNEXPLAINED),
        ({}, "Rate limit reached: rated may make 5 calls per second.", True, Ending.WRONG),
        ({}, "The mount 'stdio' is not available.", True, Ending.UNEXPLAINED),
    ],
)
def test_an_answer_is_judged_by_its_request(changes, text, failed, ending):
    body = json.dumps({"id": CALL.id, "result": {"content": [{"text": text}], "isError": failed}})
    assert judge(replace(CALL, **changes), body, editions=[1]) is ending


def test_a_reload_excuses_a_refusal_only_of_the_agent_that_it_changes_and_only_while_it_lasts():
    body = json.dumps({"error": {"message": "This gateway process has missed a change to its config."}})
    changed = replace(CALL, agent=AGENT["seasonal"])
    assert judge(changed, body, editions=[1, 2]) is Ending.BEHIND
    assert judge(changed, body, editions=[2]) is judge(CALL, body, editions=[1, 2]) is Ending.WRONG


def test_a_disruption_explains_only_its_own_mount_replica_and_time():
    history, before = History(), time.monotonic()
    with history.during(Disruption("Killed", (0,), "stdio")):
        pass
    assert history.was_away(0, "stdio", before)
    for other in ((1, "stdio", before), (0, "http", before), (0, None, before), (0, "stdio", before + 60)):
        assert not history.was_away(*other)


def test_only_a_crash_explains_a_call_that_is_cut_off():
    history, before = History(), time.monotonic()
    for disruption in (Disruption("Restarted", (0,)), Disruption("Killed", (1,), is_crash=True)):
        with history.during(disruption):
            pass
    assert history.crashed(1, before)
    assert not history.crashed(0, before)
    assert not history.crashed(1, before + 60)


def missed(ending=Ending.OK, rows=(ROW,), usage=FLAT, agent="wide", mounts=MOUNTS):
    others = [
        Request(kind, AGENT[agent], mount, Era.MODERN, f"mark-{first}-{second}")
        for first, kind in enumerate(Kind, 1)
        for second, mount in enumerate(mounts)
    ]
    exchanges = [Exchange(CALL, ending), *(Exchange(request, Ending.OK) for request in others)]
    audit = [*rows, *((agent, "ok", request.mark) for request in others)]
    return [target.name for target in verdict(1, exchanges, audit, [], usage).targets if not target.met]


def test_a_clean_run_misses_nothing():
    assert missed() == []


@pytest.mark.parametrize(
    ("fault", "target"),
    [
        ({"ending": Ending.WRONG}, "Wrong answers"),
        ({"ending": Ending.UNEXPLAINED}, "Errors that no disruption explains"),
        ({"ending": Ending.REPLICA_AWAY}, "took and dropped"),
        ({"rows": []}, "no audit row"),
        ({"rows": [ROW, ROW]}, "more than one row"),
        ({"ending": Ending.CUT_OFF, "rows": [ROW, ROW]}, "more than one row"),
        ({"rows": [("keeper", "ok", CALL.mark)]}, "wrong agent or outcome"),
        ({"rows": [("wide", "error", CALL.mark)]}, "wrong agent or outcome"),
        ({"usage": [(100 + 2 * step, 50) for step in range(12)]}, "Resident memory"),
        ({"usage": [(100, 50 + 2 * step) for step in range(12)]}, "File descriptors"),
        ({"agent": "rated"}, "Calls per second by rated"),
        ({"mounts": MOUNTS[:2]}, "Fewest right answers"),
    ],
)
def test_each_fault_misses_its_own_target(fault, target):
    [name] = missed(**fault)
    assert target in name
