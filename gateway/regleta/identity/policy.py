"""An agent's `allow` and `deny`. Deny wins, and what is not allowed is denied."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence
from urllib.parse import unquote

from regleta.naming import split_scheme


class _Rules:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._names = frozenset(patterns)
        globs = {spelling for pattern in patterns for spelling in (pattern, unquote(pattern))}
        self._globs = re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")

    def cover_mount(self, mount: str) -> bool:
        return mount in self._names or "*" in self._names

    def cover(self, mount: str, *spellings: str) -> bool:
        return self.cover_mount(mount) or any(map(self._globs.match, spellings))


class Policy:
    def __init__(self, allow: Sequence[str] = (), deny: Sequence[str] = ()) -> None:
        self._allow = _Rules(allow)
        self._deny = _Rules(deny)

    def allows_mount(self, mount: str) -> bool:
        return self._allow.cover_mount(mount) and not self._deny.cover_mount(mount)

    def allows_name(self, mount: str, name: str, full_name: str) -> bool:
        return self._allow.cover(mount, name, full_name) and not self._deny.cover(mount, name, full_name)

    def allows_uri(self, mount: str, uri: str) -> bool:
        # A server reads `%73ecret` and `public/../secret` as `secret`, so the globs must too.
        decoded = unquote(uri)
        scheme, path = split_scheme(decoded)
        segments = path.replace("\\", "/").split("/")
        resolved = scheme + posixpath.normpath("/".join(segments))
        meant = (resolved,) if ".." in segments else (uri, decoded)
        return self._allow.cover(mount, *meant) and not self._deny.cover(mount, uri, decoded, resolved)
