"""Lists of departments and jobs, which say what the codes in a staff file stand for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePath
from typing import Any, NamedTuple

from regleta_personnel.application.importing.headers import NAME_PARTS, header_key, header_words, meanings
from regleta_personnel.application.importing.records import Record, read_texts, without_zeros
from regleta_personnel.application.importing.table import Column, Findings
from regleta_personnel.application.ports import ImportTransaction
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import Employee, PersonnelError, quoted

_CODE_WORDS = "id code no num number nr nummer key codigo cod clave numero codice"
_NAME_WORDS = """name description desc title nombre descripcion bezeichnung nom libelle intitule nome
    descricao descrizione naam omschrijving"""
_PERSONAL = frozenset({"id", "name", *NAME_PARTS, "email", "birth_date"})


class _Kind(NamedTuple):
    field: str
    noun: str
    subjects: str
    """What headers call one."""
    plurals: str
    """What files are called."""
    other_names: str

    def headers(self, words: str) -> set[str]:
        pairs = product(self.subjects.split(), words.split())
        return {key for subject, word in pairs for key in (subject + word, word + subject)}

    def names_file(self, file: str) -> bool:
        return not set(header_words(PurePath(file).stem)).isdisjoint(self.plurals.split())


_KINDS = (
    _Kind(
        "department",
        "department",
        "department dept departamento depto abteilung abteilungs departement service setor dipartimento "
        "reparto afdeling afdelings",
        "departments depts departamentos abteilungen departements services setores dipartimenti reparti "
        "afdelingen",
        "dname",
    ),
    _Kind(
        "title",
        "job",
        "job jobtitle title position puesto cargo stelle stellen funktion funktions poste fonction "
        "emploi funcao mansione functie",
        "jobs titles positions puestos cargos stellen postes mansioni functies",
        "designation",
    ),
)
CODED_FIELDS = tuple(kind.field for kind in _KINDS)


@dataclass(frozen=True)
class CodeList:
    field: str
    noun: str
    codes: Column
    labels: Column

    def read(self, findings: Findings) -> dict[str, str]:
        """Each code's name."""
        codes, labels = read_texts(self.codes, findings), read_texts(self.labels, findings)
        names: dict[str, str] = {}
        for row in self.codes.row_numbers:
            if row not in codes or row not in labels:
                empty = self.labels if row in codes else self.codes
                findings.error(
                    row, f"The cell is empty. If the row is no {self.noun}, delete it.", empty.header
                )
            elif (name := names.setdefault(codes[row], labels[row])) != labels[row]:
                problem = f"An earlier row calls {quoted(codes[row])} {quoted(name)}. Keep one."
                findings.error(row, problem, self.codes.header)
        return names


@dataclass(frozen=True)
class ListReport:
    noun: str
    names: int
    people: int
    """How many have one of its names for the first time."""
    unnamed: Sequence[str]
    """What people have in its field that no list names."""
    findings: Findings


def find_list(
    columns: Sequence[Column], mapped: Mapping[str, str], file: str, staff: Mapping[str, Employee]
) -> CodeList | None:
    """None if the file is of people."""
    if chosen := _chosen_list(columns, mapped):
        return chosen
    if _PERSONAL.intersection(mapped.values()):
        return None
    for kind, found in _candidates(columns, file):
        if header_key(found.codes.header) in kind.headers(_CODE_WORDS):
            if found.labels.distinct.isdisjoint(person.name for person in staff.values()):
                return found
        elif found.labels.is_unique() and _is_list_under_bare_id(kind, found, file, staff):
            return found
    return None


def _chosen_list(columns: Sequence[Column], mapped: Mapping[str, str]) -> CodeList | None:
    by_key = {header_key(column.header): column for column in columns}
    chosen = {field: by_key.get(header_key(header)) for header, field in mapped.items()}
    for kind in _KINDS:
        targets = f"{kind.noun}_code", f"{kind.noun}_name"
        codes, labels = map(chosen.get, targets)
        if codes and labels:
            return CodeList(kind.field, kind.noun, codes, labels)
        if chosen.keys() & targets:
            known = ", ".join(quoted(column.header) for column in columns)
            raise PersonnelError(f"A list needs --map for both {' and '.join(targets)}, among {known}.")
    return None


