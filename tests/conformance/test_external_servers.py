"""The official conformance suite, with the fixture server as a stdio or HTTP server behind the gateway."""

import json
import sys
from contextlib import ExitStack

import pytest

from tests.conformance.listening import free_port, listening
from tests.conformance.suite import TASKS, Suite
from tests.support.processes import PROJECT, eventually

FIXTURE = [sys.executable, "-m", "tests.conformance.fixture_server"]
CONFIG = """
plugins = []
legacy_sessions = true

[mounts.fixture]
prefix = false
protocol = "{protocol}"
"""

# The fixture's tools for these send a request to their client, which 2026-07-28 does not allow.
NEED_AN_OLDER_CONNECTION = {
    "tools-call-sampling",
    "tools-call-elicitation",
    "elicitation-sep1034-defaults",
    "elicitation-sep1330-enums",
}


@pytest.fixture
def suite():
    return Suite()


@pytest.fixture(params=["stdio", "http"])
def mount(request, suite, serve):
    """`mount(protocol)` gives a gateway in front of the fixture, and ready."""
    with ExitStack() as running:
        if request.param == "http":
            port = free_port()
            running.enter_context(listening([*FIXTURE, str(port)], port, cwd=PROJECT))
            keys = {"url": f"http://127.0.0.1:{port}/mcp"}
        else:
            keys = {"command": FIXTURE[0], "args": FIXTURE[1:], "cwd": str(PROJECT)}
        table = "\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())

        def start(protocol):
            served = serve(CONFIG.format(protocol=protocol) + table)
            eventually(lambda: served.mounts()["fixture"]["state"] != "starting")
            assert served.mounts()["fixture"]["state"] == "ready", served.output
            return served

        yield start


def test_by_default_2026_07_28_passes_and_2025_11_25_misses_only_the_servers_requests(mount, suite, tmp_path):
    served = mount("auto")

    newer = suite.run(served.url, "2026-07-28", tmp_path / "newer")
    older = suite.run(served.url, "2025-11-25", tmp_path / "older")

    unscored = ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"]
    assert len(newer.required) == 37
    assert newer.problems(newer.required + unscored + TASKS) == {}
    assert newer.exit_code == 0
    problems = older.problems([*older.required, "json-schema-2020-12", "server-session-lifecycle"])
    assert problems.keys() == NEED_AN_OLDER_CONNECTION
    assert all("no back-channel" in found[0] for found in problems.values())
    assert "Traceback" not in served.output


def test_with_the_legacy_protocol_every_required_scenario_of_2025_11_25_passes(mount, suite, tmp_path):
    served = mount("legacy")

    report = suite.run(served.url, "2025-11-25", tmp_path / "results")

    assert len(report.required) == 30
    assert report.problems([*report.required, "json-schema-2020-12", "server-session-lifecycle"]) == {}
    assert report.exit_code == 0
    assert "Traceback" not in served.output
