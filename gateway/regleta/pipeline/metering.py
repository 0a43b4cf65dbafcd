"""Counts calls and their durations in plain numbers, which only a scrape turns into metrics."""

from bisect import bisect_left
from typing import NamedTuple

from regleta.calls import Call
from regleta.logs import Secrets
from regleta.pipeline.endings import Ending

BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0)
MOST_LABEL_SETS = 5_000
LONGEST_LABEL = 128
UNKNOWN = "(unknown)"
OTHER = "(other)"

_NAMED = ("tools/call", "prompts/get")


class Labels(NamedTuple):
    mount: str
    method: str
    tool: str
    agent: str
    outcome: str


Tally = list[float]
"""The calls that fell under each bound and no lower one, those above all, and then their seconds in all."""


class Meter:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._tallies: dict[tuple[str, ...], Tally] = {}

    def count(self, call: Call, ending: Ending) -> None:
        tool = (ending.name if ending.exists else UNKNOWN) if call.method in _NAMED else ""
        # A plain tuple, which finds the same `Labels` and is much quicker to make.
        labels = (ending.mount or "", call.method, tool, call.agent.name, ending.outcome)
        tally = self._tallies.get(labels) or self._admit(labels)
        tally[bisect_left(BOUNDS, ending.seconds)] += 1
        tally[-1] += ending.seconds

    def snapshot(self) -> dict[tuple[str, ...], Tally]:
        return {labels: tally.copy() for labels, tally in self._tallies.items()}

    def _admit(self, wanted: tuple[str, ...]) -> Tally:
        """Only `tool` needs a cap: the config bounds the other labels."""
        mount, method, tool, agent, outcome = wanted
        if len(self._tallies) < MOST_LABEL_SETS:
            tool = self._secrets.storable(tool, LONGEST_LABEL)
        elif tool not in ("", UNKNOWN):
            tool = OTHER
        labels = (mount, method, tool, agent, outcome)
        return self._tallies.get(labels) or self._tallies.setdefault(
            Labels(*labels), [0.0] * (len(BOUNDS) + 2)
        )
