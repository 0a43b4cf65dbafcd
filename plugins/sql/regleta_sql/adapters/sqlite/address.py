"""From a `sqlite:` or `file:` URL to the name of its file."""

import re
from urllib.parse import unquote

from regleta_sql.adapters.url_options import POOLING, either, folded_names, read_options
from regleta_sql.domain.errors import SqlError

_MODES = {"ro": True, "rw": False, "rwc": False}
_READ_ONLY = folded_names("immutable query_only readonly")
# The file keeps its own journal mode, and foreign keys are always enforced.
_IGNORED = POOLING | folded_names("""
    uri cache cache_size check_same_thread detect_types busy_timeout journal journal_mode sync synchronous
    fk foreign_keys txlock loc parseTime time_format nolock
""")
_KNOWN = {"mode", *_READ_ONLY, *_IGNORED}
# One Go driver writes _pragma=busy_timeout(5000) for _busy_timeout=5000.
_PRAGMA = re.compile(r"(?<![^&])_pragma=(\w+)(?:\(|=|%28|%3D)(\w*)(?:\)|%29)?", re.IGNORECASE)


def file_name(scheme: str, rest: str, *, writable: bool) -> str:
    """`rest` follows the scheme's colon."""
    path, _, query = rest.partition("?")
    if scheme != "file" and path.startswith("//"):
        if not path.startswith("///"):
            raise SqlError("A SQLite URL has three slashes before its path, as in sqlite:///shop.db.")
        path = path.removeprefix("///")
    # JDBC and SQLAlchemy can wrap SQLite's own kind of URL.
    if scheme == "file" or path.startswith("file:"):
        path = re.sub(r"^//(?:localhost)?(?=/)", "", path.removeprefix("file:"))
    if path == ":memory:" or "mode=memory" in query:
        raise SqlError("A database in memory would be empty. Name a file, or leave url out for the sample.")
    for option in read_options(_PRAGMA.sub(r"\1=\2", query), _KNOWN, "give only the file's path."):
        meanings = _MODES if option.key == "mode" else either(True, False)
        if option.key not in _IGNORED and option.choice(meanings):
            option.refuse_writing(writable=writable)
    return unquote(path)
