"""The child process: it converts the files that it is sent, one after another."""

import gc
import json
import os
import pkgutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from regleta_docs.adapters.documents.formats import ConversionError, ConversionInterrupted, Convert, Document

# A document is a large tree, which Python's defaults would walk again and again as it grows.
_GC_THRESHOLDS = (200_000, 1, 1)
_LONG_FILE_SECONDS = 1
"""A file that took longer leaves enough garbage to count against the next one's memory."""
_OVERWHELMED = 3
"""An exit status other than 1, which is that of a Python that could not start."""


def _convert(file: Path, converter: str) -> Document:
    try:
        convert: Convert = pkgutil.resolve_name(converter)
        return convert(file)
    except (ConversionError, MemoryError):
        raise
    except ImportError as error:
        raise ConversionInterrupted(f"its converter cannot be loaded ({error.name})") from error
    except (FileNotFoundError, PermissionError) as error:
        raise ConversionInterrupted(str(error.strerror).lower()) from error
    except RecursionError as error:
        raise ConversionError("it is nested too deeply") from error
    except Exception as error:
        # A library's own words could quote the file, or its path.
        raise ConversionError("it is damaged, or not in the format that its name says") from error


def _answer(file: str, converter: str, seconds: float) -> dict[str, object]:
    if sys.platform != "win32":
        # It counts CPU time, so a busy machine costs the file nothing. Its signal ends even native code.
        signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        document = _convert(Path(file), converter)
    except ConversionError as error:
        return {"reason": str(error), "interrupted": isinstance(error, ConversionInterrupted)}
    return {"places": document.places, "title": document.title}


def _receive(requests: SimpleQueue[bytes]) -> None:
    """In a thread, so that the gateway's end stops a conversion that is under way."""
    try:
        for line in sys.stdin.buffer:
            requests.put(line)
    finally:
        os._exit(0)


def _serve(memory_bytes: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    gc.set_threshold(*_GC_THRESHOLDS)
    # What a library prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
    os.dup2(2, 1)
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests,), daemon=True).start()
    while True:
        started = time.process_time()
        answer = _answer(**json.loads(requests.get()))
        print(json.dumps(answer, ensure_ascii=False), file=answers, flush=True)
        if time.process_time() - started > _LONG_FILE_SECONDS:
            gc.collect()


if __name__ == "__main__":
    try:
        _serve(int(sys.argv[1]))
    finally:
        # As after a MemoryError. An orderly exit would wait for the lock that `_receive` holds.
        os._exit(_OVERWHELMED)
