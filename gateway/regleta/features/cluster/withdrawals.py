"""What a reload has taken away, rule by rule, so that processes with different files can compare configs."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from regleta.admin.config_rules import MOST_FILES, AgentRules, ConfigFile, Rule, digest
from regleta.auth.groups import Groups
from regleta.settings import MountConfig, Settings
from regleta.settings.tables import AgentConfig, GroupConfig

OIDC = "oidc"
GROUPS = "groups."
"""A rule on a group that names no agent concerns all who come from the issuer."""
# A file saved this long after a withdrawal is a new decision, and not a copy that was left behind.
_STALE_FILES_LAST = 86_400
_MOST_WITHDRAWALS = 50_000


class Withdrawal(NamedTuple):
    """A grant that a reload `removed`, or else a limit that it added."""

    removed: bool
    saved_at: float
    files: list[str]


class Access:
    """Ports, paths, URLs and commands are no rules, as replicas may differ in them."""

    def __init__(
        self,
        settings: Settings,
        agents: Mapping[str, AgentConfig],
        mounts: Mapping[str, MountConfig],
        guards: Collection[str],
        secret: bytes,
    ) -> None:
        self._secret = secret
        self.grants: set[Rule] = set()
        self.limits = {Rule(f"mounts.{name}") for name in guards}
        keys = settings.keys()
        self.tables = {name: self._add_agent(name, table, keys.get(name)) for name, table in agents.items()}
        """A digest of each agent's rights."""
        self._has_issuer = settings.oidc is not None
        self._add_groups(Groups(settings.groups), agents)
        self.mounts = {name for name, mount in mounts.items() if mount.enabled}
        for name in self.mounts:
            self._add_mount(name, mounts[name])
            # From the settings, as a mount that a reload keeps has its new table by now.
            if name in settings.mounts:
                self._add_guards(name, settings.mounts[name])
        if settings.oidc:
            self.grants.add(Rule(OIDC, digest(settings.oidc.model_dump(), secret)))
        self.rules = self.grants | self.limits

    def violations(self, withdrawals: Mapping[Rule, Withdrawal]) -> Iterator[Rule]:
        """The withdrawals that this config has not made."""
        for rule, withdrawal in withdrawals.items():
            binds = (not rule.agent or rule.agent in self.tables) and (
                not rule.mount or rule.mount in self.mounts
            )
            if rule.setting.startswith(GROUPS) and not rule.agent:
                binds = self._has_issuer
            if binds and (rule in self.rules) == withdrawal.removed:
                yield rule

    def _add_agent(self, name: str, table: AgentConfig, key: str | None) -> str:
        rules = AgentRules.of(name, table)
        self.grants |= {Rule("", agent=name), *rules.grants}
        self.limits |= rules.limits
        if key:
            self.grants.add(Rule("key", digest(key, self._secret), name))
        return rules.digest

    def _add_groups(self, groups: Groups, agents: Mapping[str, AgentConfig]) -> None:
        rules = {name: _group_rules(name, table) for name, table in groups.tables.items()}
        for agent, table in agents.items():
            for group in groups.of(agent, table):
                self.grants |= {rule._replace(agent=agent) for rule in rules[group].grants}
                self.limits |= {rule._replace(agent=agent) for rule in rules[group].limits}
        for name, group_table in groups.tables.items() if self._has_issuer else ():
            members = {Rule(f"{GROUPS}{name}.members", digest(glob)) for glob in group_table.members}
            self.grants |= rules[name].grants | members
            # Whoever joins a group takes on its limits.
            self.limits |= rules[name].limits and rules[name].limits | members

    def _add_guards(self, name: str, mount: MountConfig) -> None:
        self.limits |= {Rule("redact", digest(kind), mount=name) for kind in mount.redact}
        for own, tool in mount.tools.items():
            limits = {"hidden": tool.hidden, "read_only": tool.read_only is False}
            limits |= {f"fixed.{argument}": True for argument in tool.fixed}
            self.limits |= {
                Rule(f"tools.{own}.{key}", mount=name) for key, is_set in limits.items() if is_set
            }
            if tool.read_only:
                self.grants.add(Rule(f"tools.{own}.read_only", digest(True), mount=name))

    def _add_mount(self, name: str, mount: MountConfig) -> None:
        self.grants.add(Rule(f"mounts.{name}"))
        if mount.pin:
            self.limits.add(Rule("pin", mount=name))
        for key, value in mount.settings.items():
            # Switches and lists, such as `writable` and `hide`. Only the plugin knows which way they work.
            if isinstance(value, bool | list):
                self.limits.add(Rule(f"settings.{key}", mount=name))
                self.grants.add(Rule(f"settings.{key}", digest(value, self._secret), mount=name))


def _group_rules(name: str, table: GroupConfig) -> AgentRules:
    grants, limits = (
        {rule._replace(setting=f"{GROUPS}{name}.{rule.setting}") for rule in rules}
        for rules in AgentRules.of("", table)
    )
    return AgentRules({Rule(f"{GROUPS}{name}"), *grants}, limits)


@dataclass(frozen=True)
class Reload:
    """What one reload changed."""

    file: ConfigFile
    withdrawn: Mapping[Rule, bool]
    """Each with whether it was removed or added."""
    now_held: set[Rule]
    no_longer_held: set[Rule]
    followed: bool

    @classmethod
    def between(cls, old: Access, new: Access, file: ConfigFile, *, followed: bool) -> "Reload":
        removed, added = old.grants - new.rules, new.limits - old.rules
        withdrawn = dict.fromkeys(removed, True) | dict.fromkeys(added, False)
        return cls(file, withdrawn, new.rules - old.rules, old.rules - new.rules, followed)

    def apply_to(self, withdrawals: dict[Rule, Withdrawal]) -> None:
        for rule, known in list(withdrawals.items()):
            undone = rule in (self.now_held if known.removed else self.no_longer_held)
            # A follower that lags may only now be reading a file from before the withdrawal.
            if undone and (not self.followed or self.file.is_newer(known.saved_at)):
                del withdrawals[rule]
        for rule, removed in self.withdrawn.items():
            new = Withdrawal(removed, self.file.saved_at, [])
            known = withdrawals.setdefault(rule, new)
            if known.removed == removed and self.file.path not in known.files:
                withdrawals[rule] = known._replace(files=[*known.files, self.file.path][-MOST_FILES:])
        for oldest in list(withdrawals)[:-_MOST_WITHDRAWALS]:
            del withdrawals[oldest]


@dataclass(frozen=True)
class Start:
    """A start withdraws nothing, or the first replica of a rolling update would stop all the others."""

    file: ConfigFile
    access: Access
    is_open: bool

    def apply_to(self, withdrawals: dict[Rule, Withdrawal]) -> None:
        """Gives back what the very file that withdrew it has again."""
        for rule in list(self.access.violations(withdrawals)):
            known = withdrawals[rule]
            same_file = self.file.path in known.files and self.file.is_newer(known.saved_at)
            if same_file or self.is_open or self.file.saved_at > known.saved_at + _STALE_FILES_LAST:
                del withdrawals[rule]
