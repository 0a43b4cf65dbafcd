"""Following `$ref`, within a document and between documents."""

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from regleta_openapi.domain.addresses import shown
from regleta_openapi.domain.errors import SpecError

_LONGEST_CHAIN = 50


class Node(NamedTuple):
    value: Any
    document: str
    """The URL that its references are relative to."""

    def inner(self, value: Any) -> "Node":
        return Node(value, self.document)


class References:
    def __init__(self, load: Callable[[str], Node]) -> None:
        self._load = load

    def address(self, node: Node) -> tuple[str, str]:
        """The document and the pointer that a node's `$ref` names."""
        file, _, pointer = node.value["$ref"].partition("#")
        return urljoin(node.document, file) if file else node.document, unquote(pointer)

    def target(self, node: Node) -> Node:
        url, pointer = self.address(node)
        root = self._load(url)
        value = root.value
        first, *steps = pointer.split("/")
        try:
            if first:
                raise KeyError(first)
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            raise SpecError(f"The reference to {shown(url)}#{pointer} leads nowhere.") from None
        return root.inner(value)

    def follow(self, node: Node) -> Node:
        """What a chain of references ends in. A description beside a reference replaces the target's."""
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(node.value, dict) or "$ref" not in node.value:
                return node
            description = node.value.get("description")
            node = self.target(node)
            if description and isinstance(node.value, dict):
                node = node.inner(node.value | {"description": description})
        raise SpecError("Its references go round in a circle.")
