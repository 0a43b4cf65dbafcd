"""How large a staff list may be."""

from regleta_personnel.domain.errors import PersonnelError

MAX_BYTES = 100_000_000
MAX_ROWS = 500_000
MAX_COLUMNS = 500
MAX_CELLS = 25_000_000


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise PersonnelError(
            f"The file has more than {MAX_ROWS:,} rows, {MAX_COLUMNS} columns or {MAX_CELLS:,} cells. "
            "Split it."
        )
