"""Phone numbers. The less that a number looks like one, the more its label has to say so."""

import re
from collections import defaultdict
from collections.abc import Iterator

import phonenumbers
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from regleta.features.guard.detection.passage import Label, Passage, Span

_FEWEST_DIGITS, _MOST_DIGITS = 7, 15
_LONGEST = 32
# Large countries whose numbers are often written with no leading zero to tell them by.
_REGIONS = ("US", "CN", "ES", "IT", "BR", "MX", "RU", "PL", "PT", "CO", "GR", "CL")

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
        text, last = passage.text, 0
        for at, run in passage.numbers:
            label = passage.label(at)
            start, end = at, at + len(run)
            if opening := _OPENING.match(passage.backwards(at, 4)):
                start -= opening.end()
                if text[start] == "(" and ")" not in run:
                    start += 1
            if label is Label.NONE and (
                _LABEL_AFTER.match(text, end) or (last and _AND.fullmatch(text, last, start))
            ):
                label = Label.CALL
            if label is not Label.PHONE and label is not Label.CALL and start == at and run.isdigit():
                continue
            for first, last in self._within(passage, start, end, label):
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
        if "+" in written and _is_international(written, digits):
            return not passage.text[start - 1 : start].isdigit()
        if label is Label.PHONE:
            # Under this label, 612.345.678 and 22.12.34.56 are not what they look like.
            return written.count(".") > 1 or not _OTHER_NUMBER.fullmatch(written)
        if _OTHER_NUMBER.fullmatch(written.lstrip("+")) or not passage.stands_alone(start, end):
            return False
        if label is Label.CALL:
            return written != digits or 9 <= len(digits) <= 11
        if label is not Label.NONE or written == digits or len(digits) < 8:
            return False
        if written.startswith("00") and _is_valid("+" + written[2:], None):
            return True
        if _NORTH_AMERICAN.fullmatch(written):
            return True
        if _NATIONAL.fullmatch(written):
            return "(" in written or (9 <= len(digits) <= 12 and written.count(".") != 1)
        return not _THOUSANDS.fullmatch(written) and any(
            _is_valid(digits, region) for region in self._regions_by_grouping.get(_grouping(written), ())
        )


def _is_international(written: str, digits: str) -> bool:
    if not any(int(digits[:length]) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE for length in (1, 2, 3)):
        return False
    if digits[0] == "0" or _OTHER_NUMBER.fullmatch(written[1:]):
        # Domain records write +1.4155550132, and a latitude is +40.712776.
        return len(digits) > 10 and _is_valid(written, None)
    # A long number counts even if it is not in service: numbering plans change, and people mistype.
    return len(digits) > 10 or _is_valid(written, None) or len(_grouping(written)) > 3


def _is_valid(written: str, region: str | None) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(written, region))
    except phonenumbers.NumberParseException:
        return False


def _grouping(written: str) -> tuple[int, ...]:
    return tuple(map(len, _GROUP.findall(written)))
