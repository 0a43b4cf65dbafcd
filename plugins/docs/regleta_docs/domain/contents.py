"""The pages that a collection has at one moment, and their chapter numbers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from regleta_docs.domain.pages import Skipped, page_path

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")


def chapters(paths: Iterable[str]) -> dict[str, str]:
    """The chapter number, in two digits or more, of each top-level page that has a number to itself.

    Only Markdown counts, so that serving another format moves no URI, nor what a rule on one covers.
    """
    pages = (path for path in paths if "/" not in path and path.lower().endswith(MARKDOWN_SUFFIXES))
    numbers = {path: [int(n) for n in re.findall("[0-9]+", path)] for path in pages}
    leading = Counter(found[0] for found in numbers.values() if found)
    anywhere = Counter(number for found in numbers.values() for number in set(found))
    numbered = {}
    for path, found in numbers.items():
        # Leading numbers compete only with each other, or 07-oauth2.md would cost 02-models.md its place.
        own = [n for n in found[:1] if leading[n] == 1] or [n for n in found if anywhere[n] == 1]
        if own:
            numbered[path] = f"{own[0]:02}"
    return numbered


@dataclass(frozen=True, slots=True)
class Entry:
    """A page as it is listed."""

    path: str
    title: str
    chapter: str | None


@dataclass(frozen=True)
class Contents:
    titles: Mapping[str, str] = field(default_factory=dict)
    """Of every page that is served, by path."""
    stamps: Mapping[str, str] = field(default_factory=dict)
    """For each page, hidden or not, a text that changes whenever the page does."""
    skipped: Sequence[Skipped] = ()
    pending: Collection[str] = ()
    """The pages that have yet to be indexed, in their turn."""
    links: Mapping[str, str] = field(default_factory=dict)
    """For each page that is a link, its target's path."""
    unserved: Mapping[str, str] = field(default_factory=dict)
    """For each document in a format that is not served: the format's name, or its suffix if it has none."""
    hidden: frozenset[str] = frozenset()
    """The paths that `without` has taken out."""
    numbers: Mapping[str, str] | None = None
    """The chapters' numbers, where they are not to be worked out from `titles`."""

    def updated(
        self,
        titles: Mapping[str, str | None],
        stamps: Mapping[str, str],
        *,
        pending: Collection[str],
        skipped: Sequence[Skipped],
        links: Mapping[str, str],
        unserved: Mapping[str, str],
    ) -> Self:
        """With these pages' titles and stamps, and without those whose title is None.

        A part that is unchanged stays the same object, so that what was worked out from it can be kept.
        """
        new = replace(
            self,
            titles=_patched(self.titles, titles),
            stamps=_patched(
                self.stamps, {path: None if title is None else stamps[path] for path, title in titles.items()}
            ),
            pending=pending,
            skipped=self.skipped if skipped == self.skipped else skipped,
            links=self.links if links == self.links else links,
            unserved=self.unserved if unserved is self.unserved or unserved == self.unserved else unserved,
            numbers=None,
        )
        renumbered = any(
            "/" not in path and (title is None) == (path in self.titles) for path, title in titles.items()
        )
        return new if renumbered else replace(new, numbers=self._chapters)

    def lists_as(self, other: Self) -> bool:
        """Whether `updated` has changed nothing between the two but the pages' text."""
        return (
            self.titles is other.titles
            and self.skipped is other.skipped
            and self.links is other.links
            and self.unserved is other.unserved
        )

    def without(self, hidden: frozenset[str]) -> Self:
        """What is left for one caller. Every chapter keeps its number."""
        return replace(
            self,
            titles={path: title for path, title in self.titles.items() if path not in hidden},
            skipped=[each for each in self.skipped if each.path not in hidden],
            unserved={path: kind for path, kind in self.unserved.items() if path not in hidden},
            hidden=hidden,
            numbers={path: number for path, number in self._chapters.items() if path not in hidden},
        ).as_of(self)

    def as_of(self, whole: Self) -> Self:
        """One caller's part, brought up to date with a whole that lists the same."""
        pending = {path: None for path in whole.pending if path not in self.hidden}
        return replace(self, stamps=whole.stamps, pending=pending)

    def entries(self) -> list[Entry]:
        """Chapters first."""
        numbers = self._chapters
        paths = sorted(numbers, key=lambda path: int(numbers[path])) + sorted(self.titles.keys() - numbers)
        return [self._entry(path) for path in paths]

    def entry(self, path: str) -> Entry | None:
        path = page_path(path)
        return self._entry(path) if path in self.titles else None

    def chapter(self, number: str) -> Entry | None:
        return next((self._entry(path) for path, own in self._chapters.items() if own == number), None)

    def changed_since(self, old: Self) -> set[str]:
        """The paths of the pages that have come or gone, or have another text."""
        return _differing(old.stamps, self.stamps)

    def renumbered_since(self, old: Self) -> set[str]:
        return _differing(old._chapters, self._chapters)

    def _entry(self, path: str) -> Entry:
        return Entry(path, self.titles[path], self._chapters.get(path))

    @cached_property
    def _chapters(self) -> Mapping[str, str]:
        return chapters(self.titles) if self.numbers is None else self.numbers


def _patched(old: Mapping[str, str], changes: Mapping[str, str | None]) -> Mapping[str, str]:
    """None removes a key. With nothing to change, it is `old` itself."""
    if not (changes := {key: value for key, value in changes.items() if old.get(key) != value}):
        return old
    new = dict(old)
    for key, value in changes.items():
        if value is None:
            del new[key]
        else:
            new[key] = value
    return new


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    return set() if old is new else {key for key, _ in old.items() ^ new.items()}
