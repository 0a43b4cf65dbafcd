"""A text made ready for the detectors: its long numbers, and what the words before each one call it."""

import re
from enum import Enum, auto
from functools import cached_property

Span = tuple[int, int]

# One character for one, so that offsets hold. "İ" is the only letter whose lower case is longer.
_PLAIN = {
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " "),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict(zip("＋－．（）＠：＝İ", "+-.()@:=I", strict=True)),
    **{chr(ord(zero) + digit): str(digit) for zero in "０\u0660\u06f0\u0966" for digit in range(10)},
}
_TYPESET = re.compile(f"[{''.join(_PLAIN)}]")

# Groups of digits with separators between, none of them part of a word or of a time of day.
# A pattern that opens with a set of characters is searched for much faster, so the look back comes second.
_GROUP_END = r"(?:(?![A-Za-z_]|:\d\d\b)|(?=[xX]\d|ext))"
_NUMBER = re.compile(
    r"[0-9](?=[0-9 ./()-]{6})(?<!\w.)(?!(?<=\d:.)\d\b)"
    # Amounts, dates and UUIDs fill whole tables, so they are passed over here, where it costs least.
    r"(?!\d*+\.\d\d?(?![\d ./()-])|(?<=[12])\d{3}-[01]\d-[0-3]\d(?:[^\d ./(-]| \d\d:))"
    r"(?<!\d{4}-.)(?<!-[0-9a-f]{4}-.)"
    rf"\d*+{_GROUP_END}"
    rf"(?>(?:[ ./-]| [/-] ?|- |  |[ -]?\(|\)[ .-]?\(?)\d++{_GROUP_END})*+",
    re.ASCII,
)
_DAY, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:19|20)\d\d"
_DATE = re.compile(rf"(?:{_YEAR}([./-]){_DAY}\1{_DAY}|{_DAY}([./-]){_DAY}\2{_YEAR})(?![./-]?\d)[ ()/-]*")
_SHORTEST = 7
SHORTEST_ISSUED_CARD = 14

# Matched backwards from a number: opening marks, then the words of its own clause or field.
_LEAD = re.compile(r"""[\s"'`*(\[+#\\]*+(?:[:=>|]["']?\d?)?([^\d\n,;:=!?{}<|，。]*)""")
_LEAD_LENGTH = 64
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")


class Label(Enum):
    NONE = auto()
    CARD = auto()
    SSN = auto()
    PHONE = auto()
    # A word such as "call", which often comes before a phone number and often does not.
    CALL = auto()
    # An id, a count or a time, which may be a person's.
    ID = auto()
    # An id too, but a card's number is often filed as one.
    ACCOUNT = auto()
    # The number of an order, a product or the like.
    THING = auto()


IDENTIFIERS = (Label.ID, Label.ACCOUNT, Label.THING)


def _words(spaced: str, unspaced: str = "(?!)") -> str:
    return rf"(?<![a-z])(?:{'|'.join(spaced.split())})(?![a-z])|{unspaced}"


