"""The id of a new employee, in the style of those that there are."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from itertools import count

_NUMBERED = re.compile(r"(?P<prefix>[^0-9]*)(?P<digits>[0-9]{1,200})")


def next_id(ids: Iterable[str], managers: Container[str | None]) -> str:
    """After 0099 comes 0100. Where no id is a number, after E-07 comes E-08; failing that, 1.

    The id of a manager who is yet to be imported is passed over, or a newcomer would get their reports.
    """
    prefix, last = _last(ids)
    following = (prefix + str(number).zfill(len(last)) for number in count(int(last) + 1))
    return next(each for each in following if each not in managers)


def _last(ids: Iterable[str]) -> tuple[str, str]:
    numbered = list(filter(None, map(_NUMBERED.fullmatch, ids)))
    prefixes = Counter(match["prefix"] for match in numbered)
    if not prefixes:
        return "", "0"
    prefix = "" if "" in prefixes else max(sorted(prefixes), key=prefixes.__getitem__)
    last = max(
        (match["digits"] for match in numbered if match["prefix"] == prefix),
        key=lambda digits: (int(digits), len(digits)),
    )
    return prefix, last
