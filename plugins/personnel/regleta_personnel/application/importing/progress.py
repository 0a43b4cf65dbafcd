"""What a long import says while it works. A short one says nothing."""

from collections.abc import Callable

LONG = 10_000
"""In rows."""

ShowProgress = Callable[[str], None]


def counting_rows(show: ShowProgress) -> Callable[[int], None]:
    """Call the result with the number of rows read so far, as often as is handy."""
    shown = 0

    def count(rows: int) -> None:
        nonlocal shown
        if rows >= shown + LONG:
            shown = rows - rows % LONG
            show(f"Read {shown:,} rows")

    return count
