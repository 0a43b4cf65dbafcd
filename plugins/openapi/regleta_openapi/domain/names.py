"""Names that every client accepts, each given out once."""

import re
import unicodedata
from collections.abc import Iterable

# Model providers take 64 characters, and a number may follow.
_LONGEST = 60


def safe(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_-]+", text):
        return text
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9-]+", "_", letters).strip("_")


class Names:
    def __init__(self, taken: Iterable[str] = (), longest: int | None = _LONGEST) -> None:
        self._uses = dict.fromkeys(taken, 1)
        self._longest = longest

    def take(self, *wishes: str) -> str:
        """The first wish that is free, or else the last one with a number."""
        for wish in wishes:
            name = stem = safe(wish)[: self._longest] or "value"
            if name not in self._uses:
                break
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 1
        return name
