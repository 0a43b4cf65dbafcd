"""Writes plain PDFs in Latin letters, for the benchmark and the tests."""

import textwrap
import zlib
from collections.abc import Sequence

PICTURE = "![]()"
"""A line that covers its page with a picture, as a scanner does. Text after it is invisible, as OCR's is."""

_SIZES = {"#": 24, "##": 17, "###": 14}
_BODY_SIZE = 10
_LINE_LENGTH = 100


def pdf(pages: Sequence[str], title: str = "") -> bytes:
    """Each line of a page is a paragraph, or a heading in the manner of Markdown."""
    kids = " ".join(f"{6 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/MediaBox[0 0 595 842]>>".encode(),
        b"<</Title%b>>" % _string(title),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        _stream(
            bytes(1000 * 1000),
            b"/Type/XObject/Subtype/Image/Width 1000/Height 1000/ColorSpace/DeviceGray/BitsPerComponent 8",
        ),
    ]
    for page in pages:
        resources = b"/Font<</F 4 0 R>>" + (b"/XObject<</I 5 0 R>>" if PICTURE in page else b"")
        contents = len(objects) + 2
        objects.append(b"<</Type/Page/Parent 2 0 R/Resources<<%b>>/Contents %d 0 R>>" % (resources, contents))
        objects.append(_stream(_drawn(page)))
    file, table = bytearray(b"%PDF-1.4\n"), b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    trailer = b"trailer\n<</Size %d/Root 1 0 R/Info 3 0 R>>\nstartxref\n%d\n" % (len(objects) + 1, len(file))
    return bytes(file + table + trailer + b"%%EOF\n")


def _drawn(page: str) -> bytes:
    steps, height = [], 800
    for paragraph in page.splitlines():
        if paragraph == PICTURE:
            steps.append(b"q 595 0 0 842 0 0 cm /I Do Q 3 Tr")
            continue
        hashes, _, heading = paragraph.partition(" ")
        size, text = (_SIZES[hashes], heading) if hashes in _SIZES else (_BODY_SIZE, paragraph)
        height -= size
        for line in textwrap.wrap(text, _LINE_LENGTH):
            height -= size + 2
            steps.append(b"BT /F %d Tf 50 %d Td %b Tj ET" % (size, height, _string(line)))
    return b"\n".join(steps)


def _string(text: str) -> bytes:
    return b"<%b>" % text.encode("cp1252", "replace").hex().encode()


def _stream(data: bytes, entries: bytes = b"") -> bytes:
    packed = zlib.compress(data)
    return b"<<%b/Filter/FlateDecode/Length %d>>\nstream\n%b\nendstream" % (entries, len(packed), packed)
