"""What an agent may use, and what must wait for approval. What is not allowed is denied."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from urllib.parse import unquote

from regleta.calls import ArgumentRule, Grant, Grants
from regleta.errors import LIMITED, Refused
from regleta.naming import MOUNT_NAME, PUBLIC_RUN_CODE, RESERVED_MOUNT, RUN_CODE, split_scheme
from regleta.settings.tables import Rate

WILDCARD = re.compile(r"[*?[]")

# No scheme has a `_`, so a glob on a mount's tools reaches no URI.
_LIKE_A_URI = re.compile(r"[^_]*?[*?[]|.*[:/]", re.DOTALL)
_QUERY_OR_FRAGMENT = re.compile("[?#]")
_IGNORED_IN_URLS = str.maketrans("", "", "\t\r\n")


class Rules:
    def __init__(self, patterns: Sequence[str], *, any_case: bool = False) -> None:
        self.patterns = tuple(patterns)
        self._names = frozenset(map(str.lower, patterns) if any_case else patterns)
        globs = {spelling for pattern in patterns for spelling in (pattern, unquote(pattern))}
        flags = re.IGNORECASE if any_case else re.NOFLAG
        self._globs = re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", flags)
        # A mount's name is no prefixed name, which has a `_`, nor a URI.
        self._heads = {WILDCARD.split(glob, 1)[0] for glob in globs if not MOUNT_NAME.fullmatch(glob)}
        self.may_cover_uris = any(map(_LIKE_A_URI.match, globs))

    @cached_property
    def cover_scripts(self) -> bool:
        """`*` alone does not: it binds each of a script's calls, which would then need approval twice."""
        others = Rules([it for it in self.patterns if it != "*"], any_case=True)
        return others.cover(RESERVED_MOUNT, PUBLIC_RUN_CODE, RUN_CODE)

    def cover_mount(self, mount: str) -> bool:
        return mount in self._names or "*" in self._names

    def may_cover(self, mount: str, beginning: str) -> bool:
        """False if they cover none of a mount's prefixed names, which all have this beginning."""
        shared = (head.startswith(beginning) or beginning.startswith(head) for head in self._heads)
        return self.cover_mount(mount) or any(shared)

    def cover(self, mount: str, *spellings: str) -> bool:
        return self.cover_mount(mount) or any(map(self._globs.match, spellings))

    def cover_any(self, mount: str, names: Sequence[str], *, are_uris: bool) -> bool:
        """A URI is tried in every way that a server might read it."""
        if not are_uris:
            return self.cover(mount, *names)
        if not self.may_cover_uris:
            return self.cover_mount(mount)
        return self.cover(mount, *{spelling for uri in names for spelling in _spellings(uri)[0]})


class Part:
    """A grant, with its globs compiled."""

    def __init__(self, grant: Grant) -> None:
        self.grant = grant
        self.allow = Rules(sorted(grant.allow))
        self.arguments = [(Rules([rule.tools], any_case=True), rule) for rule in grant.arguments]

    def allows_name(self, mount: str, name: str, full_name: str, *, writes: bool) -> bool:
        return not (writes and self.grant.read_only) and self.allow.cover(mount, name, full_name)


class Policy:
    """`allow` grants just what it spells out. `deny` and `approve` also match `others`, in any letter case.

    Those are the other names of the same thing, such as its bare one.
    """

    def __init__(
        self,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        approve: Sequence[str] = (),
        grants: Sequence[Grant] = (),
    ) -> None:
        """`allow` is short for one more grant, with no limits."""
        self.grants = (*grants, Grant(frozenset(allow))) if allow else tuple(grants)
        self.parts = tuple(map(Part, self.grants))
        self._allow = Rules([pattern for part in self.parts for pattern in part.allow.patterns])
        self._allow_writing = Rules([glob for it in self.grants if not it.read_only for glob in it.allow])
        self.deny = Rules(deny, any_case=True)
        self.approve = Rules(approve, any_case=True)

    @classmethod
    def of(cls, grants: Grants) -> "Policy":
        return cls((), sorted(grants.deny), sorted(grants.approve), grants.parts)

    def restricted_by(self, deny: Sequence[str], approve: Sequence[str]) -> "Policy":
        """This policy, with other `deny` and `approve` lists."""
        if (tuple(deny), tuple(approve)) == (self.deny.patterns, self.approve.patterns):
            return self
        return Policy((), deny, approve, self.grants)

    def with_rules(self, amend: Callable[[Sequence[ArgumentRule]], Iterable[ArgumentRule]]) -> "Policy":
        """This policy, with what `amend` gives in place of each grant's argument rules."""
        grants = tuple(grant._replace(arguments=tuple(amend(grant.arguments))) for grant in self.grants)
        if grants == self.grants:
            return self
        return Policy((), self.deny.patterns, self.approve.patterns, grants)

    def allows_mount(self, mount: str) -> bool:
        return self._allow.cover_mount(mount) and not self.deny.cover_mount(mount)

    def may_allow(self, mount: str, beginning: str) -> bool:
        return self._allow.may_cover(mount, beginning) and not self.deny.cover_mount(mount)

    def allows_name(self, mount: str, name: str, full_name: str, *others: str, writes: bool = False) -> bool:
        allowed = (self._allow_writing if writes else self._allow).cover(mount, name, full_name)
        return allowed and not self.deny.cover(mount, name, full_name, *others)

    def allows_uri(self, mount: str, uri: str, *others: str) -> bool:
        spellings, climbs = _spellings(uri)
        meant = spellings[2:3] if climbs else spellings[:2]
        allowed = self._allow.cover(mount, *meant)
        return allowed and not self.deny.cover_any(mount, (uri, *others), are_uris=True)


class RateLimited(Refused):
    def __init__(self, agent: str, rate: Rate, retry_after: int) -> None:
        problem = f"Rate limit reached: {agent} may make {rate.calls} calls per {rate.unit}."
        super().__init__(f"{problem} Retry in {retry_after} s.", LIMITED)
        self.retry_after = retry_after


def _spellings(uri: str) -> tuple[tuple[str, str, str, str], bool]:
    """As sent, decoded, resolved, and as a URL parser would locate it; and whether it has a `..`.

    A server reads `%73ecret`, `public/../secret` and `secret#top` as `secret`, so the globs must too.
    """
    decoded = unquote(uri)
    scheme, path = split_scheme(decoded)
    path = path.replace("\\", "/")
    place = _QUERY_OR_FRAGMENT.split(path, 1)[0].translate(_IGNORED_IN_URLS).strip()
    resolved, located = scheme + posixpath.normpath(path), scheme.lower() + posixpath.normpath(place)
    return (uri, decoded, resolved, located), ".." in path.split("/")
