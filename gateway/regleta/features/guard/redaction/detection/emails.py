"""Email addresses, in any script."""

import re
from collections.abc import Iterator

from regleta.features.guard.redaction.detection.passage import Passage, Span

# Thai, Japanese, Chinese and Korean put no space after an address, so a change of script ends it.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Accents and the vowel signs of Indian scripts, which `\w` leaves out.
_MARKS = "\u0300-\u036f\u0900-\u0dff"
_SPACED = rf"(?:[^\W{_UNSPACED}]|[{_MARKS}-])"

# Each address is found by its "@", and the part before that is matched backwards.
_DOMAIN = re.compile(
    rf"@(?:(?:{_SPACED}{{1,63}}+\.){{1,8}}(?:xn--[a-z0-9-]{{2,59}}|(?:[^\W\d_{_UNSPACED}]|[{_MARKS}]){{2,24}})"
    rf"|(?:[\w-]{{1,63}}+\.){{1,8}}(?:[A-Za-z]{{2,24}}|[{_UNSPACED}]{{2,4}}))"
)
_MAILBOX = re.compile(rf"""(?:{_SPACED}|[+%]|[.'’&](?={_SPACED}))+|[\w.+-]+|"[^"@,:\n]+"(?!\w)""")
_LONGEST_MAILBOX = 64

# logo@2x.png, and git@example.com:team/repo.
_NOT_A_DOMAIN = re.compile(r"@\d(?:\.\d)?x\.\w+|.*\.(?:png|jpe?g|gif|svg|webp|js|css|json|service)")
_REMOTE_PATH = re.compile(r":[\w.~-]*/")
# The user and password of a URL, backwards.
_IN_URL = re.compile(r"[\w.:%+~!$*@-]*//:")


def emails(passage: Passage) -> Iterator[Span]:
    for domain in _DOMAIN.finditer(passage.text):
        before = passage.backwards(domain.start(), _LONGEST_MAILBOX)
        mailbox = _MAILBOX.match(before)
        if mailbox and not (
            _NOT_A_DOMAIN.fullmatch(domain[0])
            or _REMOTE_PATH.match(passage.text, domain.end(), domain.end() + _LONGEST_MAILBOX)
            or _IN_URL.match(before)
        ):
            yield domain.start() - mailbox.end(), domain.end()
