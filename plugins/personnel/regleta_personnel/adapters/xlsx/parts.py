"""The XML parts of a workbook, parsed as they are unpacked."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from typing import NoReturn
from xml.parsers import expat
from zipfile import ZipFile

from regleta_personnel.domain.errors import PersonnelError

MAX_UNPACKED = 500_000_000

_MAX_ELEMENTS = 1_000_000
_MAX_DEPTH = 100
_CHUNK = 1 << 18
# How a workbook writes what XML cannot hold, and an underscore that would be taken for the same.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)

Attributes = dict[str, str]


class PartReader:
    """Calls `opened` and `closed` for each element, named without its prefix."""

    def __init__(self) -> None:
        self._depth = 0
        self._characters: list[str] = []

    def opened(self, name: str, attributes: Attributes) -> None: ...

    def closed(self, name: str, text: str) -> None: ...

    def steps(self, archive: ZipFile, part: str) -> Iterator[None]:
        """Pauses after each chunk, for a caller that wants only the start."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = _refuse_entities
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._characters.append
        with archive.open(part) as content:
            while chunk := content.read(_CHUNK):
                parser.Parse(chunk)
                yield
        parser.Parse(b"", True)

    def read(self, archive: ZipFile, part: str) -> None:
        deque(self.steps(archive, part), maxlen=0)

    def _start(self, name: str, attributes: Attributes) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError("its XML is nested too deeply")
        self._characters.clear()
        self.opened(name.partition(":")[2] if ":" in name else name, attributes)

    def _end(self, name: str) -> None:
        self._depth -= 1
        self.closed(name.partition(":")[2] if ":" in name else name, "".join(self._characters))


class _Elements(PartReader):
    def __init__(self, names: Collection[str]) -> None:
        super().__init__()
        self.names = names
        self.found: list[tuple[str, Attributes]] = []

    def opened(self, name: str, attributes: Attributes) -> None:
        if name in self.names:
            self.found.append((name, {key.rpartition(":")[2]: value for key, value in attributes.items()}))
            if len(self.found) > _MAX_ELEMENTS:
                raise PersonnelError(f"The workbook has more than {_MAX_ELEMENTS:,} styles or sheets.")


class _SharedStrings(PartReader):
    def __init__(self) -> None:
        super().__init__()
        self.strings: list[str] = []
        self._runs: list[str] = []

    def closed(self, name: str, text: str) -> None:
        if name == "t":
            self._runs.append(text)
        elif name == "rPh":
            # A guide to pronunciation, which is no part of the text.
            del self._runs[-1:]
        elif name == "si":
            self.strings.append(unescaped("".join(self._runs)))
            self._runs.clear()


def elements(archive: ZipFile, part: str, *names: str) -> list[tuple[str, Attributes]]:
    """The elements that have one of the names, in their order."""
    reader = _Elements(names)
    reader.read(archive, part)
    return reader.found


def shared_strings(archive: ZipFile, part: str) -> list[str]:
    reader = _SharedStrings()
    reader.read(archive, part)
    return reader.strings


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) if "_x" in text else text


def _refuse_entities(*_: object) -> NoReturn:
    raise ValueError("its XML declares a document type")