_LABELS = {
    Label.CARD: _words(
        r"(?:credit|debit)?cards?(?:number|num|no)? cc cc(?:n|num|number) pan visa mastercard amex maestro"
        r" tarjeta carte carta cartão \w*karte(?:nnummer)?",
        "卡号|信用卡|银行卡|カード|카드|карт[аыу]",
    ),
    Label.SSN: _words(r"ssns? ss social\ssecurity socialsecurity(?:number)? seguro\ssocial itin"),
    Label.PHONE: _words(
        r"(?:tele|cell|home|work|mobile)?phones?(?:number|no)? tel tlf tfno ph mob mobile cell (?:tele)?fax"
        r" tel[eé]fono?s? telefon(?:e|nummer|u)? telefoon(?:nummer)? t[eé]l[eé]phone tél m[oó]vil celular"
        r" cellulare telemóvel portable handy mobil rufnummer puhelin whatsapp msisdn hotline helpline"
        r" landline caller\sid",
        "电话|電話|手机|手機|传真|携帯|전화|휴대폰|телефон|тел |هاتف",
    ),
    Label.CALL: _words(
        r"call(?:s|ed|ing|back)? dial(?:l?ed)? ring reach(?:ed|able)? contact(?:ed)? sms"
        r" (?:text|message)s?(?=\s(?:me|us|to|on|at)\b) voicemail"
        r" office desk (?:my|his|her|your|our|their)\s(?:\w+\s)?number"
        r" ll[aá]m[ae]\w* appel\w* anruf\w* rufen? erreich\w* chiam\w* lig(?:ue|ar) bel",
        "联系|致电|拨打|連絡|연락|звон",
    ),
    Label.ID: _words(
        r"ids? uid guid pk key ref reference seq sequence hash checksum nonce seed snowflake trace span"
        r" time timestamp ts epoch date"
        r" (?:created|updated|modified)(?:\sat)?"
        r" millis(?:econds)? micros nanos ms ns"
        r" offset count size bytes amount total balance price costs? salary revenue population code"
        r" zip postcode postal passport licen[cs]e"
    ),
    Label.ACCOUNT: _words(r"accounts? acct"),
    Label.THING: _words(
        r"order invoice ticket case sku part item product model serial imei isbn issn ean upc gtin barcode"
        r" tracking transaction txn batch build version pedido factura",
        "订单|编号",
    ),
}
_LABEL = re.compile("|".join(f"(?P<{label.name}>{words})" for label, words in _LABELS.items()))
# A word names a number if no more than this stands between them.
_JOINING = re.compile(r"(?: (?:number|num|no|nr|is|was|of|home|work))* ?")
# As in "call the shop on".
_LEADING_TO = re.compile(r"(?:\b(?:at|on|to|is|me|us|him|her|them|al|au|unter|op|para)|[^ -~]) ?$")


class Passage:
    def __init__(self, text: str) -> None:
        self.text = text if text.isascii() else _TYPESET.sub(lambda match: _PLAIN[match[0]], text)
        self._labels: dict[str, Label] = {}

    @cached_property
    def numbers(self) -> list[tuple[int, str, Label]]:
        """Each long run of digits and separators that may be more than an id, with its start and label."""
        found = []
        for match in _NUMBER.finditer(self.text):
            start, run = match.start(), match[0]
            is_bare = run.isdigit()
            if not is_bare and (date := _DATE.match(run)):
                start, run = start + date.end(), run[date.end() :]
            if len(run) >= _SHORTEST:
                label = self.label(start)
                may_be_a_card = label is Label.ACCOUNT and len(run) >= SHORTEST_ISSUED_CARD
                if may_be_a_card or not (is_bare and label in IDENTIFIERS) or self.text[start - 1] == "+":
                    found.append((start, run, label))
        return found

    def backwards(self, end: int, length: int) -> str:
        """What comes before `end`, last character first, as a pattern can only be matched forwards."""
        return self.text[end - length if end > length else 0 : end][::-1]

    def lead(self, start: int) -> str:
        """The words that lead up to `start`, backwards."""
        match = _LEAD.match(self.backwards(start, _LEAD_LENGTH))
        return match[1] if match else ""

    def label(self, start: int) -> Label:
        """What the nearest telling word before `start` says the value there is."""
        lead = self.lead(start)
        if lead not in self._labels:
            self._labels[lead] = _label(lead[::-1])
        return self._labels[lead]

    def stands_alone(self, start: int, end: int) -> bool:
        """Whether it is no part of something longer, such as a UUID, a decimal or `INV-2024-0001`."""
        before, after = self.text[max(start - 2, 0) : start], self.text[end : end + 2]
        return not (_JOINED.fullmatch(before[::-1]) or _JOINED.fullmatch(after))


_JOINED = re.compile(r"-[0-9A-Za-z]|\.[0-9]")


def words_of(name: str) -> str:
    """`homePhone` and `HOME_PHONE` both give "home phone"."""
    return _WORD_BREAK.sub(" ", name).lower()


def names_a_number(name: str) -> bool:
    """Whether bare digits under this name may be sensitive."""
    return _label(name) in (Label.CARD, Label.SSN, Label.PHONE)


def _label(lead: str) -> Label:
    words = words_of(lead)
    for match in reversed(list(_LABEL.finditer(words))):
        label = Label[str(match.lastgroup)]
        if label in (Label.CARD, Label.SSN) or _JOINING.fullmatch(words, match.end()):
            return label
        if label in (Label.PHONE, Label.CALL) and _LEADING_TO.search(words):
            return label
        if label is Label.PHONE:
            return Label.CALL
    return Label.NONE
