"""What is posted: JSON with a `text` for chat, and fields for programs.

It holds names alone. Arguments, URIs, descriptions and a mount's error may quote secrets, and a channel has
more readers than the console.
"""

import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any, Literal, NamedTuple

from regleta.logs import visible

Event = Literal["approval_pending", "tool_withheld", "mount_failed"]
Message = dict[str, Any]

_PAGES = {"approval_pending": "approvals", "tool_withheld": "pins", "mount_failed": "overview"}
_COMMANDS = {"approval_pending": "approvals", "tool_withheld": "pins", "mount_failed": "check"}
_SUMMARIES = {
    "approval_pending": "more calls wait for approval",
    "tool_withheld": "more new or changed tools are withheld",
    "mount_failed": "more mounts have failed",
}
_STARTS_A_LINK_OR_MENTION = re.compile(r"[@#:.]")


class Notice(NamedTuple):
    """Something that waits for a person."""

    event: Event
    mount: str
    id: str = ""
    """An approval request's, or the digest of a withheld definition."""
    name: str | None = None
    agent: str | None = None

    @property
    def key(self) -> str:
        """The same in every process."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Composer:
    public_url: str | None
    label: Callable[[str], str]
    """Masks and shortens a name."""

    def message(self, notice: Notice) -> Message:
        name, agent = self.label(notice.name or ""), self.label(notice.agent or "")
        mount = as_text(notice.mount)
        fields: Message = {"mount": notice.mount}
        match notice.event:
            case "approval_pending":
                what = as_text(name) if name else f"a resource of {mount}"
                text = f"{as_text(agent)} waits for approval to use {what} (request {notice.id})."
                fields |= {"approval": notice.id, "agent": agent, "name": name or None}
            case "tool_withheld":
                text = f"The tool {as_text(name)} of {mount} is new or has changed, and is withheld."
                fields |= {"name": name}
            case "mount_failed":
                text = f"The mount {mount} has failed."
        return self._with_link(notice.event, text, fields)

    def summary(self, event: Event, count: int) -> Message:
        return self._with_link(event, f"{count} {_SUMMARIES[event]}.", {"count": count})

    def _with_link(self, event: Event, text: str, fields: Message) -> Message:
        if self.public_url:
            link = f"{self.public_url}/admin/#/{_PAGES[event]}"
            text, fields = f"{text} See {link}", fields | {"link": link}
        else:
            text += f" See `regleta {_COMMANDS[event]}`."
        return {"event": event, "text": text, "id": secrets.token_hex(8), **fields}


def as_text(name: str) -> str:
    """A code span that the name cannot leave.

    Some chats find links and mentions even there, so a space of no width breaks them.
    """
    inert = _STARTS_A_LINK_OR_MENTION.sub("\\g<0>\u200b", visible(name).replace("`", "'"))
    return f"`{escape(inert, quote=False)}`"
