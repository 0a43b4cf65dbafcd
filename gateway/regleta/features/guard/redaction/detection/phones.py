"""Phone numbers. The less that a number looks like one, the more its label has to say so."""

import re
from collections import defaultdict
from collections.abc import Iterator

import phonenumbers
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from regleta.features.guard.redaction.detection.passage import IDENTIFIERS, Label, Passage, Span

_FEWEST_DIGITS, _MOST_DIGITS = 7, 15
_LONGEST = 32
# Large countries whose numbers are often written with no leading zero to tell them by.
_REGIONS = ("US", "CN", "ES", "IT", "BR", "MX", "RU", "PL", "PT", "CO", "GR", "CL")

_TELLING = (Label.PHONE, Label.CALL)
_DECISIVE = (Label.PHONE, Label.THING)

_GROUP = re.compile(r"\d+")
_WORD = re.compile(r"\S{7,}")
_OPENING = re.compile(r"\(?(?: ?\+\(?)?")
_EXTENSION = re.compile(r",? ?(?:x|ext\.?|extension) ?\d{1,6}\b", re.IGNORECASE)
_LABEL_AFTER = re.compile(
    r"[ (-]{1,3}(?:phone|mobile|cell|fax|office|home|work)\b(?! ?[\w:=])", re.IGNORECASE
)
_AND = re.compile(r"""["' ]*(?:[,;/]|or|and|ou?|oder)[\s"']*""")

_OTHER_NUMBER = re.compile(
    r"""[1-9]\d*\.\d{1,2} | \d{1,3}\.\d+                    # a decimal
    | (?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.|$|/\d\d?$)){4}  # an IP address
    | (?:1[5-9]|20)\d\d(?:\ ?[-/]\ ?|\ )(?:1[5-9]|20)\d\d   # two years
    | (?:19|20)\d\d([./-])[01]\d\1[0-3]\d                   # a date
    | [0-3]\d([./-])[0-3]\d\2\d\d(?:\ \d\d(?:[./-]\d\d)*)?
    """,
    re.VERBOSE,
)
_NORTH_AMERICAN = re.compile(
    r"(?<![\d.-])(?:(?:00)?1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}([.-])\d{3}\1)\d{4}(?![.-]?\d)"
)
_NATIONAL = re.compile(
    r"""(?:\d\ ?)?\((?:0\d{1,4}|\d{2,3})\)[ -]?\d{2,5}(?:[ .-]?\d{2,4}){1,3}  # (020) 7946 0958
    | (?!\d{5}-\d{4}$|\d{3}-\d\d-\d{4}$|0\d{3}-(?:19|20)\d\d-)  # not a ZIP code, an SSN or a reference
      0[1-9]\d{0,3}(?:\ ?[/-]\ ?|[ .])\d{2,8}(?:[ .-]\d{2,5}){0,3}  # 020 7946 0958
    """,
    re.VERBOSE,
)
# A country's code with no plus.
_WITH_COUNTRY = re.compile(
    r"00[1-9]\d{0,2}(?:[ .-][\d ()]+|[.-][\d.-]+)|[17] \d{3} \d{3} \d{4}"
    r"|[1-9]\d([ .])\d{2,4}\1(?:\d{6,8}|\d{3,4}\1\d{4})"
)
_THOUSANDS = re.compile(r"\d{1,3}(?:[ .]\d{3})+(?:\.\d\d)?")


