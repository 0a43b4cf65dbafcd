"""Puts a repeated Content-Length right before the parser, which has no leniency for it, sees the head."""

import re

_END = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"^content-length:(.*)\n", re.IGNORECASE | re.MULTILINE)


class Heads:
    def __init__(self) -> None:
        self._held = bytearray()

    def take(self, data: bytes) -> tuple[bytes, bytes]:
        """A head and what follows it, or nothing until it is whole."""
        searched = max(len(self._held) - 2, 0)
        self._held += data if self._held else data.lstrip(b"\r\n")
        if not b"HTTP/".startswith(self._held[:5]):
            cut = len(self._held)  # The parser says at once what is wrong with it.
        elif end := _END.search(self._held, searched):
            cut = end.end()
        else:
            return b"", b""
        whole, self._held = bytes(self._held), bytearray()
        return _with_one_length(whole[:cut]), whole[cut:]


def _with_one_length(head: bytes) -> bytes:
    """A proxy may add its own. Lengths that disagree stay, for the parser to refuse."""
    lengths = [length.strip() for length in b",".join(_LENGTH.findall(head)).split(b",")]
    if len(lengths) == 1 or len(set(lengths)) > 1:
        return head
    status, _, fields = _LENGTH.sub(b"", head).partition(b"\n")
    return b"%b\ncontent-length: %b\r\n%b" % (status, lengths[0], fields)
