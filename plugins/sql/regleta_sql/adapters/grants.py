"""What both servers say when the account's grants do not uphold `hide_columns`."""

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden


def refuse_writing(hidden: Hidden, *, writable: bool) -> None:
    if hidden.columns and writable:
        raise SqlError(
            "On a server, hide_columns cannot go with writable, as a trigger or a constraint could give "
            "a hidden value away. Remove one of them."
        )


def tell_admin(remedies: list[str]) -> None:
    if remedies:
        raise SqlError(
            "hide_columns does not hold: the account can read a hidden column, or a view, generated column "
            "or function that may show one. Use an account that owns nothing and has no rights through a "
            f"role or on a whole database, and run as an admin: {' '.join(remedies)}"
        )


def refuse_agent(remedies: list[str]) -> None:
    """The remedies name what is hidden, so they are left out."""
    if remedies:
        raise SqlError(
            "Refused: the database's grants do not uphold the mount's `hide_columns` setting. "
            "An admin can see why with `regleta check`."
        )
