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
# The version of Landlock that brought each. Before it, the seccomp filter stands in, except for signals.
MOVES_ABI, TRUNCATE_ABI, TCP_ABI, DEVICES_ABI, SIGNALS_ABI, UNIX_SOCKETS_ABI = 2, 3, 4, 5, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = (1 << bit for bit in range(13, 17))
_FILE_RIGHTS = {
    1: _REFER - 1,
    MOVES_ABI: _REFER,
    TRUNCATE_ABI: _TRUNCATE,
    DEVICES_ABI: _IOCTL_DEV,
    UNIX_SOCKETS_ABI: _RESOLVE_UNIX,
}
_BIND_AND_CONNECT = _ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
_READ = _EXECUTE | _READ_FILE | _READ_DIR
# A device node of its own making would be a way to the whole disk.
_WRITE = (_RESOLVE_UNIX - 1) & ~(_MAKE_CHAR | _MAKE_BLOCK)
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_FILTER = 22, 38, 2
_CAPABILITIES_V3, _CAP_DAC_OVERRIDE = 0x20080522, 1 << 1

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT, _THIRD_ARGUMENT = 0, 4, 16, 24, 32
_ALLOW, _DENY, _ABSENT = 0x7FFF0000, 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS
_X32_CALLS, _SOCKET_TYPE, _IO_URING_SETUP, _OPENAT2 = 0x40000000, 0xF, 425, 437


class Syscalls(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    prlimit: int
    keyrings: tuple[int, ...]
    truncate: int
    opens: dict[int, int]  # Each with the argument that holds its flags.


SYSCALLS = {
    "x86_64": Syscalls(
        0xC000003E, 41, 53, 302, (248, 249, 250), 76, {2: _SECOND_ARGUMENT, 257: _THIRD_ARGUMENT}
    ),
    "aarch64": Syscalls(0xC00000B7, 198, 199, 261, (217, 218, 219), 45, {56: _THIRD_ARGUMENT}),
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


def _grant(ruleset: int, path: Path | str, rights: int, handled: int) -> None:
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISSOCK(mode) and rights == _WRITE and handled & _RESOLVE_UNIX:
        rights = _RESOLVE_UNIX
    elif not stat.S_ISDIR(mode):
        rights &= _OF_A_FILE
    _libc("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights & handled, descriptor), 0)
    os.close(descriptor)


def _restrict_access(plan: dict[str, Any]) -> None:
    abi = plan["abi"]
    files = sum(rights for since, rights in _FILE_RIGHTS.items() if abi >= since)
    network = _BIND_AND_CONNECT if abi >= TCP_ABI and not plan["network"] else 0
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if abi >= SIGNALS_ABI else 0
    # An older kernel accepts the fields that it does not know, as long as they are zero.
    handled = struct.pack("QQQ", files, network, scopes)
    ruleset = _libc("syscall", _CREATE_RULESET, handled, len(handled), 0)
    private = [Path(it) for it in plan["private"]]
    for needed in plan["system"]:
        for path in _around(Path(os.path.realpath(needed)), private):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                _grant(ruleset, path, _READ, files)
    for key, rights in (("read", _READ), ("write", _WRITE)):
        for path in plan[key]:
            _grant(ruleset, path, rights, files)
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


def _older_file_rules(abi: int, calls: Syscalls) -> Iterator[bytes]:
    """Leaves no way to empty a file, or to control a device, but an open that Landlock checks."""
    if abi < TRUNCATE_ABI:
        yield from _when(calls.truncate, _step(_RETURN, _DENY))
    if abi < DEVICES_ABI:
        yield from _when(_OPENAT2, _step(_RETURN, _ABSENT))  # A filter cannot see its flags.
        # Not O_RDONLY with O_TRUNC, nor the fourth access mode, which asks for no right at all.
        modes = [os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_TRUNC, os.O_RDWR | os.O_TRUNC]
        for number, flags in calls.opens.items():
            checks = _deny_unless(flags, modes, os.O_ACCMODE | os.O_TRUNC)
            yield from _when(number, *checks, _step(_RETURN, _ALLOW))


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
        *_older_file_rules(abi, calls),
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
