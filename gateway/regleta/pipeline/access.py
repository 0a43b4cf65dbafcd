"""Answers a plugin that asks what its caller may use, so that one tool is no way round a rule on another."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

from regleta.auth.policy import Policy, Rules
from regleta.calls import Caller, current_caller
from regleta.catalogue import Catalogue, Entry
from regleta.mounts.listing import Kind

_approved: ContextVar[tuple[str, tuple[str, ...], bool] | None] = ContextVar("regleta.approved", default=None)


def covers(rules: Rules, entry: Entry) -> bool:
    return rules.cover_any(entry.mount, entry.all_names, are_uris=entry.kind.is_uri)


@contextmanager
def approved(entry: Entry) -> Iterator[None]:
    """Within it, the `approve` entries that cover this call have been satisfied."""
    token = _approved.set((entry.mount, entry.all_names, entry.kind.is_uri))
    try:
        yield
    finally:
        _approved.reset(token)


class CallerAccess:
    """It only reads immutable values, so a synchronous tool may ask from its thread."""

    def __init__(self, catalogue: Callable[[], Catalogue], policy_of: Callable[[Caller], Policy]) -> None:
        self._catalogue = catalogue
        self._policy_of = policy_of
        self._unsatisfied = lru_cache(256)(_unsatisfied)

    def may_call(self, mount: str, name: str) -> bool:
        policy, entry = self._policy(), self._named(mount, name)
        return bool(entry and policy.allows_name(mount, entry.name, entry.full_name) and _free(policy, entry))

    def forbids(self, mount: str, name: str) -> bool:
        entry = self._named(mount, name)
        return entry is not None and not _free(self._policy(), entry)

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
