"""`regleta personnel history`."""

from typer import echo

from regleta import MountContext
from regleta_personnel.commands.local import local_staff
from regleta_personnel.commands.terminal import changed_fields, printable
from regleta_personnel.domain.editing import Change
from regleta_personnel.domain.errors import quoted
from regleta_personnel.settings import Settings


def show_history(context: MountContext[Settings], employee_id: str | None, limit: int) -> None:
    with local_staff(context, "The history cannot be read.") as staff:
        changes = staff.store.history(employee_id, limit + 1)
    for change in changes[:limit]:
        echo("\n".join([_heading(change), *changed_fields(change)]))
    if not changes:
        echo(f"No changes are recorded{'' if employee_id is None else f' for the id {quoted(employee_id)}'}.")
    elif len(changes) > limit:
        echo("There are older changes. Raise --limit to see them.", err=True)


def _heading(change: Change) -> str:
    author = change.author
    when = author.at.astimezone().isoformat(" ", "seconds")
    source = f", importing {printable(author.file)}" if author.file else ""
    return f"{when} {printable(author.agent)} {change.action} {printable(change.employee_id)}{source}"
