"""The failures that the plugin expects."""

_LONGEST_ECHO = 60


class PersonnelError(Exception):
    """A failure whose message names the cause and may be shown as it is."""


class UnknownEmployee(PersonnelError):
    def __init__(self, employee_id: str) -> None:
        super().__init__(f"No employee has the id {quoted(employee_id)}. Search by name to find the id.")


def quoted(text: str) -> str:
    """`text` as it may be repeated in a message: escaped, and cut if it is long."""
    return repr(text if len(text) <= _LONGEST_ECHO else text[:_LONGEST_ECHO] + "…")
