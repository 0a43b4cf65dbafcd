"""The spec and the documents beside it, as JSON or YAML, from a folder or from one web origin."""

import asyncio
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

import yaml

from regleta_openapi.adapters.web import HttpClient
from regleta_openapi.domain.http import CallError, SpecError, origin_of, shown
from regleta_openapi.domain.references import Node
from regleta_openapi.domain.requests import Request

_MOST_YAML_VALUES = 5_000_000
_DEEPEST_YAML = 200

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# A leading zero marks a code, such as 007, which would not survive as a number.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+|0o[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_CHARACTERS_PER_VALUE = 20

MOST_BYTES = 64 * 2**20
MOST_DOCUMENTS = 5000
_FETCH_TIMEOUT = 30


class Documents:
    """It blocks, so it belongs in a worker thread."""

    def __init__(self, spec: str, base_dir: Path, base_url: str | None, headers: Mapping[str, str]) -> None:
        self._origin = origin_of(spec)
        if self._origin is None and "://" in spec:
            raise SpecError("spec must be a file's path, or an http:// or https:// URL.")
        self._client = self._origin and HttpClient(
            origin_of(base_url or ""), headers, {}, _FETCH_TIMEOUT, MOST_BYTES
        )
        self._url = spec if self._client else (base_dir / Path(spec).expanduser()).resolve().as_uri()
        self._runner = asyncio.Runner()
        self._loaded: dict[str, Node | str] = {}
        self._bytes_left = MOST_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._client:
            self._runner.run(self._client.aclose())
        self._runner.close()

    def root(self) -> Node:
        return self.load(self._url)

    def load(self, url: str) -> Node:
        if url not in self._loaded:
            try:
                node = self._read(url)
                self._loaded[url] = self._loaded[node.document] = node
            except (CallError, OSError, ValueError, RecursionError, yaml.YAMLError) as error:
                cause = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
                cause = cause.replace(' in "<unicode string>",', " at")
                name = _path(url) if url.startswith("file:") else shown(url)
                self._loaded[url] = f"Cannot read {name}: {cause}."
        if isinstance(loaded := self._loaded[url], str):
            raise SpecError(loaded)
        return loaded

    def _read(self, url: str) -> Node:
        if len(self._loaded) >= MOST_DOCUMENTS:
            raise ValueError(f"the spec has more than {MOST_DOCUMENTS:,} files")
        url, content = self._fetch(self._client, url) if self._client else (url, self._open(url))
        self._bytes_left -= len(content)
        if self._bytes_left < 0:
            raise ValueError(f"the spec is larger than {MOST_BYTES // 2**20} MB")
        return Node(_parse(content, url), url)

    def _fetch(self, client: HttpClient, url: str) -> tuple[str, bytes]:
        if origin_of(url) != self._origin:
            raise ValueError("references are followed only on the spec's own host")
        response = self._runner.run(client.send(Request("GET", url)))
        if response.status in (401, 403):
            raise ValueError(f"HTTP {response.status}. It is sent `headers` only if base_url has its origin")
        if not response.ok:
            raise ValueError(f"HTTP {response.status}")
        return response.url, response.content

    def _open(self, url: str) -> bytes:
        # The host comes first, as on Windows even resolving a path can reach another machine.
        local = urlsplit(url)[:2] == urlsplit(self._url)[:2]
        if not local or not (path := _path(url).resolve()).is_relative_to(_path(self._url).parent):
            raise ValueError("references are followed only within the spec's own folder")
        with path.open("rb") as file:
            return file.read(MOST_BYTES + 1)


def _path(url: str) -> Path:
    parts = urlsplit(url)
    return Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path))


def _parse(content: bytes, url: str) -> Any:
    text = content.decode(json.detect_encoding(content))
    start = text.lstrip()[:1]
    if start == "<":
        raise ValueError("it is a web page or XML, not JSON or YAML")
    name = urlsplit(url).path.lower()
    if name.endswith(".json") or (start == "{" and not name.endswith((".yaml", ".yml"))):
        return json.loads(text, parse_float=_finite, parse_constant=str)
    return read_yaml(text)


@dataclass
class _Collection:
    is_mapping: bool
    anchor: str | None
    values_before: int
    items: list[Any] = field(default_factory=list)


def read_yaml(text: str) -> Any:
    """YAML as OpenAPI means it: version 1.2, with only JSON's values.

    PyYAML's loaders follow 1.1, where `no` is false and `2024-01-01` a date. Building the values from its
    C parser's events avoids that, is faster, and lets nesting and aliases be bounded.
    """
    anchors: dict[str, tuple[Any, int]] = {}
    stack = [_Collection(False, None, 0)]
    values = 0
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        parent, before = stack[-1], values
        if isinstance(event, yaml.ScalarEvent):
            is_key = parent.is_mapping and len(parent.items) % 2 == 0
            is_text = is_key or event.style or event.tag == "tag:yaml.org,2002:str"
            value, anchor = event.value if is_text else _scalar(event.value), event.anchor
            values += 1 + len(event.value) // _CHARACTERS_PER_VALUE
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > _DEEPEST_YAML:
                raise ValueError(f"it is nested more than {_DEEPEST_YAML} deep")
            stack.append(_Collection(isinstance(event, yaml.MappingStartEvent), event.anchor, values))
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
            value = _mapping(parent.items) if parent.is_mapping else parent.items
            anchor, before = parent.anchor, parent.values_before
            values += 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"the alias *{event.anchor} names nothing that is complete before it")
            (value, size), anchor = anchors[event.anchor], None
            values += size
        else:
            continue
        if values > _MOST_YAML_VALUES:
            raise ValueError(f"with its aliases expanded, it has more than {_MOST_YAML_VALUES:,} values")
        if anchor:
            anchors[anchor] = value, values - before
        stack[-1].items.append(value)
    documents = [document for document in stack[0].items if document is not None]
    if len(documents) > 1:
        raise ValueError("it holds more than one document")
    return documents[0] if documents else None


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return _finite(text) if _FLOAT.fullmatch(text) else text


def _finite(digits: str) -> float | str:
    """JSON has no infinity, so a number too large for a float stays text."""
    return number if math.isfinite(number := float(digits)) else digits


def _mapping(items: list[Any]) -> dict[str, Any]:
    if any(isinstance(key, dict | list) for key in items[::2]):
        raise ValueError("a key is a list or a mapping; quote values such as {{name}}")
    mapping = dict(zip(map(str, items[::2]), items[1::2], strict=True))
    merged = mapping.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        if not isinstance(other, dict):
            raise ValueError("`<<` merges only mappings")
        mapping = other | mapping
    return mapping
