"""The replicas' config. Each reload brings a new edition, with two changed mounts and a changed policy."""

import json
import sys
from dataclasses import dataclass

from benchmarks.crowds import key_of
from benchmarks.programs import SUBJECTS

# The mount `own` is the HTTP server again, with each person's own account. `lazy` starts on demand.
SERVERS = {"plugin": "plugin", "stdio": "stdio", "http": "http", "lazy": "lazy", "own": "http"}
MOUNTS = tuple(SERVERS)
TOOLS = ("echo", "count", "secret", "sign", "card", "long")
ECHO_SERVER = (sys.executable, str(SUBJECTS / "echo_plugin.py"))

_OUT_OF_REACH = 100_000
_SHARED = tuple(mount for mount in MOUNTS if mount != "own")


@dataclass(frozen=True)
class Agent:
    name: str
    # Its mounts in even editions, and in odd ones.
    mounts: tuple[tuple[str, ...], tuple[str, ...]]
    has_issued_key: bool = False
    knows_secrets: bool = False
    calls_per_second: int | None = None
    # A person signs in, has an account and no table, and is under the guard of the group `staff`.
    groups: tuple[str, ...] = ()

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


KEYED = (
    Agent("keeper", (_SHARED, _SHARED), knows_secrets=True),
    Agent("wide", (_SHARED, _SHARED), has_issued_key=True),
    Agent("local", (("plugin", "stdio"), ("plugin", "stdio"))),
    Agent("seasonal", (("plugin", "stdio"), ("plugin", "http")), has_issued_key=True),
    Agent("rated", (_SHARED, _SHARED), has_issued_key=True, calls_per_second=5),
    Agent("generous", (_SHARED, _SHARED), calls_per_second=_OUT_OF_REACH),
)
CODERS = tuple(Agent(f"coder{n}@example.com", (MOUNTS, MOUNTS), groups=("staff", "coders")) for n in (1, 2))
PEOPLE = (*(Agent(f"clerk{n}@example.com", (MOUNTS, MOUNTS), groups=("staff",)) for n in (1, 2)), *CODERS)
AGENTS = (*KEYED, *PEOPLE)


def config_text(
    edition: int, *, database_url: str, redis_url: str, http_server: str, public_url: str, oidc: str
) -> str:
    python, script = (json.dumps(word, ensure_ascii=False) for word in ECHO_SERVER)
    fixed = 'tools.sign.fixed.signer = "{caller}"'
    return f"""
plugins = []
admin_key = "{key_of("admin")}"
secret_key = "{key_of("the store")}"
database_url = "{database_url}"
redis_url = "{redis_url}"
public_url = "{public_url}"
audit_arguments = ["*"]
{oidc}
[mounts.plugin]
plugin = "echo"
settings.edition = {edition}
{fixed}

[mounts.stdio]
command = {python}
args = [{script}, "{edition}", "stdio"]
{fixed}

[mounts.http]
url = "{http_server}"
{fixed}

[mounts.lazy]
command = {python}
args = [{script}, "0", "lazy"]
start = "on-demand"
idle_timeout = 1
{fixed}

[mounts.own]
url = "{http_server}"
account = "token"
{fixed}

[groups.staff]
allow = ["*"]
deny = ["*_secret"]
arguments."*_echo".mark = ["mark-*", "up"]
redact = ["cards"]
max_result = "1KB"

[groups.coders]
discovery = "code"

{"".join(agent.table(edition) for agent in KEYED)}"""
