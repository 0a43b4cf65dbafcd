"""What a process has used. Its children are not counted: an upstream server is measured by itself."""

import psutil


def cpu_seconds(process: psutil.Process) -> float:
    """User and system time, over all threads."""
    times = process.cpu_times()
    return times.user + times.system


def megabytes(process: psutil.Process) -> float:
    """Resident memory, in millions of bytes."""
    return process.memory_info().rss / 1e6


def private_megabytes(process: psutil.Process) -> float:
    """The part that no other process shares, which is what one more such process costs."""
    return process.memory_full_info().uss / 1e6
