"""Finds known secrets in text and in JSON data, however they are escaped there, and masks them."""

import asyncio
import base64
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import pydantic_core

MASK = "***"
KEY_PREFIX = "rgl_"
TOKEN_PREFIX = "rgt_"
"""Of the codes and tokens that signing in gives."""
LONGEST_SECRET = 16 * 1024
"""A text is masked this far past the place where it is cut, so that the cut splits no secret."""
SHORTEST_IN_RESULTS = 12
"""A shorter value is too likely to stand in real data by chance."""

_LONGEST_LABEL = 200
_KNOWN_LABELS = 1024
_SHORTEST_SECRET = 4
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,256}:)[^\s/]{1,1024}(?=@)")
# An issued key or token is kept nowhere, so it is known by its form.
_ISSUED_KEY = re.compile(rf"{KEY_PREFIX}[A-Za-z0-9_-]{{43}}|{TOKEN_PREFIX}[A-Za-z0-9_-]{{64}}")
# So is a JWT. The tail is optional so that a near miss is passed once, not again from each "eyJ" in it.
_JWT = re.compile(r"eyJ[\w=-]*+(\.eyJ[\w=-]*+\.[\w=-]*+)?", re.ASCII)
_UNSTORABLE = re.compile("[\\x00\\ud800-\\udfff]")
_NEVER_ESCAPED = re.compile(r"[\w.-]+", re.ASCII)

_WORD = 8
_FEW = 24
"""Up to this many texts, searching long data for each is quicker than the index."""
_SLICE = 128 * 1024
"""How many bytes are searched in one turn of the event loop."""

T = TypeVar("T")


class Secrets:
    """The values that must never be shown."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._known: set[str] = set()
        self._long = _Index()
        self._short: list[str] = []
        self._beginnings: set[str] = set()
        self._label = lru_cache(_KNOWN_LABELS)(partial(self.storable, longest=_LONGEST_LABEL))
        self.add(values)

    @property
    def count(self) -> int:
        """It only grows, so what was masked at this count needs no second look."""
        return len(self._known)

    def add(self, values: Iterable[str]) -> None:
        short = []
        for piece in (piece for value in values for piece in _pieces(value)):
            # Masking "1" or "on" would hide nothing and garble everything.
            if len(piece) < _SHORTEST_SECRET or piece in self._known:
                continue
            self._known.add(piece)
            if len(piece) < SHORTEST_IN_RESULTS:
                short.append(piece)
            else:
                self._long.add(piece)
        self._short = sorted([*self._short, *short], key=len, reverse=True)
        self._beginnings.update(value[:_SHORTEST_SECRET] for value in short)
        self._label.cache_clear()

    async def mask_outgoing(self, data: T) -> T:
        """JSON data for a caller: the very same object unless it holds a long secret.

        Only known values count, as a guess by name or form would spoil real data.
        """
        if not self._long.masks:
            return data
        encoded = _encode(data)
        if len(encoded) <= _SLICE:
            return self._long.replace(data, self._long.find(encoded))
        found: set[str] = set()
        for start in range(0, len(encoded), _SLICE):
            found |= self._long.find(encoded[start : start + _SLICE + self._long.longest])
            await asyncio.sleep(0)
        return await asyncio.to_thread(self._long.replace, data, found) if found else data

    def mask_outgoing_now(self, data: T) -> T:
        """The same in one go, for what is small or rare."""
        return self._long.replace(data, self._long.find(_encode(data))) if self._long.masks else data

    @property
    def longest_spelling(self) -> int:
        """In bytes, of what is masked on its way out. 0 if nothing is."""
        return self._long.longest

    async def mask_bytes(self, data: bytes) -> bytes:
        """Their length stays, as it may have been announced."""
        if len(data) > _SLICE:
            return await asyncio.to_thread(self._long.overwrite, data)
        return self._long.overwrite(data)

    def mask_known(self, text: str) -> str:
        """Only the gateway's own values, as a writer could give any words the form of a secret."""
        if len(text) >= SHORTEST_IN_RESULTS:
            text = self.mask_outgoing_now(text)
        # With a thousand keys, looking up each piece of a name is quicker than searching it for each key.
        pieces = (text[at : at + _SHORTEST_SECRET] for at in range(len(text)))
        if len(text) < len(self._short) and self._beginnings.isdisjoint(pieces):
            return text
        for value in self._short:
            text = text.replace(value, MASK)
        return text

    def mask_credentials(self, text: str) -> str:
        """Also keys and tokens, whose few kinds of character can hide no command."""
        text = _JWT.sub(lambda found: MASK if found[1] else found[0], self.mask_known(text))
        return _ISSUED_KEY.sub(MASK, text)

    def mask(self, text: str) -> str:
        return _URL_PASSWORD.sub(rf"\1{MASK}", self.mask_credentials(text))

    def storable(self, text: str, longest: int) -> str:
        """A caller's text, masked and cut, as any database can keep it."""
        return keepable(self.mask(text[: longest + LONGEST_SECRET])[:longest])

    def label(self, text: str) -> str:
        """`storable`, for a short text that comes with every request, such as a client's name."""
        return self._label(text) if len(text) <= _LONGEST_LABEL else self.storable(text, _LONGEST_LABEL)


