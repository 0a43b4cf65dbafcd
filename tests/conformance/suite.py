"""Runs the official conformance suite, and reads what it found."""

import json
import re
from dataclasses import dataclass

from tests.conformance.node import MODULES, node_program

PACKAGE = "@modelcontextprotocol/conformance"
# The suite's tenth, tasks-status-notifications, skips itself.
TASKS = [
    f"tasks-{name}"
    for name in (
        *("lifecycle", "capability-negotiation", "wire-fields", "request-state-removal", "mrtr-input"),
        *("request-headers", "dispatch-and-envelope", "required-task-error", "mrtr-composition"),
    )
]

_RESULT_FOLDER = re.compile(r"server-(?P<scenario>.+)-\d{4}-\d\d-\d\dT[\d-]+Z")
# The suite adds this check to every scenario, so by itself it does not show that one ran.
_WIRE_CHECK = "wire-schema-valid"


@dataclass
class Report:
    exit_code: int
    required: list[str]
    checks: dict[str, list[dict]]

    def problems(self, scenarios):
        """What is wrong with each scenario that did not pass. A warning or a skipped check counts."""
        return {name: found for name in scenarios if (found := _problems(self.checks.get(name, [])))}


class Suite:
    def __init__(self):
        self._conformance = node_program(PACKAGE, "conformance")
        self._yaml = node_program("yaml", "yaml")

    def run(self, url, revision, folder):
        """Every server scenario of the revision, scored or not. Their results are kept in `folder`."""
        finished = self._conformance("server", "--url", url, "--requirements", revision, "-o", folder)
        checks = {
            _RESULT_FOLDER.fullmatch(path.parent.name)["scenario"]: json.loads(path.read_bytes())
            for path in folder.glob("*/checks.json")
        }
        assert checks, finished.stdout + finished.stderr
        return Report(finished.returncode, self._required(revision), checks)

    def _required(self, revision):
        requirements = MODULES / PACKAGE / "requirements" / f"{revision}.yaml"
        as_json = self._yaml("--json", "--single", input=requirements.read_text(encoding="utf-8"))
        return json.loads(as_json.stdout)["server"]


def _problems(checks):
    problems = [
        f"{check['status']} {check['id']}: {check.get('errorMessage') or check.get('details')}"
        for check in checks
        if check["status"] not in ("SUCCESS", "INFO")
    ]
    succeeded = {check["id"] for check in checks if check["status"] == "SUCCESS"} - {_WIRE_CHECK}
    return problems or ([] if succeeded else ["It checked nothing."])
