"""The failures that Regleta expects, and the wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from heapq import nlargest
from importlib.util import find_spec

# JSON-RPC keeps -32768 to -32000 for itself.
UNAVAILABLE = -31000
TIMED_OUT = -31001
LIMITED = -31002
PENDING = -31003
DENIED = -31004

_LONGEST_ECHO = 200


class RegletaError(Exception):
    """A failure whose message is all that a person needs, so it is shown with no traceback."""


class ConfigError(RegletaError):
    """The settings are wrong."""


class CallFailed(RegletaError):
    """The gateway could not complete a call. A tool's caller gets it as an `isError` result."""

    def __init__(self, message: str, code: int = UNAVAILABLE, *, reason: str | None = None) -> None:
        """The audit keeps the `reason`, which the caller is not told, or else the message."""
        super().__init__(message)
        self.code = code
        self.reason = reason


class Refused(CallFailed):
    """The gateway chose not to run a call: it is `LIMITED`, `PENDING` or `DENIED`."""


class CallError(RegletaError):
    """A tool that was called with `context.call` failed, or was refused."""

    def __init__(self, message: str, outcome: str = "error") -> None:
        super().__init__(message)
        self.outcome = outcome
        """One of `error`, `denied`, `limited`, `pending` and `cancelled`."""


class NotFound(RegletaError):
    """An admin named something that is not there."""


class Conflict(RegletaError):
    """An admin's change came too late: what it is about has changed meanwhile."""


class Forbidden(RegletaError):
    """This agent may not make that change."""


class InvalidCursor(RegletaError):
    def __init__(self) -> None:
        super().__init__("The cursor is not one that this gateway gave. List again from the start.")


def require_extra(extra: str, needed_by: str, *modules: str) -> None:
    """Raises a `ConfigError` if one of the extra's modules is not installed. It imports none."""
    if not all(map(find_spec, modules)):
        raise ConfigError(
            f"{needed_by} needs a library. Install regleta's `{extra}` extra: regleta[{extra}]."
        )


def quoted(text: str) -> str:
    """`text` as it may be repeated in a message: escaped, and cut if it is long."""
    return repr(text if len(text) <= _LONGEST_ECHO else text[:_LONGEST_ECHO] + "…")


def nearest(wrong: str, known: Iterable[str]) -> str | None:
    wanted = wrong[:_LONGEST_ECHO].casefold()
    folded = {name.casefold(): name for name in known}
    # difflib takes seconds over thousands of similar URIs, so it only sees the likeliest.
    pairs = {wanted[start : start + 2] for start in range(len(wanted) - 1)}
    likeliest = nlargest(50, folded, key=lambda name: (sum(map(name.__contains__, pairs)), -len(name)))
    matches = get_close_matches(wanted, likeliest, n=1)
    return folded[matches[0]] if matches else None


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name; empty when nothing is close."""
    match = nearest(wrong, known)
    return f" Did you mean {match!r}?" if match else ""


def sole(error: BaseException) -> BaseException:
    """The first real exception inside the groups that task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def reason(error: BaseException) -> str:
    """Why something failed, in one line."""
    error = sole(error)
    text = " ".join(str(error).split())
    if isinstance(error, RegletaError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
