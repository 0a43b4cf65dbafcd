"""OpenAPI's schemas as JSON Schema for a request, with what they refer to under `$defs`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from regleta.text import unaccented
from regleta_openapi.domain.http import SpecError
from regleta_openapi.domain.keywords import Schema, add_note, is_pattern, is_true, or_null, plain_keywords
from regleta_openapi.domain.references import Node, References

# Model providers take 64 characters, and a number may follow.
_LONGEST = 60

_HOLD_ONE = frozenset(
    {"items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames"}
    | {"contains", "not", "if", "then", "else"}
)
_HOLD_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_HOLD_MAP = frozenset({"properties", "patternProperties", "dependentSchemas"})
_OWN = frozenset({"properties", "discriminator"})


def safe(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_-]+", text):
        return text
    return re.sub(r"[^A-Za-z0-9-]+", "_", unaccented(text, all_marks=True)).strip("_")


class Names:
    """Names that every client accepts, each given out once."""

    def __init__(self, taken: Iterable[str] = (), longest: int | None = _LONGEST) -> None:
        self._uses = dict.fromkeys(taken, 1)
        self._longest = longest

    def take(self, *candidates: str) -> str:
        """The first candidate that is free, or else the last one with a number."""
        for candidate in candidates:
            name = stem = safe(candidate)[: self._longest] or "value"
            if name not in self._uses:
                break
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 1
        return name


class Schemas:
    """Each shared schema is converted once, however many tools use it."""

    def __init__(self, references: References, root: Node) -> None:
        self.references = references
        self.version = str(root.value.get("openapi", "2.0"))[:3]
        self._root = root
        self._subtypes: dict[str, dict[int, list[tuple[str, Node]]]] = {}
        self.dropped: list[str] = []
        """The constraints that were left out for want of a usable number."""
        self._unused = Names()
        self._names: dict[tuple[str, str], str] = {}
        self._sources: dict[str, Node] = {}
        self._converted: dict[str, tuple[Schema, set[str]]] = {}

    def inline(self, node: Node, needs: set[str]) -> Schema:
        """Like `convert`, but shows what a bare reference leads to, which spares a model the look-up."""
        source = _as_dict(node.value)
        if source.keys() - {"description"} != {"$ref"}:
            return self.convert(node, needs)
        return self.convert(self.references.target(node), needs) | plain_keywords(source, self.dropped)

    def convert(self, node: Node, needs: set[str], read_only: frozenset[str] = frozenset()) -> Schema:
        """`needs` gains the name of each definition that the schema refers to."""
        source = node.value
        if not isinstance(source, dict):
            return {"not": {}} if source is False else {}
        if "properties" in source or "required" in source or "allOf" in source:
            read_only |= self.read_only(node)
        schema = plain_keywords(source, self.dropped)
        for key, value in source.items():
            if key == "$ref":
                needs.add(name := self._name(node))
                schema[key] = f"#/$defs/{name}"
            elif key in _HOLD_ONE:
                schema[key] = value if isinstance(value, bool) else self.convert(node.inner(value), needs)
            elif key in _HOLD_LIST and isinstance(value, list) and value:
                inherited = read_only if key == "allOf" else frozenset()
                schema[key] = [self.convert(node.inner(each), needs, inherited) for each in value]
            elif key in _HOLD_MAP and isinstance(value, dict):
                schema[key] = {
                    name: self.convert(node.inner(each), needs)
                    for name, each in value.items()
                    if name not in read_only and (key != "patternProperties" or is_pattern(name))
                }
        if "discriminator" in source and (added := self.subtype_fields(node, needs)):
            schema["properties"] = schema.get("properties", {}) | added
        # Generators close each class of a hierarchy, which would refuse the fields of all the others.
        if schema.get("additionalProperties") is False and self._discriminated(node):
            del schema["additionalProperties"]
        if required := [name for name in required_names(source) if name not in read_only]:
            schema["required"] = required
        return or_null(schema) if is_true(source.get("nullable") or source.get("x-nullable")) else schema

    def definitions(self, needs: set[str]) -> dict[str, Schema]:
        """The named definitions, and all that they refer to in turn."""
        found: dict[str, Schema] = {}
        waiting = list(needs)
        while waiting:
            if (name := waiting.pop()) not in found:
                if name not in self._converted:
                    inner: set[str] = set()
                    target = self.references.target(self._sources[name])
                    self._converted[name] = self.convert(target, inner), inner
                found[name], inner = self._converted[name]
                waiting.extend(inner)
        return dict(sorted(found.items()))

    def parts(self, node: Node) -> Iterator[Node]:
        """A schema, and all that it takes in through `$ref` and `allOf`."""
        seen: set[int] = set()
        waiting = [node]
        while waiting:
            part = waiting.pop()
            if isinstance(part.value, dict) and id(part.value) not in seen:
                seen.add(id(part.value))
                yield part
                waiting.extend(map(part.inner, reversed(part.value.get("allOf") or ())))
                if "$ref" in part.value:
                    waiting.append(self.references.target(part))

    def properties(self, node: Node) -> Iterator[tuple[str, Node]]:
        for part in self.parts(node):
            for name, value in _as_dict(part.value.get("properties")).items():
                yield name, part.inner(value)

    def read_only(self, node: Node) -> frozenset[str]:
        """The properties that only the API writes."""
        return frozenset(
            name
            for name, member in self.properties(node)
            if any(is_true(part.value.get("readOnly")) for part in self.parts(member))
        )

    def subtype_fields(self, node: Node, needs: set[str]) -> dict[str, Schema]:
        """The fields that subtypes add to a schema with a discriminator, each saying when it applies."""
        subtypes = list(self.subtypes(node))
        inherited = {name for name, _ in self.properties(node)} if subtypes else set()
        found: dict[str, dict[int, tuple[Node, list[str]]]] = {}
        for condition, subtype in subtypes:
            left_out = inherited | self.read_only(subtype)
            for name, member in self.properties(subtype):
                if name not in left_out:
                    found.setdefault(name, {}).setdefault(id(member.value), (member, []))[1].append(condition)
        fields = {}
        for name, members in found.items():
            choices = [
                add_note(self.convert(member, needs), f"For {' or '.join(conditions)}.")
                for member, conditions in members.values()
            ]
            fields[name] = {"anyOf": choices} if len(choices) > 1 else choices[0]
        return fields

    def subtypes(self, node: Node) -> Iterator[tuple[str, Node]]:
        """Each with the discriminator's value that selects it. A union lists its own, so it has none here."""
        base = self._discriminated(node)
        if base is None or base.value.keys() & {"oneOf", "anyOf"}:
            return
        rule = base.value["discriminator"]
        key, mapping = (
            (rule, {}) if isinstance(rule, str) else (rule.get("propertyName"), rule.get("mapping"))
        )
        # Past the references and wrappers, to the schema that is meant.
        head = next(part for part in self.parts(node) if part.value.keys() & _OWN or _has_several(part))
        documents = dict.fromkeys((self._root.document, base.document))
        derived = [subtype for url in documents for subtype in self._subtypes_in(url).get(id(head.value), ())]
        found = {id(subtype.value): (name, subtype) for name, subtype in derived}
        for value, to in (mapping or {}).items():
            named = self._root.inner({"$ref": f"#/components/schemas/{to}"})
            # An entry that leads nowhere is no reason to lose the operation.
            with suppress(SpecError):
                is_name = to in _named_schemas(self._root)
                subtype = self.references.target(named if is_name else base.inner({"$ref": to}))
                if head.value is base.value or id(subtype.value) in found:
                    found[id(subtype.value)] = value, subtype
        yield from ((f"{key} `{value}`", subtype) for value, subtype in found.values())

    def _discriminated(self, node: Node) -> Node | None:
        return next(
            (it for it in self.parts(node) if isinstance(it.value.get("discriminator"), dict | str)), None
        )

    def _subtypes_in(self, document: str) -> dict[int, list[tuple[str, Node]]]:
        """The named schemas of a document, by the id of each schema that they extend."""
        if document not in self._subtypes:
            derived = self._subtypes[document] = {}
            root = self.references.load(document)
            for name, value in _named_schemas(root).items():
                with suppress(SpecError):
                    for part in islice(self.parts(root.inner(value)), 1, None):
                        derived.setdefault(id(part.value), []).append((name, root.inner(value)))
        return self._subtypes[document]

    def _name(self, node: Node) -> str:
        address = self.references.address(node)
        if address not in self._names:
            url, pointer = address
            last = (pointer or re.sub(r"\.\w+$", "", url.partition("?")[0])).rpartition("/")[2]
            self._names[address] = name = self._unused.take(last)
            self._sources[name] = node
        return self._names[address]


def required_names(source: Schema) -> list[str]:
    names = source.get("required")
    return list(dict.fromkeys(map(str, names))) if isinstance(names, list) else []


def _has_several(part: Node) -> bool:
    return len(part.value.get("allOf") or ()) > 1


def _named_schemas(root: Node) -> dict[str, Any]:
    document = _as_dict(root.value)
    return _as_dict(_as_dict(document.get("components")).get("schemas") or document.get("definitions"))


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
