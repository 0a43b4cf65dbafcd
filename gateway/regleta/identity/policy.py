"""What an agent may use, how often, and what must wait for approval. What is not allowed is denied."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence
from urllib.parse import unquote

from regleta.naming import MOUNT_NAME, split_scheme
from regleta.settings.agents import Rate

_WILDCARD = re.compile(r"[*?[]")
_QUERY_OR_FRAGMENT = re.compile("[?#]")
_IGNORED_IN_URLS = str.maketrans("", "", "\t\r\n")


class Rules:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._names = frozenset(patterns)
        globs = {spelling for pattern in patterns for spelling in (pattern, unquote(pattern))}
        self._globs = re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")
        # A mount's name is no prefixed name, which has a `_`, nor a URI.
        self._heads = {_WILDCARD.split(glob, 1)[0] for glob in globs if not MOUNT_NAME.fullmatch(glob)}

    def cover_mount(self, mount: str) -> bool:
        return mount in self._names or "*" in self._names

    def may_cover(self, mount: str, beginning: str) -> bool:
        """False if they cover none of a mount's prefixed names, which all have this beginning."""
        shared = (head.startswith(beginning) or beginning.startswith(head) for head in self._heads)
        return self.cover_mount(mount) or any(shared)

    def cover(self, mount: str, *spellings: str) -> bool:
        return self.cover_mount(mount) or any(map(self._globs.match, spellings))


class Policy:
    def __init__(
        self,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        approve: Sequence[str] = (),
        rate: Rate | None = None,
        *,
        searches: bool = False,
    ) -> None:
        self._allow = Rules(allow)
        self._deny = Rules(deny)
        self._approve = Rules(approve)
        self.has_approvals = bool(approve)
        self.rate = rate
        self.searches = searches

    def allows_mount(self, mount: str) -> bool:
        return self._allow.cover_mount(mount) and not self._deny.cover_mount(mount)

    def may_allow(self, mount: str, beginning: str) -> bool:
        return self._allow.may_cover(mount, beginning) and not self._deny.cover_mount(mount)

    def allows_name(self, mount: str, name: str, full_name: str) -> bool:
        return self._allow.cover(mount, name, full_name) and not self._deny.cover(mount, name, full_name)

    def allows_uri(self, mount: str, uri: str) -> bool:
        spellings, climbs = _spellings(uri)
        meant = spellings[2:3] if climbs else spellings[:2]
        return self._allow.cover(mount, *meant) and not self._deny.cover(mount, *spellings)

    def needs_approval(self, mount: str, name: str, full_name: str, *, is_uri: bool) -> bool:
        if not self.has_approvals:
            return False
        return self._approve.cover(mount, *(_spellings(name)[0] if is_uri else (name, full_name)))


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
