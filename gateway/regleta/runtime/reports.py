"""What the admin API and the commands say about mounts and plugins."""

from dataclasses import dataclass

from regleta.hookspecs import MountState


@dataclass(frozen=True)
class MountReport:
    name: str
    kind: str
    plugin: str | None
    state: MountState
    error: str | None
    tools: int
    resources: int
    prompts: int
    stderr: list[str]

    @property
    def summary(self) -> str:
        counts = {"tool": self.tools, "resource": self.resources, "prompt": self.prompts}
        offered = (f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items() if count)
        return self.error or ", ".join(offered)


@dataclass(frozen=True)
class PluginReport:
    name: str
    version: str
    distribution: str
    mounts: list[str]
    error: str | None
