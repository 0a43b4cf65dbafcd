"""The `timeout` setting. It cancels the call, and the adapter then stops the database's work."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from regleta_sql.domain.errors import SqlError


@contextmanager
def deadline(seconds: float, advice: str) -> Iterator[None]:
    try:
        with anyio.fail_after(seconds):
            yield
    except TimeoutError:
        raise SqlError(f"The query was stopped at the timeout of {seconds:g} s. {advice}") from None
