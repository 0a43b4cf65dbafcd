"""Payment cards, IBANs and US social security numbers: each has a shape, and a check that it must pass."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial

from stdnum import iban, luhn, numdb
from stdnum.us import ssn

from regleta.features.guard.redaction.detection.passage import SHORTEST_ISSUED_CARD, Label, Passage, Span

_CARD = re.compile(
    r"(?<!\d)(?=(\d{12,19}|\d{4}([ .-]|  | - )(?:\d{6}\2\d{4,5}|\d{4}\2\d{4}(?:\2\d{1,4})?))(\2\d{3})?(?!\d))"
)
# The schemes' prefixes, at their usual lengths.
_ISSUED = re.compile(
    r"""4\d{15}                                            # Visa
    | (?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}  # Mastercard
    | 3[47]\d{13}                                          # American Express
    | 3(?:0[0-5]|[689]\d)\d{11}                            # Diners Club
    | 35(?:2[89]|[3-8]\d)\d{12}                            # JCB
    | (?:6011|64[4-9]\d|6[25]\d\d)\d{12}                   # Discover, UnionPay
    | 220[0-4]\d{12}                                       # Mir
    """,
    re.VERBOSE,
)
_NOT_DIGITS = str.maketrans("", "", " .-")

_SSN = re.compile(r"(?<!\d)\d{3}([ .-]?)\d\d\1\d{4}(?!\d)")

# Found by its check digits, as digits are rarer than letters.
_IBAN = re.compile(r"[0-9](?<=[A-Za-z]{2}.)(?<![A-Za-z0-9]...)\d")


def cards(passage: Passage) -> Iterator[Span]:
    id_fields = cache(partial(_id_fields, passage))
    for at, run, label in passage.numbers:
        if len(run) < 12 or (run.isdigit() and not _ISSUED.fullmatch(run) and label is not Label.CARD):
            continue
        taken = 0
        for match in _CARD.finditer(run):
            start = match.start()
            # Three more digits may end a long number, or be the security code.
            for end in (match.end(3), match.end(1)):
                if taken <= start < end and _is_card(passage, at + start, run[start:end], id_fields):
                    yield at + start, at + end
                    taken = end


def _is_card(passage: Passage, start: int, written: str, id_fields: Callable[[], set[str]]) -> bool:
    digits = written.translate(_NOT_DIGITS)
    label = passage.label(start)
    if label is Label.CARD:
        return luhn.is_valid(digits) and len(set(digits)) > 1
    if digits == written:
        likely = label not in (Label.ID, Label.THING) and bool(_ISSUED.fullmatch(digits))
    else:
        likely = bool(_ISSUED.fullmatch(digits[:16])) or (len(digits) == 16 and digits[0] in "56")
    if not (likely and luhn.is_valid(digits)):
        return False
    if digits != written:
        # Only its start is looked at, as a security code may be joined to its end.
        return passage.stands_alone(start, start)
    return passage.stands_alone(start, start + len(written)) and passage.lead(start) not in id_fields()


def _id_fields(passage: Passage) -> set[str]:
    """What leads up to columns of ids: every card passes the Luhn check, but only one id in ten."""
    checks = defaultdict(list)
    for at, run, _ in passage.numbers:
        if SHORTEST_ISSUED_CARD <= len(run) <= 19 and run.isdigit():
            checks[passage.lead(at)].append(luhn.is_valid(run))
    return {lead for lead, passed in checks.items() if len(passed) >= 8 and sum(passed) < len(passed) / 3}


def ssns(passage: Passage) -> Iterator[Span]:
    for at, run, _ in passage.numbers:
        if len(run) < 9 or (len(run) > 9 and run.isdigit()):
            continue
        for match in _SSN.finditer(run):
            start, end = at + match.start(), at + match.end()
            label = passage.label(start)
            if label is Label.SSN or (
                (match[1] == "-" or (match[1] == " " and match[0] == run))
                and label is not Label.THING
                and passage.stands_alone(start, end)
                and ssn.is_valid(match[0].translate(_NOT_DIGITS))
            ):
                yield start, end


def ibans(passage: Passage) -> Iterator[Span]:
    text = passage.text
    for match in _IBAN.finditer(text):
        start = match.start() - 2
        shape = _iban_shape(text[start : start + 2].upper())
        if shape and (whole := shape.match(text, start)) and iban.is_valid(whole[0], check_country=False):
            yield whole.span()


@cache
def _iban_shape(country: str) -> re.Pattern[str] | None:
    # The registry gives the account's parts, as in "4!a6!n8!n". Their length tells where an IBAN ends.
    parts = numdb.get("iban").info(country)[0][1].get("bban")
    if not parts:
        return None
    length = 4 + sum(map(int, re.findall(r"\d+", parts)))
    return re.compile(rf"(?:[ -]?[A-Za-z0-9]){{{length}}}(?![A-Za-z0-9])")
