"""Active people whom a full list of the staff lacks: how such a list is known, and what becomes of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from regleta_personnel.application.importing.lists import CODED_FIELDS
from regleta_personnel.application.importing.records import Record
from regleta_personnel.application.importing.table import Findings
from regleta_personnel.application.ports import ImportTransaction
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import PUBLIC_FIELDS, Employee, PersonnelError, quoted

Missing = Literal["left", "keep"]

_MAX_NAMED = 20
# More people than this are not "a few changes".
_FEW = 25
# A full export may leave out those who have a leaving date, and give managers by name.
_DESCRIBING = frozenset({*PUBLIC_FIELDS, "salary", "birth_date"} - {"id", "left_on", "manager_id"})
_MARK = " --missing left"


@dataclass(frozen=True)
class Absence:
    """How a file compares with the people who were active before it."""

    missing: Sequence[Employee]
    created_by_agents: Sequence[Employee]
    """Absent too, but no file has ever listed them, so the HR system may not know of them yet."""
    listed: int
    is_full_list: bool

    @classmethod
    def find(
        cls,
        before: Mapping[str, Employee],
        after: Mapping[str, Employee],
        records: Mapping[str, Record],
        never_listed: Collection[str],
        today: date,
    ) -> "Absence":
        active = [person for person in before.values() if person.status(today) == "active"]
        absent = sorted((person for person in active if person.id not in records), key=lambda each: each.id)
        missing = [person for person in absent if person.id not in never_listed]
        staying = [each for each in active if each.id in records and not after[each.id].has_left(today)]
        given = next(iter(records.values())).values.keys()
        return cls(
            missing,
            [person for person in absent if person.id in never_listed],
            len(staying),
            _is_full_list(staying, len(missing), after, given),
        )

    def leavers(self, choice: Missing | None) -> Sequence[Employee]:
        """Those who are to be recorded as having left. Stops the import if that is for the user to say."""
        if not self.missing or choice == "keep":
            return []
        share = f"{len(self.missing):,} of the {len(self.missing) + self.listed:,} active people"
        if choice is None and self.is_full_list:
            raise PersonnelError(
                f"The file looks like a full list, but lacks {share}: {_named(self.missing)}.\n"
                "Add --missing left if they have left, or --missing keep if the file is partial. "
                "--missing left --dry-run names them all, and stores nothing."
            )
        # A script passes the option with every file, even one that was cut short.
        if choice == "left" and not self.is_full_list and self.listed <= len(self.missing):
            raise PersonnelError(
                f"--missing left is for a full list, and this file does not look like one: it lacks {share}. "
                "If they have left, import a file with their ids and leaving dates."
            )
        return self.missing if choice == "left" else []

    def notes(self, *, kept: bool) -> list[str]:
        notes = []
        if kept and self.missing:
            who = _named(self.missing) if len(self.missing) < self.listed else len(self.missing)
            notes.append(f"Active people who are not in this file, and were kept: {who}.")
        if self.is_full_list and self.created_by_agents:
            notes.append(f"Created by agents, in no file yet, and kept: {_named(self.created_by_agents)}.")
        return notes


def _is_full_list(
    staying: Sequence[Employee], missing: int, after: Mapping[str, Employee], fields: Collection[str]
) -> bool:
    listed = len(staying)
    if not listed or 10 * listed < listed + missing:
        return False
    known = [name for name in _DESCRIBING if any(getattr(person, name) is not None for person in staying)]
    is_wide = sum(name in fields for name in known) > max(len(known) / 2, 1)
    is_most = listed > missing
    # Two changes are most of a staff of three.
    if is_wide and (not missing or listed > max(missing, 2) or listed > _FEW):
        return True
    # A file of changes, or of a new column, has no reason to repeat people as they are.
    repeated = sum(after[person.id] == person for person in staying)
    repeats = 2 * repeated >= listed if is_most else 2 * repeated > listed
    return (is_wide or "name" in fields) and listed > 1 and repeats


def for_leavers(author: Author) -> Author:
    """So that the history tells a leaving date that was inferred from one that a file gave."""
    return replace(author, file=f"{author.file}{_MARK}")


def is_known_only_to_agents(history: Sequence[Change]) -> bool:
    namings = {f"{name}_name" for name in CODED_FIELDS}
    return history[0].action == "created" and all(
        change.author.file is None or namings & change.fields.keys() for change in history
    )


def bring_back(
    staff: dict[str, Employee],
    before: Mapping[str, Employee],
    records: Mapping[str, Record],
    is_full_list: bool,
    store: ImportTransaction,
    today: date,
    findings: Findings,
) -> None:
    """In a file with no leaving dates, undo the one that someone got only for being missing."""
    former = [key for key in records if key in before and before[key].has_left(today)]
    back = [key for key in former if not staff[key].has_left(today)]
    unstated = [key for key in former if is_full_list and "stated_status" not in records[key].values]
    for key, history in store.histories({*back, *unstated}).items():
        if _was_missing(history):
            staff[key] = replace(staff[key], left_on=None, stated_status=None)
    if still := [staff[key] for key in unstated if staff[key].has_left(today)]:
        findings.notes.append(f"Listed, but inactive until a file gives them a status: {_named(still)}.")


def _was_missing(history: Sequence[Change]) -> bool:
    """Whether someone has left only because a full list lacked them."""
    about_leaving = [change for change in history if change.fields.keys() & {"status", "left_on"}]
    return bool(about_leaving) and (about_leaving[-1].author.file or "").endswith(_MARK)


def _named(people: Sequence[Employee]) -> str:
    names = [quoted(f"{person.id} {person.name or ''}".strip()) for person in people[:_MAX_NAMED]]
    others = len(people) - len(names)
    return ", ".join(names) + (f" and {others:,} more" if others else "")
