"""Collections of Markdown pages, and queries for them, made from the test data."""

import json
import os
import random
import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import BenchError

LANGUAGES = {"en": "English", "es": "Spanish", "zh": "Chinese"}
_QUERIES = 200


@dataclass(frozen=True)
class Paragraph:
    text: str
    questions: list[str]


def xquad(language: str) -> list[Paragraph]:
    articles = json.loads(data_path(f"retrieval/xquad/xquad.{language}.json").read_bytes())["data"]
    return [
        Paragraph(paragraph["context"], [asked["question"] for asked in paragraph["qas"]])
        for article in articles
        for paragraph in article["paragraphs"]
    ]


class LargeManual:
    """Any number of pages, dealt from the sections of real manuals and from xquad's English paragraphs."""

    def __init__(self) -> None:
        self._spanish = _sections("fastapi-es")
        self._english = xquad("en")
        english = [f"## {each.questions[0]}\n\n{each.text}\n\n" for each in self._english]
        self._decks = (english, self._spanish, _sections("fastapi-zh"))

    def write(self, folder: Path, pages: int) -> int:
        """Gives the bytes written."""
        chance = random.Random(0)
        written = 0
        for number in range(pages):
            sections = chance.sample(self._decks[number % len(self._decks)], chance.randint(2, 12))
            # Names that no other page has make the vocabulary grow with the collection.
            names = " ".join(f"`option_{chance.getrandbits(32):x}`" for _ in range(5))
            file = folder / f"part-{number // 100}" / f"page-{number}.md"
            file.parent.mkdir(parents=True, exist_ok=True)
            written += file.write_bytes(f"{sections[0][1:]}{names}\n\n{''.join(sections[1:])}".encode())
        return written

    def queries(self) -> dict[str, list[str]]:
        chance = random.Random(0)
        spanish = "".join(self._spanish)
        words = re.findall(r"[^\W\d_]{4,}", spanish + " ".join(each.text for each in self._english))
        questions = [question for each in self._english for question in each.questions]
        sentences = re.findall(r"^[A-Z].{100,400}$", spanish, re.MULTILINE)
        return {
            "words": [" ".join(chance.sample(words, chance.randint(1, 3))) for _ in range(_QUERIES)],
            "questions": chance.sample(questions, _QUERIES),
            "long technical queries": chance.sample(sentences, _QUERIES),
        }


def _sections(manual: str) -> list[str]:
    files = sorted(data_path(f"markdown/{manual}").rglob("*.md"))
    parts = (re.split(r"^##+ ", file.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:] for file in files)
    return [f"## {section}\n" for sections in parts for section in sections]


def data_path(name: str) -> Path:
    path = Path(os.environ.get("REGLETA_TEST_DATA", ""), name)
    if not path.exists():
        raise BenchError(f"This suite needs {name}. Set REGLETA_TEST_DATA to the folder that holds it.")
    return path
