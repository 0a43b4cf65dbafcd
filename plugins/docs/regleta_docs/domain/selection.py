"""Which files of a folder belong to its collection, by globs like those of .gitignore."""

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from regleta_docs.domain.pages import page_path

_ANY_DEPTH = "**"
_DIGITS = re.compile(r"\d+")
# Shorter names are often one letter apart by chance.
_SHORTEST_MISSPELT = 4


class Selection:
    def __init__(self, include: Iterable[str] = (), exclude: Iterable[str] = ()) -> None:
        self._include = [_steps(glob) for glob in include]
        self._exclude = {glob: (_steps(glob), _steps(glob.casefold())) for glob in exclude}

    def excludes(self, path: str) -> bool:
        """In any letter case, so that a typo serves too little and never too much."""
        # As typed too, or `[!a-z]*` would not match a name with a capital.
        return any(
            _covers(typed, path) or _covers(folded, page_path(path.casefold()))
            for typed, folded in self._exclude.values()
        )

    def includes(self, path: str) -> bool:
        return not self._include or any(_covers(steps, path) for steps in self._include)

    def typos(self, served: Collection[str], left_out: Collection[str]) -> Iterator[tuple[str, str]]:
        """Each `exclude` entry that matches nothing but is a typo from what is served, and such a page."""
        for glob, (_, steps) in self._exclude.items():
            if any(map(Selection(exclude=[glob]).excludes, left_out)):
                continue
            names = {name for path in served for name in path.casefold().split("/")}
            for position, step in enumerate(steps):
                for name in sorted(name for name in names if _is_typo(step, name)):
                    meant = [*steps[:position], name, *steps[position + 1 :]]
                    yield from ((glob, path) for path in served if _covers(meant, path.casefold()))


def _is_typo(written: str, name: str) -> bool:
    """A page's name without its suffix, or one typo. Other digits, as in `2023` and `2024`, are none."""
    if "*" in written or written == name:
        return False
    stem = name.rpartition(".")[0]
    return written == stem or (
        abs(len(written) - len(name)) <= 1
        and len(stem or name) >= _SHORTEST_MISSPELT
        and _DIGITS.findall(written) == _DIGITS.findall(name)
        and not _less_a_letter(written).isdisjoint(_less_a_letter(name))
    )


def _less_a_letter(name: str) -> set[str]:
    """And the name itself. Two names that are one typo apart have one of these in common."""
    return {name[:position] + name[position + 1 :] for position in range(len(name) + 1)}


def _steps(glob: str) -> list[str]:
    names = page_path(glob).replace("\\", "/").rstrip("/").split("/")
    return [_ANY_DEPTH, *names] if len(names) == 1 else [name for name in names if name not in ("", ".")]


def _covers(steps: list[str], path: str) -> bool:
    """Whether the glob matches the path or a folder above it."""
    names = path.split("/")
    depths = {0}
    for step in steps:
        if step == _ANY_DEPTH:
            depths = set(range(min(depths), len(names) + 1))
        else:
            depths = {n + 1 for n in depths if n < len(names) and fnmatchcase(names[n], step)}
        if not depths:
            return False
    return True
