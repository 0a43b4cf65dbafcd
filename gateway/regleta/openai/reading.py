"""Reads a tool's JSON Schema into forms."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

from regleta.openai.forms import (
    TYPES,
    Array,
    Choice,
    Encoded,
    Form,
    NotStrict,
    Record,
    Scalar,
    Schema,
    as_json,
    choices_in,
    joined,
    type_of,
)
from regleta.openai.unfolding import (
    OBJECT_KEYWORDS,
    Case,
    Unfolder,
    describe,
    invites_more,
    is_closed,
    is_tuple,
    part,
    quote,
    required_by,
    schemas_of_property,
    tags_of,
    types_of,
    values_of,
)
from regleta.openai.writing import check_level

WRAPPER = "arguments"

_OBJECT = {"type": "object"}


class Reader:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._unfolder = Unfolder(root)
        # By the identity of the schemas that they come from. That is what ends a recursion.
        self._records: dict[frozenset[int | str], Record | None] = {}
        self._arrays: dict[frozenset[int], Array] = {}
        self._scalars: dict[str, Scalar] = {}

    def read(self) -> tuple[Record, bool, str]:
        """The root; whether it is a wrapper, since a root may not be a union; and what is said of it."""
        found = self._unfolder.cases([self._root])
        if len(found) != 1 or values_of(found[0]) is not None:
            if (choice := self._choice([self._root, _OBJECT], 2)).forms:
                return Record({WRAPPER: choice}, {WRAPPER}), True, ""
        elif "object" in (types_of(found[0]) or TYPES) and (record := self._record(found[0], 1)):
            return record, False, describe(found[0], self._unfolder)
        raise NotStrict("no object satisfies its schema")

    def _choice(self, schemas: Iterable[object], level: int) -> Choice:
        found = self._unfolder.cases(schemas)
        shared = set.intersection(*({id(schema) for schema in case} for case in found)) if found else set()
        offered = [(form, case) for case in found for form in self._forms(case, level)]
        choice = Choice()
        if found:
            choice.description = describe((s for s in found[0] if id(s) in shared), self._unfolder)
        as_text = _ambiguous([form for form, _ in offered], self._unfolder)
        types: set[str] = set()
        quoted, remarks = [], []
        for form, case in offered:
            said = describe((schema for schema in case if id(schema) not in shared), self._unfolder)
            if form in as_text:
                types |= as_text[form]
                quoted.append(quote(case, self._unfolder))
                remarks.append(said)
            else:
                choice.forms[form] = " Or: ".join(filter(None, (choice.forms.get(form), said)))
        if types:
            matching = f", matching {' or '.join(dict.fromkeys(quoted))}" if all(quoted) else " of any kind"
            choice.forms[Encoded(frozenset(types))] = joined([*remarks, f"JSON text: a value{matching}."])
        return choice

    def _forms(self, case: Case, level: int) -> Iterator[Form]:
        self._unfolder.spend_on(case)
        if (values := values_of(case)) is not None:
            yield from self._listed(values)
        elif (types := types_of(case)) is None:
            yield Encoded(frozenset(TYPES))
        else:
            yield from filter(None, (self._form(name, case, level) for name in types))

    def _listed(self, values: list[Any]) -> Iterator[Form]:
        by_type: dict[str, list[Any]] = {}
        for value in values:
            by_type.setdefault(type_of(value), []).append(value)
        for name, group in by_type.items():
            if name in ("object", "array"):
                yield Encoded(frozenset({name}))
            else:
                yield self._scalar(name, None if name == "null" else group)

    def _scalar(self, name: str, values: list[Any] | None = None) -> Scalar:
        return self._scalars.setdefault(as_json([name, values]), Scalar(name, values))

    def _form(self, name: str, case: Case, level: int) -> Form | None:
        if name == "array":
            return self._array(case, level)
        if name != "object":
            return self._scalar(name)
        if is_closed(case) or any(part(schema, "properties", dict) for schema in case):
            return self._record(case, level)
        return Encoded(frozenset({"object"}))

    def _array(self, case: Case, level: int) -> Array | Encoded:
        items = [schema["items"] for schema in case if schema.get("items") is not None]
        if is_tuple(case) or not self._unfolder.cases(items):
            return Encoded(frozenset({"array"}))
        key = frozenset(map(id, items))
        if key not in self._arrays:
            check_level(level)
            array = self._arrays[key] = Array()
            array.items = self._choice(items, level + 1)
            if not array.items.forms:
                raise NotStrict("no value satisfies the items of one of its arrays")
        return self._arrays[key]

    def _record(self, case: Case, level: int) -> Record | None:
        tags = tags_of(case)
        case = list({id(schema): schema for schema in case if OBJECT_KEYWORDS & schema.keys()}.values())
        key = tags | frozenset(map(id, case))
        if key in self._records:
            return self._records[key]
        check_level(level)
        required = [name for schema in case for name in required_by(schema)]
        declared = [name for schema in case for name in part(schema, "properties", dict)]
        record = self._records[key] = Record(required={*required, *tags.intersection(declared)})
        for name in dict.fromkeys(declared + required):
            self._unfolder.spend(len(case))
            if (choice := self._choice(schemas_of_property(case, name), level + 1)).forms:
                record.fields[name] = choice
            elif name in record.required:
                self._records[key] = None
                return None
        if invites_more(case):
            self._add_rest(record, case)
        return record

    def _add_rest(self, record: Record, case: Case) -> None:
        record.rest = "additional_properties"
        while record.rest in record.fields:
            record.rest += "_"
        rules: Case = [
            {k: s[k] for k in ("additionalProperties", "patternProperties") if k in s} for s in case
        ]
        matching = quote(
            [rule for rule in rules if any(v not in (True, {}) for v in rule.values())], self._unfolder
        )
        said = f"JSON text: an object with any further properties{matching and ', matching '}{matching}."
        record.fields[record.rest] = Choice({Encoded(frozenset({"object"})): said})


def _ambiguous(forms: list[Form], unfolder: Unfolder) -> dict[Form, frozenset[str]]:
    """The members of a union that could not be told apart, so share one JSON text, with their types.

    Were `{}` allowed both as a string and as an object's text, nobody could say which was meant.
    """
    found: dict[Form, frozenset[str]] = {form: form.types for form in forms if isinstance(form, Encoded)}
    alike: dict[frozenset[str] | None, list[Form]] = {}
    for form in dict.fromkeys(forms):
        if isinstance(form, Record | Array):
            alike.setdefault(frozenset(form.fields) if isinstance(form, Record) else None, []).append(form)
    for names, group in alike.items():
        encoding = {form for form in group if len(group) > 1 and _holds_text(form, unfolder)}
        for pair in combinations(group, 2) if encoding else ():
            unfolder.spend(len(names or ()) + 1)
            if encoding.intersection(pair) and not _tagged_apart(*pair):
                found |= dict.fromkeys(pair, frozenset({"array" if names is None else "object"}))
    if found:
        strings = (f for f in forms if isinstance(f, Scalar) and f.type == "string" and f.values is None)
        found |= dict.fromkeys(strings, frozenset({"string"}))
    return found


def _holds_text(start: Form, unfolder: Unfolder) -> bool:
    pending, seen = [start], {start}
    while pending:
        inner = {form for choice in choices_in(pending.pop()) for form in choice.forms}
        unfolder.spend(len(inner))
        pending += inner - seen
        seen |= inner
    return any(isinstance(form, Encoded) for form in seen)


def _tagged_apart(one: Form, other: Form) -> bool:
    if not (isinstance(one, Record) and isinstance(other, Record)):
        return False
    tags = ((_tags(one.fields[name]), _tags(other.fields[name])) for name in one.fields)
    return any(ours and theirs and ours.isdisjoint(theirs) for ours, theirs in tags)


def _tags(choice: Choice) -> set[object]:
    """The values of a field that has only listed ones."""
    lists = [form.values for form in choice.forms if isinstance(form, Scalar) and form.values]
    return {value for values in lists for value in values} if len(lists) == len(choice.forms) else set()
