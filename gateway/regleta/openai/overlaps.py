"""Finds the members of a union that the way back could not tell apart."""

from itertools import combinations

from regleta.openai.forms import Array, Choice, Encoded, Form, Record, Scalar, choices_in
from regleta.openai.unfolding import Unfolder


def confusable(forms: list[Form], unfolder: Unfolder) -> dict[Form, frozenset[str]]:
    """The forms that must share one JSON text, with their types.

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