def _candidates(columns: Sequence[Column], file: str) -> Iterator[tuple[_Kind, CodeList]]:
    """Files with a column of codes and one of names, and with nothing else that only a person has."""
    keys = {header_key(column.header): column for column in columns}
    for kind in _KINDS:
        own_names = {*kind.headers(_NAME_WORDS), *kind.subjects.split(), kind.other_names}
        codes = _first(keys, kind.headers(_CODE_WORDS)) or _first(keys, _CODE_WORDS.split())
        labels = _first(keys, own_names) or _first(keys, _NAME_WORDS.split())
        if not codes or not labels:
            continue
        others = [column for column in columns if column not in (codes, labels)]
        # A table of departments may have an id of its own beside their codes.
        own_id = keys.get("id") if kind.names_file(file) else None
        if any(_is_personal(column) for column in others if column is not own_id):
            continue
        # `Name, Department ID` says where people work.
        if header_key(labels.header) not in own_names and columns.index(labels) < columns.index(codes):
            continue
        # So do rows that agree on the code and its name, and differ in something else.
        rows = set(zip(codes.texts, labels.texts, *(column.texts for column in others), strict=True))
        if len(rows) == len({row[:2] for row in rows}):
            yield kind, CodeList(kind.field, kind.noun, codes, labels)


def _is_personal(column: Column) -> bool:
    return any(
        meaning.field in _PERSONAL or (meaning.field == "hired_on" and not meaning.loose)
        for meaning in meanings(column.header)
    )


def _first(columns: Mapping[str, Column], keys: Collection[str]) -> Column | None:
    return next((column for key, column in columns.items() if key in keys), None)


def _is_list_under_bare_id(kind: _Kind, found: CodeList, file: str, staff: Mapping[str, Employee]) -> bool:
    """`id,name` may head either, so the file's name and the stored staff must tell."""
    ids = found.codes.distinct
    if any(
        staff[key].name == name
        for key, name in zip(found.codes.texts, found.labels.texts, strict=True)
        if key in staff
    ):
        return False
    is_named = kind.names_file(file)
    if is_named and ids.isdisjoint(staff):
        return True
    in_use = {getattr(person, kind.field) for person in staff.values()} - {None}
    if is_named or (2 * len(ids & in_use) > len(in_use) and not ids <= staff.keys()):
        codes, labels = found.codes.header, found.labels.header
        raise PersonnelError(
            f"The file may list {kind.noun}s or people. For {kind.noun}s, add "
            f"--map {quoted(f'{codes}={kind.noun}_code')} --map {quoted(f'{labels}={kind.noun}_name')}. "
            f"For people, add --map {quoted(f'{codes}=id')}."
        )
    return False


def import_list(
    found: CodeList,
    staff: Mapping[str, Employee],
    store: ImportTransaction,
    author: Author,
    findings: Findings,
    *,
    dry_run: bool,
) -> ListReport:
    listed = found.read(findings)
    findings.stop_on_errors()
    earlier = store.code_names(found.field)
    names = earlier | listed
    in_use = {value for person in staff.values() if (value := getattr(person, found.field))}
    renamed = _renamings(in_use, earlier, names, findings)
    values: dict[str, dict[str, Any]] = {old: {found.field: new} for old, new in renamed.items()}
    changed = [
        (person, replace(person, **new))
        for person in staff.values()
        if (new := values.get(getattr(person, found.field)))
    ]
    if not dry_run:
        store.save_code_names(found.field, names)
        store.rename(found.field, renamed, changed, author)
    unnamed = sorted(in_use - renamed.keys() - {*names.values()})
    return ListReport(found.noun, len(listed), len(changed), unnamed, findings)


def name_codes(records: Mapping[str, Record], field: str, names: Mapping[str, str]) -> None:
    given = {record.values.get(field) for record in records.values()}
    named = _names_of(filter(None, given), names)
    for record in records.values():
        if name := named.get(record.values.get(field, "")):
            record.values[field] = name


def _renamings(
    in_use: Collection[str], earlier: Mapping[str, str], names: Mapping[str, str], findings: Findings
) -> dict[str, str]:
    """What each code, and each name that an earlier list gave, is to read from now on."""
    successors = defaultdict(set)
    for code, name in earlier.items():
        successors[name].add(names[code])
    renamed = _names_of({*names, *in_use} - successors.keys(), names)
    for old, new in successors.items():
        if len(new) == 1:
            renamed[old] = new.pop()
        else:
            findings.notes.append(
                f"Several codes were called {quoted(old)}. Import the staff again to part them."
            )
    return {old: new for old, new in renamed.items() if old != new}


def _names_of(values: Iterable[str], names: Mapping[str, str]) -> dict[str, str]:
    """A spreadsheet may have dropped the zeros of 090 in either file. What is a name already stays."""
    unpadded, taken = {without_zeros(code): name for code, name in names.items()}, set(names.values())
    found = {value: names.get(value) or unpadded.get(without_zeros(value)) for value in values}
    return {value: name for value, name in found.items() if name and value not in taken}
