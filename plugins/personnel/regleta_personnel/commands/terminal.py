"""Output for a terminal, which would obey the control characters in someone's text."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from typer import echo

from regleta_personnel.domain.editing import Change

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressLine:
    """On a terminal, one line with a running clock, which is wiped afterwards. In a pipe, a line a step."""

    def __init__(self) -> None:
        self._live: Progress | None = None

    def show(self, step: str) -> None:
        if not sys.stderr.isatty():
            echo(f"{step}...", err=True)
            return
        if self._live is None:
            self._live = _start_live_line()
        self._live.update(self._live.task_ids[0], description=step)

    def wipe(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def people(count: int) -> str:
    return f"{count} {'person' if count == 1 else 'people'}"


def changed_fields(change: Change) -> Iterator[str]:
    for name, (old, new) in change.fields.items():
        yield f"  {printable(name)}: {_value(old)} -> {_value(new)}"


def _value(text: str | None) -> str:
    return "none" if text is None else repr(text)


def _start_live_line() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
    live = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    live.add_task("", total=None)
    live.start()
    return live
