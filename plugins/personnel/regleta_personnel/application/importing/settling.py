"""Names and managers can be given in two ways. Where a file has both, one is chosen."""

from collections.abc import Collection, Mapping

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import NAME_PARTS, header_key
from regleta_personnel.application.importing.names import in_any_order, is_partial, read_names
from regleta_personnel.application.importing.records import without_zeros
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.errors import quoted


def settle_name(fields: dict[str, Column], choices: Mapping[Column, str], findings: Findings) -> None:
    """Leave either the whole name or its parts."""
    whole = fields.get("name")
    parts = [part for part in NAME_PARTS if part in fields]
    if whole is None:
        if parts == ["first_name"] and header_key(fields["first_name"].header) == "nombres":
            fields["name"] = fields.pop("first_name")
        elif is_partial(parts):
            findings.notes.append(
                f"The file gives only {' and '.join(parts)}, which replaces nobody's stored name. "
                "If it should, add --map COLUMN=name."
            )
        return
    guessed = whole not in choices
    lacks_first = "last_name" in parts and "first_name" not in parts
    may_be_first = guessed and lacks_first and header_key(whole.header).startswith(("name", "nombre"))
    if may_be_first and not _includes(whole, fields["last_name"]):
        fields["first_name"] = fields.pop("name")
    elif guessed and {"first_name", "last_name"} <= {*parts} and _has_every_name(fields):
        del fields["name"]
    else:
        for part in parts:
            del fields[part]


def settle_manager(
    fields: dict[str, Column], choices: Mapping[Column, str], stored_ids: Collection[str], findings: Findings
) -> None:
    """Leave either the manager's id or their name. Ids win, unless they are not employees' ids."""
    by_id, by_name = fields.get("manager_id"), fields.get("manager")
    if by_id is None:
        return
    if by_id in choices or by_name in choices:
        fields.pop("manager" if by_id in choices else "manager_id", None)
        return
    ids = {*fields["id"].distinct, *stored_ids}
    if unknown := by_id.distinct - ids:
        unpadded = set(map(without_zeros, ids))
        unknown = frozenset(
            code for code in unknown if without_zeros(code.removesuffix(".0")) not in unpadded
        )
    known = len(by_id.distinct) - len(unknown)
    if by_name and known <= len(unknown) and (not by_id.values or _names_found(by_name, fields) > known):
        findings.notes.append(
            f"Managers were found by {quoted(by_name.header)}: {quoted(by_id.header)} has no employees' ids."
        )
        del fields["manager_id"]
    elif by_name:
        del fields["manager"]
    elif header_key(by_id.header) == "mgr" and any(" " in code for code in unknown):
        fields["manager"] = fields.pop("manager_id")


def _includes(whole: Column, surnames: Column) -> bool:
    names = whole.values
    return all(
        f" {surname} " in f" {names.get(row, '')} ".replace(",", " ")
        for row, surname in surnames.values.items()
    )


def _has_every_name(fields: Mapping[str, Column]) -> bool:
    """In a directory, some accounts have only the whole name."""
    return (
        fields["name"].values.keys() <= fields["first_name"].values.keys() | fields["last_name"].values.keys()
    )


def _names_found(managers: Column, fields: Mapping[str, Column]) -> int:
    labels = {*read_names(fields).values(), *(fields["email"].distinct if "email" in fields else ())}
    known = set(map(in_any_order, labels))
    return sum(in_any_order(name) in known for name in managers.distinct)