class _Index:
    """Searches encoded JSON for any number of secrets in one pass.

    The data is read as 8-byte words, which a set operation looks up at C speed. Wherever a text of 15 bytes
    or more stands, it covers a whole word, so it is filed under one word for each of its 8 alignments.
    A shorter one needs a second pass, 4 bytes along. Only a text whose word was seen is then searched for.
    """

    def __init__(self) -> None:
        self.masks: dict[str, str] = {}
        """What replaces each spelling of a secret."""
        self.longest = 0
        self._all: list[tuple[bytes, str]] = []
        self._by_word: dict[int, list[tuple[bytes, str]]] = {}
        self._has_short = False

    def add(self, secret: str) -> None:
        for spelling, mask in _spellings(secret).items():
            self.masks[spelling] = mask
            encoded = _encode(spelling)[1:-1]
            self.longest = max(self.longest, len(encoded))
            step = _WORD if len(encoded) >= 2 * _WORD - 1 else _WORD // 2
            self._has_short |= step < _WORD
            self._all.append(entry := (encoded, spelling))
            for alignment in range(step):
                words = [word for start in range(alignment, _WORD, step) for word in _words(encoded, start)]
                # Keys often share a part. The rarest word keeps that part from making them all candidates.
                rarest = min(reversed(words), key=lambda word: len(self._by_word.get(word, ())))
                self._by_word.setdefault(rarest, []).append(entry)

    def find(self, encoded: bytes) -> set[str]:
        if len(encoded) >= _SLICE and len(self._all) <= _FEW:
            return {spelling for wanted, spelling in self._all if wanted in encoded}
        seen = self._by_word.keys() & _words(encoded, 0)
        if self._has_short:
            seen |= self._by_word.keys() & _words(encoded, _WORD // 2)
        if not seen:
            return set()
        candidates = {entry for word in seen for entry in self._by_word[word]}
        return {spelling for wanted, spelling in candidates if wanted in encoded}

    def replace(self, data: T, found: set[str]) -> T:
        if not found:
            return data
        longest_first = sorted(found, key=len, reverse=True)

        def masked(value: Any) -> Any:
            if isinstance(value, str):
                for spelling in longest_first:
                    value = value.replace(spelling, self.masks[spelling])
                return value
            if isinstance(value, dict):
                return {masked(name): masked(inner) for name, inner in value.items()}
            if isinstance(value, list | tuple):
                return [masked(inner) for inner in value]
            return MASK if isinstance(value, int) and str(value) in found else value

        result: T = masked(data)
        return result

    def overwrite(self, data: bytes) -> bytes:
        for spelling in sorted(self.find(_encode(data.decode(errors="replace"))), key=len, reverse=True):
            raw = spelling.encode(errors="replace")
            data = data.replace(raw, self.masks[spelling].encode().ljust(len(raw), b"*"))
        return data


def _words(encoded: bytes, start: int) -> "memoryview[int]":
    return memoryview(encoded)[start : len(encoded) - (len(encoded) - start) % _WORD].cast("Q")


def _encode(data: object) -> bytes:
    try:
        return pydantic_core.to_json(data)
    except pydantic_core.PydanticSerializationError:  # It refuses half a surrogate pair.
        return json.dumps(data, ensure_ascii=False, default=str).encode(errors="replace")


def _pieces(value: str) -> Iterator[str]:
    """A private key may be shown a line at a time. Its BEGIN line, or a line of JSON, is common text."""
    yield value.strip()
    yield from (words[0] for words in map(str.split, value.splitlines()) if len(words) == 1)


def _spellings(secret: str) -> dict[str, str]:
    spellings = {secret}
    if not _NEVER_ESCAPED.fullmatch(secret):
        escaped = {*_json_escapes(secret), repr(secret)[1:-1]}
        spellings |= {*escaped, *(twice for once in escaped for twice in _json_escapes(once))}
        raw = secret.encode(errors="replace")
        spellings |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return dict(_in_base64(secret)) | dict.fromkeys(spellings, MASK)


def _json_escapes(text: str) -> Iterator[str]:
    """As JavaScript, Python, PHP, Go, Gson and .NET write it, in that order."""
    plain, in_ascii = json.dumps(text, ensure_ascii=False)[1:-1], json.dumps(text)[1:-1]
    yield from (plain, in_ascii, in_ascii.replace("/", r"\/"))
    for special in ("<>&", "<>&='"):
        yield plain.translate({ord(each): f"\\u{ord(each):04x}" for each in special})
    dotnet = in_ascii.replace('\\"', '"').translate({ord(it): f"\\u{ord(it):04x}" for it in "<>&'+`\""})
    yield re.sub(r"(?<=\\u)[0-9a-f]{4}", lambda digits: digits[0].upper(), dotnet)


def _in_base64(secret: str) -> Iterator[tuple[str, str]]:
    """As in a blob or a Basic header. Whole groups of 3 bytes are replaced, so that it still decodes."""
    raw = secret.encode(errors="replace")
    for start in range(3):
        groups = (len(raw) - start) // 3
        yield (
            base64.b64encode(raw[start : start + 3 * groups]).decode(),
            base64.b64encode(MASK.encode() * groups).decode(),
        )


def keepable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def masked_data(value: Any, mask: Callable[[str], str]) -> Any:
    """JSON data as it can be kept and shown, with every text in it masked."""
    if isinstance(value, dict):
        return {keepable(mask(name)): masked_data(inner, mask) for name, inner in value.items()}
    if isinstance(value, list):
        return [masked_data(inner, mask) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # 1e999 is read as infinity, which JSON cannot write.
    return keepable(mask(value)) if isinstance(value, str) else value


def is_jwt(text: str) -> bool:
    """Only what would be masked is taken for a token."""
    found = _JWT.fullmatch(text)
    return bool(found and found[1])
