"""Which rules bind an entry. Plugins ask too, so that one tool is no way round a rule on another."""

import hashlib
import json
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from regleta.auth.policy import Part, Policy, Rules
from regleta.calls import ArgumentRule, Caller, current_caller
from regleta.catalogue import Catalogue, Entry
from regleta.mounts.listing import Kind
from regleta.naming import RESERVED_MOUNT

_approved: ContextVar[tuple[str, tuple[str, ...], bool] | None] = ContextVar("regleta.approved", default=None)
_passed: ContextVar[str | None] = ContextVar("regleta.passed", default=None)


def covers(rules: Rules, entry: Entry) -> bool:
    return rules.cover_any(entry.mount, entry.all_names, are_uris=entry.kind.is_uri)


def argument_rules(policy: Policy, entry: Entry, sent: Iterable[str] = ()) -> list[list[ArgumentRule]]:
    """For each grant that allows a tool, its rules on it. Empty if one of them allows any arguments."""
    if entry.kind is not Kind.TOOL or entry.mount == RESERVED_MOUNT:
        return []
    choices = []
    for part in policy.parts:
        if part.allows_name(entry.mount, entry.name, entry.full_name, writes=entry.writes):
            if not (rules := rules_on(part, entry, sent)):
                return []
            choices.append(rules)
    return choices


def rule_digests(policy: Policy, entry: Entry) -> set[str]:
    """A call's arguments are not kept, so what it leaves lasts only as long as the rules that they passed."""
    ruled = [rule.argument for grant in policy.grants for rule in grant.arguments]
    choices = argument_rules(policy, entry, ruled)
    return {hashlib.sha256(json.dumps(sorted(rules)).encode()).hexdigest() for rules in choices}


def may_admit_less(policy: Policy, entry: Entry, passed: Collection[str]) -> bool:
    """Whether the rules might refuse arguments that passed those with these digests."""
    rules = rule_digests(policy, entry)
    return bool(rules) and not (passed and rules.issuperset(passed))


def rules_on(part: Part, tool: Entry, sent: Iterable[str] = ()) -> list[ArgumentRule]:
    """Those whose argument is declared, fixed or `sent`: a server may heed what it does not declare."""
    rules = [rule for tools, rule in part.arguments if covers(tools, tool)]
    taken = set(map(folded, (*declared_arguments(tool), *fixed_arguments(tool), *sent))) if rules else ()
    return [rule for rule in rules if folded(rule.argument) in taken]


def declared_arguments(tool: Entry) -> dict[str, Any]:
    return arguments_in(tool.definition["inputSchema"])


def arguments_in(root: dict[str, Any]) -> dict[str, Any]:
    """Each argument's schema by its name, also from the branches and references of the tool's schema."""
    declared: dict[str, Any] = {}
    waiting: list[Any] = [root]
    seen = set()
    while waiting:
        if not isinstance(schema := waiting.pop(), dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        if isinstance(properties := schema.get("properties"), dict):
            declared = properties | declared
        for key in ("allOf", "anyOf", "oneOf", "then", "else"):
            waiting += branch if isinstance(branch := schema.get(key), list) else [branch]
        waiting.append(pointed_to(root, schema.get("$ref")))
    return declared


def pointer_steps(ref: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in unquote(ref).split("/")[1:]]


def pointed_to(schema: dict[str, Any], ref: object) -> Any:
    """What a JSON pointer within the schema leads to, or None."""
    if not (isinstance(ref, str) and ref.startswith("#/")):
        return None
    node: Any = schema
    try:
        for step in pointer_steps(ref):
            node = node[int(step) if isinstance(node, list) else step]
    except (LookupError, TypeError, ValueError):
        return None
    return node


def fixed_arguments(tool: Entry) -> Mapping[str, Any]:
    return tool.override.fixed if tool.override else {}


def folded(argument: str) -> str:
    """The same for `repo_path`, `repoPath` and `Repo-Path`."""
    return argument.casefold().replace("_", "").replace("-", "")


@contextmanager
def rules_passed(entry: Entry) -> Iterator[None]:
    """Within it, the argument rules on this tool have been satisfied."""
    token = _passed.set(entry.name)
    try:
        yield
    finally:
        _passed.reset(token)


@contextmanager
def approved(entry: Entry) -> Iterator[None]:
    """Within it, the `approve` entries that cover this call have been satisfied."""
    token = _approved.set((entry.mount, entry.all_names, entry.kind.is_uri))
    try:
        yield
    finally:
        _approved.reset(token)


def forget_satisfied_rules() -> None:
    """For the task of an inner call, which must satisfy its own."""
    _approved.set(None)
    _passed.set(None)


class CallerAccess:
    """It only reads immutable values, so a synchronous tool may ask from its thread."""

    def __init__(self, catalogue: Callable[[], Catalogue], policy_of: Callable[[Caller], Policy]) -> None:
        self._catalogue = catalogue
        self._policy_of = policy_of
        self._unsatisfied = lru_cache(256)(_unsatisfied)

    def may_call(self, mount: str, name: str) -> bool:
        policy, entry = self._policy(), self._named(mount, name)
        allowed = entry and policy.allows_name(mount, entry.name, entry.full_name, writes=entry.writes)
        return bool(allowed and entry and _free(policy, entry) and not _limited(policy, entry))

    def forbids(self, mount: str, name: str) -> bool:
        if (section := self._catalogue().sections.get(mount)) and name in section.hidden:
            return True
        policy, entry = self._policy(), self._named(mount, name)
        return entry is not None and (not _free(policy, entry) or _limited(policy, entry))

    def may_read(self, mount: str, uri: str) -> bool:
        if not _limits_reading(policy := self._policy()):
            return True
        section = self._catalogue().sections.get(mount)
        return section is not None and _free(policy, section.resource(uri))

    def read_rules(self) -> Hashable | None:
        policy = self._policy()
        return (policy.deny.patterns, policy.approve.patterns) if _limits_reading(policy) else None

    def _named(self, mount: str, name: str) -> Entry | None:
        section = self._catalogue().sections.get(mount)
        entries = (*section.entries[Kind.TOOL], *section.entries[Kind.PROMPT]) if section else ()
        return next((entry for entry in entries if entry.own_name == name), None)

    def _policy(self) -> Policy:
        policy, call = self._policy_of(current_caller()), _approved.get()
        return self._unsatisfied(policy, *call) if call else policy


def _free(policy: Policy, entry: Entry) -> bool:
    return not (covers(policy.deny, entry) or covers(policy.approve, entry))


def _limited(policy: Policy, entry: Entry) -> bool:
    """Whether `read_only` or an argument rule binds it, in each grant that names it, or else in all."""
    if entry.kind is not Kind.TOOL or entry.name == _passed.get():
        return False
    naming = [it for it in policy.parts if it.allow.cover(entry.mount, entry.name, entry.full_name)]
    parts = naming or policy.parts
    return bool(parts) and all((it.grant.read_only and entry.writes) or rules_on(it, entry) for it in parts)


def _unsatisfied(policy: Policy, mount: str, names: tuple[str, ...], are_uris: bool) -> Policy:
    waiting = [
        pattern
        for pattern in policy.approve.patterns
        if not Rules([pattern], any_case=True).cover_any(mount, names, are_uris=are_uris)
    ]
    return policy.restricted_by(policy.deny.patterns, waiting)


def _limits_reading(policy: Policy) -> bool:
    """A rule on the whole mount has been applied to the call itself."""
    return policy.deny.may_cover_uris or policy.approve.may_cover_uris
