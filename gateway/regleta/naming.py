"""How a mount's own names and URIs become public ones."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from regleta.text import unaccented

MOUNT_NAME = re.compile(r"[a-z][a-z0-9-]*")
RESERVED_MOUNT = "regleta"
RUN_CODE = "run_code"
PUBLIC_RUN_CODE = f"{RESERVED_MOUNT}_{RUN_CODE}"

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_HASH_LENGTH = 8
_SCHEME = re.compile(r"(?:[^/:]*:(?://)?)?")


def mount_name_problem(name: str) -> str | None:
    if name == RESERVED_MOUNT:
        return f"the name {RESERVED_MOUNT!r} is reserved for the gateway's own tools"
    if not MOUNT_NAME.fullmatch(name):
        return "a mount's name has lower-case letters, digits and hyphens, and starts with a letter"
    return None


def as_mount_name(text: str) -> str:
    """The nearest thing to `text` that a mount may be called."""
    name = re.sub(r"[^a-z0-9]+", "-", unaccented(text, all_marks=True).lower()).strip("-")
    return f"mcp-{name}".rstrip("-") if mount_name_problem(name) else name


def full_name(mount: str, own: str) -> str:
    return f"{mount}_{own}"


def public_name(mount: str, own: str, max_length: int) -> str:
    return safe_name(full_name(mount, own), max_length)


def safe_name(full: str, max_length: int) -> str:
    safe = _UNSAFE.sub("_", full)
    if safe == full and len(full) <= max_length:
        return full
    # Hashing the original keeps apart the names that cleaning or cutting would merge.
    digest = hashlib.sha256(full.encode(errors="surrogatepass")).hexdigest()[:_HASH_LENGTH]
    return f"{safe[: max_length - _HASH_LENGTH - 1]}_{digest}"


def public_uri(mount: str, own: str) -> str:
    scheme, rest = split_scheme(own)
    return own if scheme.lower() == "data:" else f"{scheme}{mount}/{rest}"


def split_public_uri(uri: str) -> tuple[str, str] | None:
    """The mount and own URI that `public_uri` would have made this one from."""
    scheme, rest = split_scheme(uri)
    mount, slash, path = rest.partition("/")
    return (mount, scheme + path) if slash else None


def apparent_mount(name: str, *, is_uri: bool) -> str:
    """The mount that a name seems to belong to. Good for a hint, never for routing."""
    return split_scheme(name)[1].partition("/")[0] if is_uri else name.partition("_")[0]


def split_scheme(uri: str) -> tuple[str, str]:
    """What comes up to `://` or `:`, and the rest. A template such as `{+uri}` has only a rest."""
    match = _SCHEME.match(uri)
    end = match.end() if match else 0
    return uri[:end], uri[end:]


def is_app_only(tool: Mapping[str, Any]) -> bool:
    """Whether a tool is for an MCP App's own controls, so that no model may see its name or call it."""
    match tool.get("_meta"):
        case {"ui": {"visibility": list(audiences)}}:
            return "model" not in audiences
        case {"ui": {"visibility": str(audience)}}:
            return audience != "model"
    return False
