"""The zip archive that a Word or PowerPoint file is."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from regleta_docs.adapters.documents.formats import ConversionError

_LARGEST_XML_MB = 100
_OLE_SIGNATURE = bytes.fromhex("d0cf11e0a1b11ae1")


def read_parts(file: Path) -> dict[str, bytes]:
    """Each part by its name. Images, films and embedded files are not unpacked, and come empty."""
    with file.open("rb") as stream:
        signature = stream.read(len(_OLE_SIGNATURE))
        if not signature:
            raise ConversionError("it is empty")
        # Office wraps an encrypted file in the container of its older formats.
        if signature == _OLE_SIGNATURE:
            raise ConversionError(
                f"it is locked, or in an old format; save it as {file.suffix.lower()} with no password"
            )
        with zipfile.ZipFile(stream) as archive:
            xml = [part for part in archive.infolist() if part.filename.lower().endswith((".xml", ".rels"))]
            if any(part.flag_bits & 1 for part in xml):
                raise ConversionError("it is locked; save it with no password")
            if sum(part.file_size for part in xml) > _LARGEST_XML_MB * 2**20:
                raise ConversionError(f"it unpacks to more than {_LARGEST_XML_MB} MB; split it")
            return dict.fromkeys(archive.namelist(), b"") | {
                part.filename: archive.read(part) for part in xml
            }


def pack(parts: Mapping[str, bytes]) -> io.BytesIO:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stream
