"""Each of the soak's checks can fail. The soak itself takes minutes, and is run by `make soak`."""

import json
import time
from dataclasses import replace

import pytest

from benchmarks.soak.answers import Ending, judge
from benchmarks.soak.callers import Exchange
from benchmarks.soak.config import AGENTS, CODERS, MOUNTS, PEOPLE
from benchmarks.soak.history import Disruption, History
from benchmarks.soak.requests import Kind, Request
from benchmarks.soak.verdict import Usage, verdict
from benchmarks.subjects.echo_plugin import CARD, padded
from benchmarks.tool_calls import Era

AGENT = {agent.name: agent for agent in AGENTS}
CALL = Request(Kind.CALL, AGENT["wide"], "plugin", Era.MODERN, "mark-0-0")
ROW = ("wide", "ok", CALL.mark)
FLAT = [Usage(100, 50, step % 2) for step in range(12)]
CLERK, OTHER = (person.name for person in PEOPLE[:2])
OWN = replace(CALL, agent=PEOPLE[0], mount="own")
SAID = f"http 0 to {CLERK}: {CALL.mark}"
LONG = padded(SAID)
REST = {"kind": Kind.REST, "first_part": LONG[:720]}
SCRIPT = replace(CALL, kind=Kind.SCRIPT, agent=CODERS[0])
SCRIPT_ROWS = [
    (CODERS[0].name, outcome, CALL.mark + call)
    for call, outcome in (("", "ok"), ("/secret", "denied"), ("/echo", "ok"))
]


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


@pytest.mark.parametrize(
    ("changes", "right", "wrong"),
    [
        ({}, [SAID], [SAID.replace(CLERK, OTHER)]),
        ({}, [SAID], [SAID.replace(CLERK, "anonymous")]),
        ({"mount": "http"}, [SAID.replace(CLERK, "anonymous")], [SAID]),
        ({"kind": Kind.FIXED}, [f"{SAID} by {CLERK}"], [f"{SAID} by {OTHER}"]),
        ({"kind": Kind.CARD}, [f"{SAID} with [redacted: cards]"], [f"{SAID} with {CARD}"]),
        ({"kind": Kind.LONG}, [LONG[:720], "Part 1"], [LONG]),
        (REST, [LONG[720:], "Part 2"], [LONG[721:], "Part 2"]),
        (REST, [LONG[720:], "Part 2"], [LONG[720:].replace(CLERK, OTHER), "Part 2"]),
        ({"kind": Kind.SCRIPT}, [f'{{"result": "{SAID}/echo"}}'], [f'{{"result": "{SAID}/secret"}}']),
    ],
)
def test_a_persons_answer_is_their_own_and_guarded(changes, right, wrong):
    assert judged(replace(OWN, **changes), right) is Ending.OK
    assert judged(replace(OWN, **changes), wrong) is Ending.WRONG


def judged(request, texts, **more):
    result = {"content": [{"text": text} for text in texts], "_meta": {"regleta/result": {"id": "0" * 32}}}
    return judge(request, json.dumps({"id": request.id, "result": result | more}), editions=[1])


def test_a_card_is_redacted_in_the_whole_answer():
    request, text = replace(OWN, kind=Kind.CARD), f"{SAID} with [redacted: cards]"
    assert judged(request, [text], structuredContent={"result": CARD}) is Ending.WRONG


def test_an_argument_rule_refuses_the_calls_that_break_it_and_no_others():
    breaking, refusal = replace(OWN, kind=Kind.RULE), ["own_echo is not allowed with these arguments."]
    assert judged(breaking, refusal, isError=True) is Ending.RULED_OUT
    assert judged(breaking, [SAID]) is Ending.WRONG
    assert judged(OWN, refusal, isError=True) is Ending.UNEXPLAINED


def test_a_narrowed_endpoint_has_only_its_mounts():
    assert judged(replace(OWN, narrowed=("own",)), [SAID]) is Ending.OK
    assert judged(replace(OWN, narrowed=("http",)), [SAID]) is Ending.WRONG
    listing = replace(CALL, kind=Kind.LIST, narrowed=("own",))
    assert judged(listing, [], tools=[]) is Ending.OK
    assert judged(listing, [], tools=[{"name": "plugin_echo"}]) is Ending.WRONG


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


def missed(
    ending=Ending.OK, rows=(ROW,), usage=FLAT, agent="wide", mounts=MOUNTS, call=CALL, narrowed=MOUNTS
):
    others = [
        Request(kind, AGENT[agent], mount, Era.MODERN, f"mark-{first}-{second}", narrowed)
        for first, kind in enumerate(Kind, 1)
        for second, mount in enumerate(mounts)
    ]
    exchanges = [Exchange(call, ending), *(Exchange(request, Ending.OK) for request in others)]
    audit = [*rows, *((agent, "ok", request.mark) for request in others)]
    for script in (request for request in others if request.kind is Kind.SCRIPT):
        audit += [(agent, "denied", f"{script.mark}/secret"), (agent, "ok", f"{script.mark}/echo")]
    return [target.name for target in verdict(1, exchanges, audit, [], usage).targets if not target.met]


def test_a_clean_run_misses_nothing():
    assert missed() == missed(call=SCRIPT, rows=SCRIPT_ROWS) == []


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
        ({"usage": [Usage(100 + 2 * step, 50, step % 2) for step in range(12)]}, "Resident memory"),
        ({"usage": [Usage(100, 50 + 2 * step, step % 2) for step in range(12)]}, "File descriptors"),
        ({"usage": [Usage(100, 50, 1)] * 12}, "stopped and woke"),
        ({"usage": [Usage(100, 50, int(step < 6)) for step in range(12)]}, "stopped and woke"),
        ({"usage": [*FLAT, Usage(100, 50, 2)]}, "processes at once"),
        ({"narrowed": ()}, "narrowed endpoints"),
        ({"call": SCRIPT, "rows": SCRIPT_ROWS[:2]}, "no audit row"),
        ({"call": SCRIPT, "rows": [*SCRIPT_ROWS, SCRIPT_ROWS[2]]}, "more than one row"),
        ({"call": SCRIPT, "rows": [*SCRIPT_ROWS[:2], ("wide", *SCRIPT_ROWS[2][1:])]}, "wrong agent"),
        ({"call": replace(CALL, kind=Kind.REST, mark="a" * 32), "rows": []}, "no audit row"),
        ({"ending": Ending.RULED_OUT}, "wrong agent or outcome"),
        ({"agent": "rated"}, "Calls per second by rated"),
        ({"mounts": MOUNTS[:2]}, "Fewest right answers"),
    ],
)
def test_each_fault_misses_its_own_target(fault, target):
    [name] = missed(**fault)
    assert target in name
