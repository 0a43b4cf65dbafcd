"""Finds secrets and personal data in plain text."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple, get_args

from regleta.errors import require_extra
from regleta.features.guard.redaction.detection.passage import Passage, Span, names_a_number
from regleta.features.guard.redaction.detection.text_tables import cells, may_hold_a_table
from regleta.settings.tables import Sensitive

# A regular expression holds the GIL while it searches, so a long text is read a piece at a time.
_PIECE = 128 * 1024
# Each piece is read with the words that lead up to it, and with the rest of a value that starts in it.
_BEFORE = 512
_AFTER = 16 * 1024

_LIBRARIES = {
    "secrets": "kingfisher_sdk",
    "cards": "stdnum",
    "ibans": "stdnum",
    "ssns": "stdnum",
    "phones": "phonenumbers",
}

_Detector = Callable[[Passage], Iterable[Span]]


class Finding(NamedTuple):
    start: int
    end: int
    kind: str


class Detectors:
    """Blocks while it loads the libraries that its kinds need. Any number of threads may then share it."""

    def __init__(self, kinds: Iterable[str]) -> None:
        ordered = sorted(set(kinds), key=get_args(Sensitive).index)
        check_installed(ordered)
        self._detectors = {kind: _load(kind) for kind in ordered}

    def find(self, text: str, name: str = "") -> list[Finding]:
        """In order, and not overlapping. `name` is the JSON key or the column that `text` is the value of."""
        return (
            self.find_all([(name, text)])[0] if name else self._with_tables(text, _merged(self._scan(text)))
        )

    def find_all(self, values: Sequence[tuple[str, str]]) -> list[list[Finding]]:
        """As `find` for each (name, text), and much quicker for many short ones."""
        found = self._find_named(values)
        for index, (_, text) in enumerate(values):
            if may_hold_a_table(text):
                found[index] = self._with_tables(text, found[index])
        return found

    def _with_tables(self, text: str, found: list[Finding]) -> list[Finding]:
        """Adds what only the header of a table in the text gives away."""
        if not (telling := list(cells(text, cache(self._is_telling)))):
            return found
        in_cells = self._find_named([(it.column, text[it.start : it.end]) for it in telling])
        more = (
            Finding(cell.start + start, cell.start + end, kind)
            for cell, findings in zip(telling, in_cells, strict=True)
            for start, end, kind in findings
        )
        return _merged([*found, *more])

    def _is_telling(self, column: str) -> bool:
        if "secrets" not in self._detectors:
            return names_a_number(column)
        from regleta.features.guard.redaction.detection.secrets import names_a_secret

        return names_a_number(column) or names_a_secret(column)

    def _find_named(self, values: Sequence[tuple[str, str]]) -> list[list[Finding]]:
        # The semicolon keeps one value's last words from being read as the next one's label.
        lines = [f"{name}: {text}\n;" for name, text in values]
        starts = [0, *accumulate(map(len, lines))]
        found: list[list[Finding]] = [[] for _ in values]
        for start, end, kind in _merged(self._scan("".join(lines))):
            # A private key may be a list of lines: each of them is then a finding.
            for index in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
                name, text = values[index]
                offset = starts[index] + len(name) + len(": ")
                within = Finding(max(start - offset, 0), min(end - offset, len(text)), kind)
                if within.start < within.end:
                    found[index].append(within)
        if "secrets" in self._detectors:
            from regleta.features.guard.redaction.detection.secrets import secret_fields

            for index in secret_fields(values):
                found[index] = [Finding(0, len(values[index][1]), "secrets")]
        return found

    def _scan(self, text: str) -> Iterator[Finding]:
        for at in range(0, len(text), _PIECE):
            offset = max(at - _BEFORE, 0)
            passage = Passage(text[offset : at + _PIECE + _AFTER])
            for kind, detect in self._detectors.items():
                for start, end in detect(passage):
                    if at <= offset + start < at + _PIECE:
                        yield Finding(offset + start, offset + end, kind)


def check_installed(kinds: Iterable[str] = _LIBRARIES) -> None:
    for kind in kinds:
        if kind in _LIBRARIES:
            require_extra("redact", f"Redacting {kind}", _LIBRARIES[kind])


def _load(kind: str) -> _Detector:
    match kind:
        case "secrets":
            from regleta.features.guard.redaction.detection.secrets import Secrets

            return Secrets().find
        case "phones":
            from regleta.features.guard.redaction.detection.phones import Phones

            return Phones().find
        case "emails":
            from regleta.features.guard.redaction.detection.emails import emails

            return emails
        case _:
            from regleta.features.guard.redaction.detection.numbers import cards, ibans, ssns

            return {"cards": cards, "ibans": ibans, "ssns": ssns}[kind]


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """Findings that overlap become one, of the kind that starts first, so that no part of either is left."""
    merged: list[Finding] = []
    for finding in sorted(findings, key=lambda each: each.start):
        if not merged or finding.start >= merged[-1].end:
            merged.append(finding)
        elif finding.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=finding.end)
    return merged
