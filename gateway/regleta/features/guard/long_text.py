"""The text of a long result: what counts as such, where it is split, and how it is searched."""

import codecs
import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

from regleta.calls import Result
from regleta.mounts.listing import Kind
from regleta.store.results import encoded
from regleta.text import fold

Block = dict[str, Any]

_LONGEST_CLUSTER = 32
_ITEMS_AT_ONCE = 100
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_APP_PAGE = "profile=mcp-app"
_FIELDS = {Kind.TOOL: "content", Kind.RESOURCE: "contents", Kind.PROMPT: "messages"}


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(encoded(text))


def as_json(value: object) -> str:
    return _ENCODER.encode(value)


def json_pieces(value: object, depth: int = 4) -> Iterator[str]:
    """`as_json` a little at a time, as the encoder can neither stop at a limit nor let other threads run."""
    if isinstance(value, list) and len(value) > _ITEMS_AT_ONCE:
        for at in range(0, len(value), _ITEMS_AT_ONCE):
            yield ("," if at else "[") + as_json(value[at : at + _ITEMS_AT_ONCE])[1:-1]
        yield "]"
    elif isinstance(value, dict) and value and depth:
        for at, (key, item) in enumerate(value.items()):
            yield f"{',' if at else '{'}{as_json(str(key))}:"
            yield from json_pieces(item, depth - 1)
        yield "}"
    else:
        yield as_json(value)


class Body:
    """The result of a tool, a resource read or a prompt, as texts that count and media that do not."""

    def __init__(self, kind: Kind, result: Result) -> None:
        self._kind = kind
        self._result = result
        self._structured = result.get("structuredContent")
        self._items: list[Block] = result.get(_FIELDS[kind]) or []
        self._texts = [_text_of(it["content"] if kind is Kind.PROMPT else it) for it in self._items]

    def fits(self, limit: int, *, with_structured: bool = True) -> bool:
        texts = list(filter(None, self._texts))
        # No character is shorter than a byte, so a long text need not be encoded to be judged.
        if sum(map(len, texts)) > limit:
            return False
        pieces = json_pieces(self._structured) if with_structured and self._structured is not None else ()
        return all(size <= limit for size in accumulate(map(size_of, chain(texts, pieces))))

    def repeats_itself(self) -> bool:
        """Whether the structured content is only the text again, perhaps wrapped in an object of one key."""
        texts = [it["text"] for it in self._items if it.get("type") == "text"]
        if self._structured is None or not texts:
            return False
        meant = [self._structured]
        if isinstance(self._structured, dict) and len(self._structured) == 1:
            meant += self._structured.values()
        if any(it in (texts, *texts) for it in meant):
            return True
        try:
            values = list(map(json.loads, texts))
        except (ValueError, RecursionError):
            return False
        # Python holds 1 and true to be equal, and JSON does not.
        return any(a == b and _canonical(a) == _canonical(b) for a in meant for b in (values, *values))

    def text(self, *, with_structured: bool) -> str:
        pairs = zip(self._items, self._texts, strict=True)
        texts = [self._label(item) + text for item, text in pairs if text is not None]
        if with_structured and self._structured is not None:
            texts.append("".join(json_pieces(self._structured)))
        return "\n".join(texts)

    def without_structured(self) -> Result:
        return {name: value for name, value in self._result.items() if name != "structuredContent"}

    def replaced_by(self, *texts: str) -> Result:
        """The result with these in place of all that counts."""
        media = [item for item, text in zip(self._items, self._texts, strict=True) if text is None]
        return self.without_structured() | {_FIELDS[self._kind]: [*map(self._item, texts), *media]}

    def _label(self, item: Block) -> str:
        """What tells an item from the others, once they are all one text."""
        if len(self._items) == 1:
            return ""
        block = item["content"] if self._kind is Kind.PROMPT else item
        uri = (block["resource"] if block.get("type") == "resource" else block).get("uri")
        names = [item.get("role"), None if block.get("type") == "resource_link" else uri]
        return "".join(f"[{name}]\n" for name in names if name)

    def _item(self, text: str) -> Block:
        if self._kind is Kind.RESOURCE:
            # Half of a JSON or an HTML document is not one.
            return {"uri": self._items[0]["uri"], "mimeType": "text/plain", "text": text}
        block = {"type": "text", "text": text}
        return {"role": "user", "content": block} if self._kind is Kind.PROMPT else block


