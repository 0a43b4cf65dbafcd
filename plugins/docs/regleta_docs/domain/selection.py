"""Which files of a folder belong to its collection, by globs like those of .gitignore."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from regleta_docs.domain.pages import page_path

_ANY_DEPTH = "**"


class Selection:
    def __init__(self, include: Iterable[str] = (), exclude: Iterable[str] = ()) -> None:
        self._include = [_steps(glob) for glob in include]
        self._exclude = [(_steps(glob), _steps(glob.casefold())) for glob in exclude]

    def excludes(self, path: str) -> bool:
        """In any letter case, so that a slip serves too little and never too much."""
        # As typed too, or `[!a-z]*` would not match a name with a capital.
        return any(
            _covers(typed, path) or _covers(folded, page_path(path.casefold()))
            for typed, folded in self._exclude
        )

    def includes(self, path: str) -> bool:
        return not self._include or any(_covers(steps, path) for steps in self._include)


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
