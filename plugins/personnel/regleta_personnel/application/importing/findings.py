"""What an import has to say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from regleta_personnel.domain.errors import PersonnelError, quoted

_LISTED = 20


class Finding(NamedTuple):
    row: int
    column: str
    text: str

    def __str__(self) -> str:
        return f"Row {self.row}{f', column {quoted(self.column)}' if self.column else ''}: {self.text}"


@dataclass
class Findings:
    """Errors are collected, not raised one by one, so that a file can be fixed in one go."""

    notes: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)

    def warn(self, row: int, text: str, column: str = "") -> None:
        self.warnings.append(Finding(row, column, text))

    def error(self, row: int, text: str, column: str = "") -> None:
        self.errors.append(Finding(row, column, text))

    def stop_on_errors(self) -> None:
        if self.errors:
            raise PersonnelError("\n  ".join(["The file has errors.", *listed(self.errors)]))


def listed(findings: Sequence[Finding]) -> list[str]:
    lines = [str(finding) for finding in sorted(findings)[:_LISTED]]
    return [*lines, f"And {len(findings) - _LISTED} more."] if len(findings) > _LISTED else lines
