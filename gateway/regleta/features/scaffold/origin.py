"""Where this Regleta was installed from, since pip can find it on no index."""

import json
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

PLACEHOLDER = "/path/to/regleta"


def regleta_origin() -> str:
    """What to give `pip install` to get this Regleta again, from pip's own record (PEP 610)."""
    installed = next(iter(distributions(name="regleta")), None)
    record = installed.read_text("direct_url.json") if installed else None
    if not record:
        return PLACEHOLDER
    origin = json.loads(record)
    url = _without_credentials(origin["url"])
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        return f"{url}#subdirectory={subdirectory}"
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path))
        return str(path) if path.exists() else PLACEHOLDER
    return url


def _without_credentials(url: str) -> str:
    """A token may pose as the user or sit in the query. The user `git` is part of an SSH address."""
    parts = urlsplit(url)
    user, _, host = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{parts.netloc if user == 'git' else host}{parts.path}"
