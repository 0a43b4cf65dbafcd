"""The paths of the MCP endpoint, narrowed ones included, and those of their OAuth metadata (RFC 9728)."""

import re

from regleta.calls import Caller
from regleta.errors import RegletaError
from regleta.naming import MOUNT_NAME

PATHS = frozenset({"/mcp", "/mcp/", "/"})
"""Where a caller has all that its policy allows."""
NARROWED = "/mcp/"
WELL_KNOWN = "/.well-known/oauth-protected-resource"

LONGEST_MOUNTS = 2000
MOUNTS_RULE = (
    f"mounts' names with commas between them, such as git,sql ({LONGEST_MOUNTS:,} characters at most)"
)
BAD_PATH = f"There is no such endpoint. After {NARROWED} come {MOUNTS_RULE}."

# It lets through no character that could end a quoted string in a header.
_MOUNTS = re.compile(rf"[\w,-]{{1,{LONGEST_MOUNTS}}}", re.ASCII)


def parse_mounts(names: str) -> frozenset[str] | None:
    """None if it is no list of names. Whether they are mounts is not asked, so that no answer can tell."""
    return frozenset(filter(None, names.split(","))) if _MOUNTS.fullmatch(names) else None


def checked_mounts(option: str) -> frozenset[str]:
    """What `--mounts` names."""
    names = [name.strip() for name in option.split(",")]
    if not (all(map(MOUNT_NAME.fullmatch, names)) and (mounts := parse_mounts(",".join(names)))):
        raise RegletaError(f"--mounts takes {MOUNTS_RULE}, in lower case.")
    return mounts


def mounts_in(path: str) -> frozenset[str] | None:
    """None for any path but a narrowed endpoint's."""
    return parse_mounts(path[len(NARROWED) :].removesuffix("/")) if path.startswith(NARROWED) else None


def is_endpoint(path: str) -> bool:
    return path in PATHS or mounts_in(path) is not None


def caller_at(path: str, caller: Caller) -> Caller:
    """A path only takes away, also from a caller whose token has narrowed it already."""
    if (mounts := mounts_in(path)) is None:
        return caller
    return caller._replace(mounts=mounts if caller.mounts is None else mounts & caller.mounts)


def metadata_path(endpoint: str) -> str:
    """An OAuth client discards a document about any URL but the one that it called, so each has its own."""
    return WELL_KNOWN if endpoint == "/" else WELL_KNOWN + endpoint


def is_metadata(path: str) -> bool:
    endpoint = path.removeprefix(WELL_KNOWN) or "/"
    return path == metadata_path(endpoint) and is_endpoint(endpoint)
