"""The agents that the settings declare, and the rule for callers with no key."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from regleta.auth.keys import Keyring, digest_of
from regleta.auth.policy import Policy
from regleta.calls import ANONYMOUS, Agent
from regleta.errors import ConfigError, suggestion
from regleta.settings import AgentConfig, Settings
from regleta.settings.data_folder import DataFolder

SHORTEST_KEY = 16


class Withheld(NamedTuple):
    """What this config still gives, though a reload in another process has taken it away."""

    removed: frozenset[str] = frozenset()
    keys: frozenset[str] = frozenset()
    """The agents whose key in the config is gone."""
    narrowed: frozenset[str] = frozenset()
    tokens: bool = False
    mounts: bool = False


class _EveryScope(frozenset[str]):
    def __contains__(self, scope: object) -> bool:
        return True


@dataclass(frozen=True)
class _Member:
    agent: Agent
    policy: Policy

    @classmethod
    def of(cls, name: str, table: AgentConfig) -> Self:
        scopes = _EveryScope(table.scopes) if name == "admin" else frozenset(table.scopes)
        searches = table.discovery == "search"
        policy = Policy(table.allow, table.deny, table.approve, table.rate, searches=searches)
        return cls(Agent(name, scopes), policy)


class Directory:
    def __init__(self, settings: Settings, data_folder: DataFolder, keyring: Keyring) -> None:
        self.withheld = Withheld()
        self._keyring = keyring
        self._settings = settings
        self._keys_marker = data_folder.keys_marker
        self._names_by_key = {digest_of(key): name for name, key in settings.keys().items()}
        self._has_issuer = settings.oidc is not None
        self._why_closed = self._reason_to_close(settings)
        self._nobody = Policy()
        built_in = {"admin": AgentConfig(allow=["*"], scopes=["*"], admin=True)}
        if self.is_open:
            built_in[ANONYMOUS.name] = AgentConfig(allow=["*"])
        self.tables = built_in | settings.agents
        self._members = {name: _Member.of(name, table) for name, table in self.tables.items()}

    @property
    def is_open(self) -> bool:
        return self._why_closed is None

    @property
    def predates_first_key(self) -> bool:
        """Whether it is open only because it was made before there was a key."""
        return self.is_open and self._keyring.ever_used

    def authenticate(self, key: str | None, *, in_use: bool = True) -> Agent | None:
        """The agent that holds `key`, or None for a caller who must be turned away."""
        name: str | None = ANONYMOUS.name
        if key is not None:
            # Looked up by digest, so the time taken says nothing about the keys.
            digest = digest_of(key)
            name = self._names_by_key.get(digest) or self._keyring.agent(digest, in_use=in_use)
            if name in self.withheld.keys and digest in self._names_by_key:
                return None
        member = self._members.get(name or "")
        return member.agent if member and name not in self.withheld.removed else None

    def vouched_for(self, name: str) -> Agent | None:
        """The agent that an issuer's token names. Anyone may be called admin there, so none is built in."""
        member = self._members.get(name)
        barred = name in ("admin", ANONYMOUS.name) or name in self.withheld.removed
        return member.agent if member and not barred else None

    def named(self, name: str) -> Agent:
        """The agent that a local user chose with `--agent`."""
        if member := self._members.get(name):
            return member.agent
        if name == ANONYMOUS.name:
            raise ConfigError(
                f"A caller with no key may use nothing, because {self._why_closed}. "
                "Pass --agent NAME, or add an [agents.anonymous] table."
            )
        raise ConfigError(f"There is no [agents.{name}] table.{suggestion(name, self._members)}")

    def now(self, name: str) -> Agent:
        """The agent of a lasting connection, whom a reload may have changed or left with nothing."""
        return self._members[name].agent if name in self._members else Agent(name)

    def policy(self, agent: Agent) -> Policy:
        member = self._members.get(agent.name)
        withheld = self.withheld.mounts or agent.name in self.withheld.narrowed
        return member.policy if member and not withheld else self._nobody

    def is_admin(self, agent: Agent) -> bool:
        return agent.name in self.tables and self.tables[agent.name].admin

    def may_inspect(self, agent: Agent) -> bool:
        """Whether `agent` may read the admin listings."""
        return self.is_open or self.is_admin(agent)

    def check_usable(self) -> None:
        self._check_key_lengths()
        has_issued_key = self._keyring.agents() & self._members.keys()
        if not (self._names_by_key or self._has_issuer or has_issued_key or ANONYMOUS.name in self._members):
            raise ConfigError(
                f"Nobody could use this gateway: callers need a key, because {self._why_closed}, and none "
                "is set. Set REGLETA_ADMIN_KEY or a key in an [agents.NAME] table, or run "
                "`regleta keys create admin`."
            )

    def remember_keys(self) -> None:
        """Keep the gateway closed from now on, so that a lost variable cannot open it to everyone."""
        if self._names_by_key or self._has_issuer:
            self._keys_marker.touch()
            self._keyring.note_keys_are_set()

    def _check_key_lengths(self) -> None:
        settings = self._settings
        short = [name for name, key in settings.keys().items() if len(key) < SHORTEST_KEY]
        if short and (settings.env == "production" or not settings.on_loopback):
            named = ", ".join("admin_key" if name == "admin" else f"agents.{name}.key" for name in short)
            why = "env is production" if settings.on_loopback else f"the gateway listens on {settings.host}"
            raise ConfigError(
                f"{named}: a key needs at least {SHORTEST_KEY} characters, because {why}. Make one with "
                "`openssl rand -hex 32`, or remove it and run `regleta keys create AGENT`."
            )

    def _reason_to_close(self, settings: Settings) -> str | None:
        if self._names_by_key:
            return "keys are set"
        if self._has_issuer:
            return "an issuer is set"
        if self._keyring.keys_were_set:
            return "a gateway on this database has had keys"
        if self._keyring.ever_used:
            return "keys have been issued"
        if not settings.on_loopback:
            return f"it listens on {settings.host}"
        if settings.env == "production":
            return "env is production"
        if settings.allowed_hosts:
            return "allowed_hosts is set"
        if self._keys_marker.exists():
            return f"it has had keys before (to open it again, delete {self._keys_marker})"
        return None
