"""The gateway's metrics in Prometheus' text format."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from regleta import __version__
from regleta.hookspecs import MountState, MountStatus
from regleta.pipeline.audit import BOUNDS, Labels, Tally

_BUCKETS = (*map(str, BOUNDS), "+Inf")


@dataclass(frozen=True, eq=False)
class Snapshot(Collector):
    """Copies, so that a thread can read them while calls go on."""

    tallies: Mapping[tuple[str, ...], Tally]
    mounts: Sequence[MountStatus]
    store_works: bool
    waiting_rows: int

    def as_text(self) -> bytes:
        return generate_latest(self)

    def packed(self) -> bytes:
        """For another worker of the same parent."""
        return pickle.dumps(list(self.collect()))

    def collect(self) -> Iterator[Metric]:
        yield from self._calls()
        states = GaugeMetricFamily("regleta_mount_state", "1 for its state.", labels=["mount", "state"])
        for mount in self.mounts:
            for state in get_args(MountState):
                states.add_metric([mount.name, state], state == mount.state)
        yield states
        yield GaugeMetricFamily("regleta_store_up", "1 while the store can be used.", self.store_works)
        yield GaugeMetricFamily("regleta_audit_waiting_rows", "Rows not yet written.", self.waiting_rows)
        build = GaugeMetricFamily("regleta_build_info", "The version that runs.", labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield from ProcessCollector(registry=None).collect()

    def _calls(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("regleta_calls", "Calls that have ended.", labels=Labels._fields)
        durations = HistogramMetricFamily(
            "regleta_call_duration_seconds", "How long calls took.", labels=Labels._fields
        )
        for labels, (*counts, seconds) in self.tallies.items():
            calls.add_metric(labels, sum(counts))
            durations.add_metric(labels, list(zip(_BUCKETS, accumulate(counts), strict=True)), seconds)
        yield from (calls, durations)


@dataclass(frozen=True, eq=False)
class OfWorkers(Collector):
    """Labelled and not summed, so that a worker's replacement resets only that worker's counters."""

    packed: Mapping[int, bytes]

    def as_text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for worker, families in sorted(self.packed.items()):
            for family in pickle.loads(families):
                whole = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                for sample in family.samples:
                    whole.add_sample(sample.name, sample.labels | {"worker": str(worker)}, sample.value)
        yield from merged.values()
