"""The replicas' config. Each reload brings a new edition, with two changed mounts and a changed policy."""

import json
import sys
from dataclasses import dataclass

from benchmarks.crowds import key_of
from benchmarks.programs import SUBJECTS

MOUNTS = ("plugin", "stdio", "http")
TOOLS = ("echo", "count", "secret")
ECHO_SERVER = (sys.executable, str(SUBJECTS / "echo_plugin.py"))

_OUT_OF_REACH = 100_000


@dataclass(frozen=True)
class Agent:
    name: str
    # Its mounts in even editions, and in odd ones.
    mounts: tuple[tuple[str, ...], tuple[str, ...]]
    has_issued_key: bool = False
    knows_secrets: bool = False
    calls_per_second: int | None = None

    @property
    def is_held_back(self) -> bool:
        """Whether the load can reach its rate."""
        return self.calls_per_second is not None and self.calls_per_second < _OUT_OF_REACH

    @property
    def changes(self) -> bool:
        """Whether each reload takes a mount from it."""
        return self.mounts[0] != self.mounts[1]

    def may_use(self, mount: str, tool: str, edition: int) -> bool:
        return mount in self.mounts[edition % 2] and (tool != "secret" or self.knows_secrets)

    def table(self, edition: int) -> str:
        lines = [f"[agents.{self.name}]", f"allow = {json.dumps(self.mounts[edition % 2])}"]
        if not self.has_issued_key:
            lines.append(f'key = "{key_of(self.name)}"')
        if not self.knows_secrets:
            lines.append('deny = ["*_secret"]')
        if self.calls_per_second:
            lines.append(f'rate = "{self.calls_per_second}/second"')
        return "\n".join(lines) + "\n"


AGENTS = (
    Agent("keeper", (MOUNTS, MOUNTS), knows_secrets=True),
    Agent("wide", (MOUNTS, MOUNTS), has_issued_key=True),
    Agent("local", (("plugin", "stdio"), ("plugin", "stdio"))),
    Agent("seasonal", (("plugin", "stdio"), ("plugin", "http")), has_issued_key=True),
    Agent("rated", (MOUNTS, MOUNTS), has_issued_key=True, calls_per_second=5),
    Agent("generous", (MOUNTS, MOUNTS), calls_per_second=_OUT_OF_REACH),
)


def config_text(edition: int, database_url: str, redis_url: str, http_server: str) -> str:
    python, script = (json.dumps(word, ensure_ascii=False) for word in ECHO_SERVER)
    return f"""
plugins = []
admin_key = "{key_of("admin")}"
database_url = "{database_url}"
redis_url = "{redis_url}"
audit_arguments = ["*"]

[mounts.plugin]
plugin = "echo"
settings.edition = {edition}

[mounts.stdio]
command = {python}
args = [{script}, "{edition}", "stdio"]

[mounts.http]
url = "{http_server}"

{"".join(agent.table(edition) for agent in AGENTS)}"""
