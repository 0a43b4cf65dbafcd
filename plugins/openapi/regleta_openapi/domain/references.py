"""Following `$ref`, within a document and between documents."""

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from regleta_openapi.domain.http import SpecError, shown

_LONGEST_CHAIN = 50
# What these keywords hold is data, not schemas. In the maps that follow they are names like any other.
_DATA = ("example", "examples", "default", "const", "enum")
_NAMED = ("properties", "schemas", "$defs", "responses")


class Node(NamedTuple):
    value: Any
    document: str
    """The URL that its references are relative to."""

    def inner(self, value: Any) -> "Node":
        return Node(value, self.document)

    def moved_to(self, document: str) -> Any:
        """The value, with references that lead from `document` to where they led from here."""
        if document == self.document:
            return self.value
        if isinstance(self.value, list):
            return [self.inner(each).moved_to(document) for each in self.value]
        if not isinstance(self.value, dict):
            return self.value
        moved = {key: self.inner(each).moved_to(document) for key, each in self.value.items()}
        if isinstance(moved.get("$ref"), str):
            moved["$ref"] = urljoin(self.document, moved["$ref"])
        return moved


class References:
    def __init__(self, load: Callable[[str], Node]) -> None:
        self.load = load
        self._anchors: dict[str, dict[str, list[Any]]] = {}

    def address(self, node: Node) -> tuple[str, str]:
        """The document and the pointer or anchor that a node's `$ref` names."""
        file, _, pointer = node.value["$ref"].partition("#")
        return urljoin(node.document, file) if file else node.document, unquote(pointer)

    def target(self, node: Node) -> Node:
        url, pointer = self.address(node)
        root = self.load(url)
        value = root.value
        first, *steps = pointer.split("/")
        try:
            if first:
                value = self._anchored(root, first)
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            raise SpecError(f"The reference to {shown(url)}#{pointer} leads nowhere.") from None
        return root.inner(value)

    def follow(self, node: Node) -> Node:
        """What a chain of references ends in. A description beside a reference replaces the target's."""
        return self._follow(node, lambda key: key == "description")

    def merge(self, node: Node) -> Node:
        """For a path or an operation, where all that stands beside a reference counts."""
        return self._follow(node, lambda key: key != "$ref")

    def _follow(self, node: Node, is_kept: Callable[[str], bool]) -> Node:
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(node.value, dict) or "$ref" not in node.value:
                return node
            beside = node.inner({k: v for k, v in node.value.items() if is_kept(k) and v not in (None, "")})
            node = self.target(node)
            if beside.value and isinstance(node.value, dict):
                node = node.inner(node.value | beside.moved_to(node.document))
        raise SpecError("Its references go round in a circle.")

    def _anchored(self, root: Node, name: str) -> Any:
        if root.document not in self._anchors:
            self._anchors[root.document] = _anchors_in(root.value)
        first, *others = self._anchors[root.document][name]
        if any(other != first for other in others):
            raise SpecError(f"Several schemas in {shown(root.document)} have the $anchor {name!r}.")
        return first


def _anchors_in(document: Any) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    waiting: list[tuple[str, Any]] = [("", document)]
    while waiting:
        parent, value = waiting.pop()
        if isinstance(value, list):
            waiting.extend(("", each) for each in value)
        elif isinstance(value, dict):
            for key, inner in value.items():
                if key in ("$anchor", "$dynamicAnchor") and isinstance(inner, str):
                    found.setdefault(inner, []).append(value)
                elif key not in _DATA or parent in _NAMED:
                    waiting.append((key, inner))
    return found