def _text_of(block: Block) -> str | None:
    """None for media, and for an MCP App's page, which goes to a browser and not to the model."""
    if block.get("type") == "resource_link":
        return as_json(block)
    holder = block["resource"] if block.get("type") == "resource" else block
    if _APP_PAGE in (holder.get("mimeType") or "") and "ui://" in (holder.get("uri") or ""):
        return None
    text = holder.get("text")
    return text if isinstance(text, str) else None


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def split(text: str, room: int) -> Iterator[str]:
    """Parts of at most `room` bytes, which join to give the text."""
    start = 0
    while start < len(text):
        # An incremental decoder holds back the bytes of a character that is not complete.
        decoder = codecs.getincrementaldecoder("utf-8")("surrogatepass")
        end = start + len(decoder.decode(encoded(text[start : start + room])[:room]))
        if end < len(text):
            line_end = text.rfind("\n", end - (end - start) // 10, end) + 1
            end = line_end or _boundary(text, start, end)
        yield text[start:end]
        start = end


def _boundary(text: str, start: int, end: int) -> int:
    """The last place up to `end` that is not inside what a reader sees as one character."""
    # Only a gateway that meets a long result pays for the import.
    import regex

    # Flags are pairs of letters, which only the start of their row tells apart.
    flags = regex.compile(r"(?r)\p{Regional_Indicator}*").match(text, start, end)
    since = max(start, min(flags.start() if flags else end, end - _LONGEST_CLUSTER))
    *_, last = regex.compile(r"\X").finditer(text[since : end + 1])
    return since + last.start() if last.start() else end


class Passage(NamedTuple):
    """A match with the text around it. The match itself lies in the parts at `first` to `last`, from 0."""

    first: int
    last: int
    text: str


def _folded(text: str) -> str:
    """Each character by itself, so that a place in the folded text leads back to one in `text`."""
    return text.lower() if text.isascii() else text.translate({ord(it): fold(it) for it in set(text)})


def passages(parts: Sequence[str], wanted: str, context: int) -> Iterator[Passage]:
    """Where `wanted` occurs, in any case or accents. Matches close together share a passage."""
    folded_parts = list(map(_folded, parts))
    text, folded, wanted = "".join(parts), "".join(folded_parts), _folded(wanted)
    if not wanted:
        return
    starts = [0, *accumulate(map(len, parts))]
    folded_starts = [0, *accumulate(map(len, folded_parts))]

    @cache
    def folded_ends(index: int) -> Sequence[int]:
        """Of each character of a part. Folding makes ß longer, and an accent of its own nothing."""
        lengths = {character: len(fold(character)) for character in set(parts[index])}
        if set(lengths.values()) == {1}:
            return range(1, len(parts[index]) + 1)
        return list(accumulate(map(lengths.__getitem__, parts[index])))

    def locate(folded_place: int) -> tuple[int, int]:
        index = bisect_right(folded_starts, folded_place) - 1
        return index, starts[index] + bisect_right(folded_ends(index), folded_place - folded_starts[index])

    found, shown_to, shown_part = folded.find(wanted), 0, 0
    while found >= 0:
        (first, begin), (last, end) = locate(found), locate(found + len(wanted) - 1)
        if end >= shown_to or last != shown_part:
            shown_to, shown_part = _boundary_or_end(text, end + 1 + context), last
            yield Passage(first, last, text[_boundary_or_end(text, max(begin - context, 0)) : shown_to])
        found = folded.find(wanted, found + len(wanted))


def _boundary_or_end(text: str, place: int) -> int:
    return _boundary(text, max(place - 2 * _LONGEST_CLUSTER, 0), place) if place < len(text) else len(text)
