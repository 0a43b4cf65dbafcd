"""The watch that notices which of a folder's files have changed."""

import logging
import threading
from collections.abc import Iterator

from regleta_docs.adapters.folder import MarkdownFolder, identity

_TICK_MS = 300
_POLL_SECONDS = 1.0

logger = logging.getLogger(__name__)


def changes(folder: MarkdownFolder, stop: threading.Event) -> Iterator[set[str] | None]:
    """Blocks until files change and gives them, or None if any may have. It ends once `stop` is set."""
    # Not at once: a command that makes one call is over before it has any use for a watch.
    while not stop.wait(_TICK_MS / 1000):
        try:
            yield from _while_the_same_folders(folder, stop)
        except (OSError, RuntimeError, ValueError) as error:
            # A folder is missing, or the system has no watches left.
            logger.debug("Cannot watch %s, so it is scanned instead: %s", folder.root, error)
            yield None
            stop.wait(_POLL_SECONDS - _TICK_MS / 1000)


def _while_the_same_folders(folder: MarkdownFolder, stop: threading.Event) -> Iterator[set[str] | None]:
    from watchfiles import watch

    watched, root = folder.folders, identity(folder.root)
    if not watched:
        raise FileNotFoundError(folder.root)
    # One by one, or the watch would go into node_modules and through links.
    batches = watch(
        *watched,
        recursive=False,
        watch_filter=None,
        debounce=_TICK_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        stop_event=stop,
    )
    for number, batch in enumerate(batches):
        paths = {path for _, path in batch}
        # A folder that is removed and made again may get its old inode, but not its old watch.
        lost = identity(folder.root) != root or any(path in watched for path in paths)
        # The first stands for whatever happened before the watch began.
        if number == 0 or lost:
            yield None
        elif files := set(filter(folder.matters, paths)):
            yield files
        if lost or folder.folders is not watched:
            return
