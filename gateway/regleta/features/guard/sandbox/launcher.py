"""Restricts its own process with Landlock and seccomp, then becomes the server.

It runs as a script, with the standard library alone. Any failure ends it before the server has run.
The constants are those of the kernel's `landlock.h`, `seccomp.h`, `audit.h` and `capability.h`.
"""

import ctypes
import errno
import json
import os
import signal
import socket
import stat
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

PLAN_VARIABLE = "REGLETA_SANDBOX"
OLDEST_ABI = 6  # Truncation came with 3, TCP with 4, devices with 5, and signals with 6.
UNIX_SOCKETS_ABI = 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = (1 << bit for bit in (6, 11, 14, 15, 16))
_READ = _EXECUTE | _READ_FILE | _READ_DIR
# A device node of its own making would be a way to the whole disk.
_WRITE = (_RESOLVE_UNIX - 1) & ~(_MAKE_CHAR | _MAKE_BLOCK)
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_FILTER = 22, 38, 2
_CAPABILITIES_V3, _CAP_DAC_OVERRIDE = 0x20080522, 1 << 1

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _DENY, _ABSENT = 0x7FFF0000, 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS
_X32_CALLS, _SOCKET_TYPE, _IO_URING_SETUP = 0x40000000, 0xF, 425


class Syscalls(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    prlimit: int
    keyrings: tuple[int, ...]


SYSCALLS = {
    "x86_64": Syscalls(0xC000003E, 41, 53, 302, (248, 249, 250)),
    "aarch64": Syscalls(0xC00000B7, 198, 199, 261, (217, 218, 219)),
}


def _libc(function: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    widened = (ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_abi() -> int:
    """0 where Landlock is absent, switched off, or hidden by a container."""
    try:
        return _libc("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def _new_ruleset(files: int = 0, network: int = 0, scopes: int = 0) -> int:
    handled = struct.pack("QQQ", files, network, scopes)
    return _libc("syscall", _CREATE_RULESET, handled, len(handled), 0)


def _known_rights(kind: str) -> int:
    """Landlock allows what a ruleset does not name, so the kernel is asked for all that it can deny."""
    known = 0
    while True:
        try:
            os.close(_new_ruleset(**{kind: known << 1 | 1}))
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return known
        known = known << 1 | 1


def _around(path: Path, private: Sequence[Path]) -> Iterator[Path]:
    """Landlock has no exceptions, so a folder that holds something private is granted piece by piece."""
    if any(path.is_relative_to(it) for it in private):
        return
    if not any(it.is_relative_to(path) for it in private):
        yield path
        return
    with suppress(OSError):
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from _around(entry, private)


def _grant(ruleset: int, path: Path | str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISSOCK(mode) and rights == _WRITE and landlock_abi() >= UNIX_SOCKETS_ABI:
        rights = _RESOLVE_UNIX
    elif not stat.S_ISDIR(mode):
        rights &= _OF_A_FILE
    _libc("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)


def _restrict_access(plan: dict[str, Any]) -> None:
    network = 0 if plan["network"] else _known_rights("network")
    ruleset = _new_ruleset(_known_rights("files"), network, _known_rights("scopes"))
    private = [Path(it) for it in plan["private"]]
    for needed in plan["system"]:
        for path in _around(Path(os.path.realpath(needed)), private):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                _grant(ruleset, path, _READ)
    for key, rights in (("read", _READ), ("write", _WRITE)):
        for path in plan[key]:
            _grant(ruleset, path, rights)
    _libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _drop_capabilities() -> None:
    """Root keeps only its way past file modes, which does not lead past Landlock."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_V3, 0))
    held = ctypes.create_string_buffer(24)
    _libc("capget", header, held)
    kept = struct.unpack_from("I", held)[0] & _CAP_DAC_OVERRIDE
    _libc("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _when(value: int, *steps: bytes) -> list[bytes]:
    return [_step(_IF_EQUAL, value, 0, len(steps)), *steps]


def _deny_unless(argument: int, allowed: Sequence[int], mask: int = 0xFFFFFFFF) -> list[bytes]:
    tests = (_step(_IF_EQUAL, value, len(allowed) - index) for index, value in enumerate(allowed))
    return [_step(_LOAD, argument), _step(_AND, mask), *tests, _step(_RETURN, _DENY)]


def _filter_syscalls(abi: int, network: bool) -> None:
    """For what Landlock leaves open: other protocols, Unix sockets on an older kernel, and keyrings."""
    calls = SYSCALLS[os.uname().machine]
    families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if network else []
    pair_types = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    if abi >= UNIX_SOCKETS_ABI:
        families.append(socket.AF_UNIX)
        pair_types.append(socket.SOCK_DGRAM)  # Even one of a pair can send to any address.
    allow, absent = _step(_RETURN, _ALLOW), _step(_RETURN, _ABSENT)
    steps = [
        # Another instruction set has other numbers for the same calls.
        *(_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, calls.architecture, 1), absent),
        *(_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32_CALLS, 0, 1), absent),
        # io_uring opens sockets with no call that a filter could see.
        *(step for number in (_IO_URING_SETUP, *calls.keyrings) for step in _when(number, absent)),
        *_when(calls.socket, *_deny_unless(_FIRST_ARGUMENT, families), allow),
        *_when(
            calls.socketpair,
            *_deny_unless(_FIRST_ARGUMENT, [socket.AF_UNIX]),
            *_deny_unless(_SECOND_ARGUMENT, pair_types, _SOCKET_TYPE),
            allow,
        ),
        # A CPU limit on another process is as good as a signal.
        *_when(calls.prlimit, *_deny_unless(_FIRST_ARGUMENT, [0, os.getpid()]), allow),
        allow,
    ]
    program = ctypes.create_string_buffer(b"".join(steps))
    _libc("prctl", _PR_SET_SECCOMP, _SECCOMP_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))


def main() -> None:
    plan = json.loads(os.environ[PLAN_VARIABLE])
    program = plan["argv"][0]
    os.get_exec_path()  # It imports a module, which the sandbox may keep out.
    try:
        _libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _restrict_access(plan)
        _drop_capabilities()
        _filter_syscalls(plan["abi"], plan["network"])
    except OSError as error:
        sys.exit(f"The kernel cannot enforce the sandbox, so {program} was not run: {error}.")
    # Python ignores these, and the server would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(program, plan["argv"], plan["env"])
    except (OSError, ValueError) as error:
        has_arguments = isinstance(error, FileNotFoundError) and " " in program
        hint = " `command` is the program alone: put its arguments in `args`." if has_arguments else ""
        sys.exit(f"Cannot run {program}: {getattr(error, 'strerror', error)}.{hint}")


if __name__ == "__main__":
    main()