class Phones:
    def __init__(self) -> None:
        self._regions_by_grouping: dict[tuple[int, ...], set[str]] = defaultdict(set)
        for region in _REGIONS:
            for kind in (PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE):
                if example := phonenumbers.example_number_for_type(region, kind):
                    written = phonenumbers.format_number(example, PhoneNumberFormat.NATIONAL)
                    self._regions_by_grouping[_grouping(written)].add(region)

    def find(self, passage: Passage) -> Iterator[Span]:
        text, last, listed = passage.text, 0, False
        for at, run, label in passage.numbers:
            start, end = at, at + len(run)
            if text[at - 1] in "(+ " and (opening := _OPENING.match(passage.backwards(at, 4))):
                start -= opening.end()
                if text[start] == "(" and ")" not in run:
                    start += 1
            if label not in _DECISIVE and (
                _LABEL_AFTER.match(text, end) or (listed and _AND.fullmatch(text, last, start))
            ):
                label = Label.CALL
            is_unmarked = run.isdigit() or (len(run) < 11 and run[0] != "0")
            if is_unmarked and start == at and label not in _TELLING:
                continue
            for first, last in self._within(passage, start, end, label):
                # A label goes for a whole list, but in a row the next number is another column's.
                listed = label in _TELLING
                extension = _EXTENSION.match(text, last)
                yield first, extension.end() if extension else last

    def _within(self, passage: Passage, start: int, end: int, label: Label) -> Iterator[Span]:
        text = passage.text
        if end - start <= _LONGEST and self._is_phone(passage, start, end, label):
            yield start, end
            return
        if text.find(" ", start, end) < 0:
            return
        # Spaces also stand between one number and the next.
        if label is Label.PHONE or text[start] == "+":
            cut = min(end, start + _LONGEST)
            while (cut := text.rfind(" ", start, cut)) > start:
                if self._is_phone(passage, start, cut, label):
                    yield start, cut
                    break
        if label is not Label.THING:
            for pattern in (_NORTH_AMERICAN, _WORD):
                for match in pattern.finditer(text, start, end):
                    if len(match[0]) <= _LONGEST and self._is_phone(passage, *match.span(), Label.NONE):
                        yield match.span()

    def _is_phone(self, passage: Passage, start: int, end: int, label: Label) -> bool:
        written = passage.text[start:end]
        digits = "".join(_GROUP.findall(written.replace("(0)", "")))
        if not _FEWEST_DIGITS <= len(digits.removeprefix("00")) <= _MOST_DIGITS:
            return False
        if written == f"+ {digits}" or written.count("/") > 1:  # A sum, or a list.
            return label is Label.PHONE
        if "+" in written and _is_international(written, digits):
            return not passage.text[start - 1 : start].isdigit()
        if label is Label.PHONE:
            # Under this label, 612.345.678 and 22.12.34.56 are not what they look like.
            return written.count(".") > 1 or not _OTHER_NUMBER.fullmatch(written)
        if _OTHER_NUMBER.fullmatch(written.lstrip("+")) or not passage.stands_alone(start, end):
            return False
        if label is Label.CALL:
            is_plain = written == digits or _THOUSANDS.fullmatch(written)
            return not is_plain or 9 <= len(digits) <= 12
        if (label in IDENTIFIERS and "(" not in written) or written == digits or len(digits) < 8:
            return False
        if _NORTH_AMERICAN.fullmatch(written):
            return True
        if _NATIONAL.fullmatch(written):
            return "(" in written or (9 <= len(digits) <= 12 and written.count(".") != 1)
        if _THOUSANDS.fullmatch(written):
            return False
        if _WITH_COUNTRY.fullmatch(written) and len(digits) > 10:
            return _is_possible("+" + written.removeprefix("00"))
        regions = self._regions_by_grouping.get(_grouping(written), ())
        return any(_is_valid(digits, region) for region in regions)


def _is_international(written: str, digits: str) -> bool:
    if not any(int(digits[:length]) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE for length in (1, 2, 3)):
        return False
    if digits[0] == "0" or _OTHER_NUMBER.fullmatch(written[1:]):
        # Domain records write +1.4155550132, and a latitude is +40.712776.
        return len(digits) > 10 and _is_valid(written, None)
    # A long number counts even if it is not in service: numbering plans change, and people mistype.
    if len(digits) > 10:
        return True
    is_amount = written[1:] == digits or _THOUSANDS.fullmatch(written[1:])
    return _is_valid(written, None) if is_amount else len(digits) > 7


def _is_possible(written: str) -> bool:
    return phonenumbers.is_possible_number_string(written, "ZZ")


def _is_valid(written: str, region: str | None) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(written, region))
    except phonenumbers.NumberParseException:
        return False


def _grouping(written: str) -> tuple[int, ...]:
    return tuple(map(len, _GROUP.findall(written)))
