"""The spec and the documents beside it, from a folder or from one web origin."""

import asyncio
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

import yaml

from regleta_openapi.adapters.web import Web
from regleta_openapi.adapters.yaml_reader import finite, read_yaml
from regleta_openapi.domain.addresses import origin_of, shown
from regleta_openapi.domain.errors import CallError, SpecError
from regleta_openapi.domain.references import Node
from regleta_openapi.domain.requests import Request

MOST_BYTES = 64 * 2**20
MOST_DOCUMENTS = 5000
_FETCH_TIMEOUT = 30


class Documents:
    """It blocks, so it belongs in a worker thread."""

    def __init__(self, spec: str, base_dir: Path, base_url: str | None, headers: Mapping[str, str]) -> None:
        self._origin = origin_of(spec)
        if self._origin is None and "://" in spec:
            raise SpecError("spec must be a file's path, or an http:// or https:// URL.")
        self._web = self._origin and Web(origin_of(base_url or ""), headers, {}, _FETCH_TIMEOUT, MOST_BYTES)
        self._url = spec if self._web else (base_dir / Path(spec).expanduser()).resolve().as_uri()
        self._runner = asyncio.Runner()
        self._loaded: dict[str, Node | str] = {}
        self._bytes_left = MOST_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._web:
            self._runner.run(self._web.aclose())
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
        url, content = self._fetch(self._web, url) if self._web else (url, self._open(url))
        self._bytes_left -= len(content)
        if self._bytes_left < 0:
            raise ValueError(f"the spec is larger than {MOST_BYTES // 2**20} MB")
        return Node(_parse(content, url), url)

    def _fetch(self, web: Web, url: str) -> tuple[str, bytes]:
        if origin_of(url) != self._origin:
            raise ValueError("references are followed only on the spec's own host")
        answer = self._runner.run(web.send(Request("GET", url)))
        if answer.status in (401, 403):
            raise ValueError(f"HTTP {answer.status}. It is sent `headers` only if base_url has its origin")
        if not answer.ok:
            raise ValueError(f"HTTP {answer.status}")
        return answer.url, answer.content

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
        return json.loads(text, parse_float=finite, parse_constant=str)
    return read_yaml(text)
