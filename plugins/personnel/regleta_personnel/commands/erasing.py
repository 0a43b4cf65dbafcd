"""What `regleta personnel erase` asks, does and prints."""

import sys
from datetime import datetime

from typer import confirm, echo

from regleta import MountContext, RegletaError
from regleta_personnel.commands.actions import local_staff
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import PersonnelError, quoted
from regleta_personnel.settings import Settings

_IDS_NAMED = 20
_OUT_OF_REACH = (
    "backups and exports, and a database server's own logs",
    "the gateway's audit, and answers that agents already have",
    "a mention that is not their name, email, phone or id, such as a nickname",
)


def erase_person(context: MountContext[Settings], employee_id: str, *, confirmed: bool) -> None:
    employee_id = employee_id.strip()
    with local_staff(context, "Nobody was erased.") as staff:
        if not confirmed and sys.stdin.isatty():
            name = staff.store.name_of(employee_id)
            who = f"{quoted(employee_id)}, {quoted(name)}," if name else quoted(employee_id)
            if not confirm(f"Erase {who} and their history for good?"):
                raise RegletaError("Nobody was erased.")
        erased = staff.store.erase(employee_id, Author("admin", datetime.now().astimezone()))
        try:
            staff.store.compact()
        except PersonnelError as error:
            raise RegletaError(
                f"They are erased, but the store's unused space may still hold their data. {error} "
                "Run this command again to clear it."
            ) from error
    if erased is None:
        echo(f"{quoted(employee_id)} was erased already.")
    else:
        echo(f"Erased {quoted(employee_id)} from {context.name}. Changes in their history: {erased.changes}.")
        if others := sorted(erased.mentioned_by):
            more = f" and {len(others) - _IDS_NAMED} more" if len(others) > _IDS_NAMED else ""
            named = ", ".join(map(quoted, others[:_IDS_NAMED]))
            echo(f"Removed them, as a manager or a mention, from: {named}{more}.")
    source = (
        "the next import, which brings them back if its file lists them"
        if context.settings.source == "local"
        else "the HR backend, which keeps them until they are erased there"
    )
    echo("\n  ".join(["This does not reach:", *_OUT_OF_REACH, source]))
