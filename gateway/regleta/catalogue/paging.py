"""Pages of a list, with cursors that any process can continue and that survive a change to the list."""

import base64
from collections.abc import Callable, Sequence
from typing import TypeVar

from regleta.errors import InvalidCursor

Item = TypeVar("Item")


def page_of(
    items: Sequence[Item], name_of: Callable[[Item], str], cursor: str | None, size: int
) -> tuple[Sequence[Item], str | None]:
    """The page at `cursor`, and the cursor of the next one."""
    start = _resume(items, name_of, cursor) if cursor else 0
    end = start + size
    if end >= len(items):
        return items[start:], None
    return items[start:end], base64.urlsafe_b64encode(f"{end}:{name_of(items[end])}".encode()).decode()


def _resume(items: Sequence[Item], name_of: Callable[[Item], str], cursor: str) -> int:
    try:
        digits, name = base64.urlsafe_b64decode(cursor).decode().split(":", 1)
        position = int(digits)
    except ValueError:
        raise InvalidCursor from None
    if position < 0:
        raise InvalidCursor
    if position < len(items) and name_of(items[position]) == name:
        return position
    return next((index for index, item in enumerate(items) if name_of(item) == name), position)
