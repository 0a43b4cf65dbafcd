import subprocess
import sys

import pytest

from regleta.upstream.stdio import OutputTail
from tests.support.requirements import program

# As Go and Java print them, with fewer frames. Neither is needed to run the tests.
GO = b"panic: no token\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:3 +0x25\nexit status 2\n"
JAVA = (
    b'Exception in thread "main" java.lang.RuntimeException: cannot start\n\tat Main.main(Main.java:1)\n'
    b"Caused by: java.io.IOException: no token\n" + b"\tat Main.open(Main.java:2)\n" * 80 + b"\t... 1 more\n"
)


def summary(output):
    tail = OutputTail([])
    tail.add(b"Error: of an earlier run\n")
    before = tail.written
    tail.add(output)
    return tail.summary(before)


@pytest.mark.parametrize(
    ("runtime", "code", "expected"),
    [
        ("node", "require('absent')", "Its error: Error: Cannot find module 'absent'"),
        ("node", "throw 'no token'", "Its error: no token"),
        ("python", "raise ExceptionGroup('tasks', [KeyError('TOKEN')])", "Its error: KeyError: 'TOKEN'"),
        (
            "python",
            "class Bad(Exception): ...\nraise Bad('no token\\n  see the docs')",
            "Its error: Bad: no token",
        ),
        ("python", "1 / 0", "Its last line: ZeroDivisionError: division by zero"),
    ],
)
def test_a_real_crash_is_named_by_its_error(runtime, code, expected):
    command = [program("node"), "-e"] if runtime == "node" else [sys.executable, "-Sc"]
    crashed = subprocess.run([*command, code], capture_output=True, check=False, env={"FORCE_COLOR": "1"})
    assert summary(crashed.stderr) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (GO, "Its error: panic: no token"),
        (JAVA, "Its error: Caused by: java.io.IOException: no token"),
        (b"\x1b[1;31mno \x1b]8;;file:///a\x07token\x1b[0m\n\x1b[0m", "Its last line: no token"),
        (b"Error: outlived\n" + b"serving\n" * 20, "Its last line: serving"),
        (b"  indented\n", "Its last line:   indented"),
        (b"", ""),
    ],
)
def test_other_output_is_summed_up(output, expected):
    assert summary(output) == expected
