"""The limit on open files, which mounts share with the gateway's connections and its store."""

import sys
from contextlib import suppress

# macOS calls its hard limit infinite, and then refuses a soft one past a setting of its kernel.
_WORTH_TRYING = (2**20, 2**16, 10_240)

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
