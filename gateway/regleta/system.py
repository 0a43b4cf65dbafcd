"""The network and the operating system: loopback addresses, retry delays, file locks, open-file limits."""

import ipaddress
import os
import sys
import time
from contextlib import suppress
from io import FileIO
from pathlib import Path

# macOS calls its hard limit infinite, and then refuses a soft one past a setting of its kernel.
_WORTH_TRYING = (2**20, 2**16, 10_240)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def retry_delay(retry_after: str) -> float:
    """The seconds that a `Retry-After` header asks for, as a number or as a date."""
    from email.utils import parsedate_to_datetime

    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


def open_private(path: Path, mode: str) -> FileIO:
    return FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def try_lock(path: Path, mode: str) -> FileIO | None:
    """The open file, which holds the lock; or None if another holds it, or has deleted it meanwhile."""
    file = open_private(path, mode)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    except (BlockingIOError, PermissionError, FileNotFoundError):
        pass
    except OSError:
        file.close()
        raise
    file.close()
    return None


if sys.platform == "win32":
    INHERITED_LIMIT = sys.maxsize

    def file_limit() -> int:
        return sys.maxsize

    def raise_file_limit() -> None:
        """Windows sets no such limit on sockets."""

else:
    import resource

    INHERITED_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    """What a child process should get: a program that uses select() breaks past 1,024 files."""

    def file_limit() -> int:
        return _as_number(resource.getrlimit(resource.RLIMIT_NOFILE)[0])

    def raise_file_limit() -> None:
        """Raises the soft limit to the hard one, as far as the system allows."""
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        for most in _WORTH_TRYING:
            if (wanted := min(most, _as_number(hard))) > file_limit():
                with suppress(ValueError, OSError):
                    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

    def _as_number(limit: int) -> int:
        return sys.maxsize if limit == resource.RLIM_INFINITY else limit
