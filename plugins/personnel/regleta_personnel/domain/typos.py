"""What counts as a slip of the keyboard."""

_SHORTEST = 3


def may_be_mistyped(word: str) -> bool:
    """A number with one other digit is another number, and a short word is one slip from too many."""
    return len(word) >= _SHORTEST and word.isalpha()


def one_slip_apart(typed: str, meant: str) -> bool:
    """One letter is wrong, missing or extra, or two neighbours have changed places."""
    if typed == meant or abs(len(typed) - len(meant)) > 1:
        return False
    shortest = min(len(typed), len(meant))
    at = next((n for n in range(shortest) if typed[n] != meant[n]), shortest)
    ours, theirs = typed[at:], meant[at:]
    return (
        ours[1:] in (theirs[1:], theirs)
        or ours == theirs[1:]
        or (ours[:2] == theirs[1::-1] and ours[2:] == theirs[2:])
    )
