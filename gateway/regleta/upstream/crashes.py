"""A server's output as people read it: without a terminal's codes, and with a crash's error picked out."""

import re

# Colours and cursor moves, then titles and links, then the choice of a character set.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0-B])")
_ERROR = re.compile(
    r"(?:panic|fatal error|FATAL ERROR|Caused by): |Exception in thread \""
    r"|[\w.$]*(?:Error|Exception)(?: \[\w+\])?(?::|$)"
)
_END_OF_TRACE = re.compile(r"\s|Node\.js v\d|exit status \d|[}\]]$")
_GROUP_MARGIN = re.compile(r"^ +\| ")
_LONGEST_MESSAGE_LINES = 10


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODE.sub("", text)


def crash_summary(lines: list[str]) -> str:
    """Most runtimes print the error first, so that their last line is a stack frame or a version."""
    last = f"Its last line: {lines[-1]}"
    index = _last_error(lines)
    if index is None or index == len(lines) - 1:
        return last
    error = f"Its error: {_GROUP_MARGIN.sub('', lines[index]).strip()}"
    if _END_OF_TRACE.match(lines[-1]):
        return error
    # What follows is the rest of the message, or else the server outlived that error.
    return f"{error} {last}" if len(lines) - index <= _LONGEST_MESSAGE_LINES else last


def _last_error(lines: list[str]) -> int | None:
    """The last is the root cause in Java, and in Python the one that was not caught."""
    found, in_traceback = None, False
    for index, whole in enumerate(lines):
        line = _GROUP_MARGIN.sub("", whole)
        # Whatever it is called, it follows Python's frames, or Node's pointer to the source.
        follows_source = in_traceback or (index > 0 and set(lines[index - 1].strip()) == {"^"})
        if line.startswith("Traceback (most recent call last)"):
            in_traceback = True
        elif _ERROR.match(line) or (follows_source and not line.startswith((" ", "\t"))):
            found, in_traceback = index, False
    return found
