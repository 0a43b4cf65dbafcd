"""What a process has used. Its children are not counted: an upstream server is measured by itself."""

import psutil


def cpu_seconds(process: psutil.Process) -> float:
    """User and system time, over all threads."""
    times = process.cpu_times()
    return times.user + times.system


def megabytes(process: psutil.Process) -> float:
    """Resident memory, in millions of bytes."""
    return process.memory_info().rss / 1e6
