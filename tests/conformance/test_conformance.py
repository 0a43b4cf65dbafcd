"""The official conformance suite, against `regleta serve` with the fixture server mounted as a plugin."""

import pytest

from tests.conformance.fixture_server import PLUGIN
from tests.conformance.suite import TASKS, Suite
from tests.support import jobs

CONFIG = """
plugins = []
legacy_sessions = {legacy_sessions}

[mounts.fixture]
plugin = "fixture"
prefix = false

[mounts.jobs]
plugin = "jobs"
prefix = false
"""

# Each sends a request to the client.
NEED_A_SESSION = {
    "tools-call-sampling",
    "tools-call-elicitation",
    "elicitation-sep1034-defaults",
    "elicitation-sep1330-enums",
}


@pytest.fixture
def run_suite(install, serve, tmp_path):
    suite = Suite()
    install("fixture", PLUGIN)
    install("jobs", jobs.PLUGIN)

    def run(revision, *, legacy_sessions):
        served = serve(CONFIG.format(legacy_sessions=str(legacy_sessions).lower()))
        assert served.mounts()["fixture"]["state"] == "ready", served.output
        report = suite.run(served.url, revision, tmp_path / "results")
        assert "Traceback" not in served.output
        return report

    return run


@pytest.mark.parametrize("legacy_sessions", [False, True], ids=["stateless", "beside sessions"])
def test_every_required_scenario_of_2026_07_28_passes(run_suite, legacy_sessions):
    report = run_suite("2026-07-28", legacy_sessions=legacy_sessions)

    unscored = ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"]
    assert len(report.required) == 37
    assert report.problems(report.required + unscored + TASKS) == {}
    assert report.exit_code == 0


def test_every_required_scenario_of_2025_11_25_passes_with_sessions(run_suite):
    report = run_suite("2025-11-25", legacy_sessions=True)

    unscored = ["json-schema-2020-12", "server-session-lifecycle"]
    assert len(report.required) == 30
    assert report.problems(report.required + unscored) == {}
    assert report.exit_code == 0


def test_without_sessions_2025_11_25_misses_only_what_needs_one(run_suite):
    report = run_suite("2025-11-25", legacy_sessions=False)

    problems = report.problems([*report.required, "json-schema-2020-12"])
    assert problems.keys() == NEED_A_SESSION
    for scenario in NEED_A_SESSION:
        assert "Set legacy_sessions = true" in problems[scenario][0]
