"""What the admin API and the commands say about mounts and agents."""

from dataclasses import dataclass
from typing import Any, Literal

from regleta.catalogue import Catalogue
from regleta.hookspecs import MountState
from regleta.identity import Directory
from regleta.logs import Secrets, keepable
from regleta.mounts.base import Failure, Mount
from regleta.mounts.offer import Kind, LeftOut
from regleta.runtime.masked_config import masked_config
from regleta.runtime.review import Review
from regleta.settings import Settings

_MOST_LEFT_OUT = 1000
_LONGEST_TEXT = 500


@dataclass(frozen=True)
class MountReport:
    name: str
    kind: Literal["plugin", "stdio", "http", "sse"]
    plugin: str | None
    state: MountState
    error: str | None
    tools: int
    withheld: int
    resources: int
    prompts: int
    left_out: list[LeftOut]
    stderr: list[str]
    last_error: Failure | None
    config: dict[str, Any]

    @property
    def summary(self) -> str:
        counts = {"tool": self.tools, "resource": self.resources, "prompt": self.prompts}
        counts["withheld tool"] = self.withheld
        offered = (f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items() if count)
        left_out = [f"{len(self.left_out)} left out"] if self.left_out else []
        return self.error or ", ".join([*offered, *left_out])


@dataclass(frozen=True)
class AgentReport:
    name: str
    admin: bool
    key_in_config: bool
    allow: list[str]
    deny: list[str]
    approve: list[str]
    scopes: list[str]
    rate: str | None
    discovery: Literal["list", "search"]
    warnings: list[str]


def agent_reports(settings: Settings, directory: Directory, review: Review) -> list[AgentReport]:
    """It may search every name of the catalogue, so call it in a thread."""
    keys, warnings = settings.keys(), review.restriction_warnings(settings)
    return [
        AgentReport(
            name,
            it.admin,
            name in keys,
            it.allow,
            it.deny,
            it.approve,
            it.scopes,
            str(it.rate) if it.rate else None,
            it.discovery,
            warnings.get(name, []),
        )
        for name, it in directory.tables.items()
    ]


def error_of(mount: Mount, catalogue: Catalogue, secrets: Secrets) -> str | None:
    error = catalogue.conflicts.get(mount.name) or mount.error
    return error and secrets.mask(error)


def report_on(mount: Mount, catalogue: Catalogue, secrets: Secrets) -> MountReport:
    conflict, section = catalogue.conflicts.get(mount.name), catalogue.sections.get(mount.name)
    last = mount.last_error
    counts = {kind: len(section.entries[kind]) if section else 0 for kind in Kind}

    def shown(text: str) -> str:
        return keepable(secrets.mask(text)[:_LONGEST_TEXT])

    return MountReport(
        name=mount.name,
        kind=mount.config.kind,
        plugin=mount.config.plugin,
        state="failed" if conflict else mount.state,
        error=error_of(mount, catalogue, secrets),
        tools=counts[Kind.TOOL],
        withheld=len(mount.withheld & mount.offer.tools.keys()),
        resources=counts[Kind.RESOURCE] + counts[Kind.TEMPLATE],
        prompts=counts[Kind.PROMPT],
        left_out=[
            LeftOut(it.kind, shown(it.name), shown(it.reason)) for it in mount.offer.left_out[:_MOST_LEFT_OUT]
        ],
        stderr=secrets.mask("\n".join(mount.stderr())).splitlines(),
        last_error=last and Failure(last.time, secrets.mask(last.message)),
        config=masked_config(mount.config, secrets),
    )
