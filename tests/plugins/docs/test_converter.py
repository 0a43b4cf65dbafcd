"""The child process, with converters that misbehave as a library might."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from regleta_docs.adapters.documents.formats import ConversionError, ConversionInterrupted, Format
from regleta_docs.adapters.documents.process import Converter, Limits

CONVERTERS = """
import os, re, time
from regleta_docs.adapters.documents.formats import Document

def works(file):
    print("a library's chatter", flush=True)
    return Document([("page 1", "año\\n" + " ".join(os.environ))], str(os.getpid()))

def hangs(file):
    file.with_suffix(".new").write_text(str(os.getpid()))
    file.with_suffix(".new").rename(file)
    time.sleep(60)

def spins(file): re.match("(a+)+$", "a" * 99 + "!")
def crashes(file): os.abort()
def is_stopped(file): os.kill(os.getpid(), int(file.read_text()))
def waits(file): return time.sleep(0.3) or Document([], "done")
def swells(file): return Document([("", str(len(bytearray(300 * 2**20))))])
def floods(file): return Document([("", "x" * 2**21)])
def fails(file): raise KeyError("the salary is 90")
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    (tmp_path / "converters.py").write_text(CONVERTERS, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path / "file"


def kind(name):
    return Format(name, (), f"converters:{name}")


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


def test_one_process_without_secrets_serves_file_after_file(file, monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", "fictional")
    with closing(Converter()) as converter:
        first = converter.convert(file, kind("works"))
        with pytest.raises(
            ConversionError, match=r"^it is damaged, or not in the format that its name says$"
        ):
            converter.convert(file, kind("fails"))
        assert converter.convert(file, kind("works")) == first
    [(place, text)] = first.places
    assert (place, text[:4]) == ("page 1", "año\n")
    assert "DATABASE_PASSWORD" not in text
    assert has_ended(first.title)


def test_a_file_past_a_limit_fails_alone(file):
    reasons = {"crashes": "damaged", "swells": "more than 200 MB", "floods": "more than 1 MB of text"}
    with closing(Converter(Limits(memory_mb=200, output_mb=1))) as converter:
        for name, reason in reasons.items():
            with pytest.raises(ConversionError, match=reason) as raised:
                converter.convert(file, kind(name))
            assert raised.type is ConversionError
        assert converter.convert(file, kind("works")).places


def test_a_slow_file_is_given_up(file):
    with (
        closing(Converter(Limits(seconds=0.2))) as converter,
        pytest.raises(ConversionError, match=r"0\.2 s"),
    ):
        converter.convert(file, kind("spins"))


def test_an_idle_process_ends_and_another_starts_on_demand(file):
    with closing(Converter(Limits(idle_seconds=0.01))) as converter:
        pid = converter.convert(file, kind("works")).title
        until(lambda: has_ended(pid))
        assert converter.convert(file, kind("works")).title != pid


def test_closing_cuts_a_conversion_short_without_blaming_the_file(file):
    converter = Converter()
    with ThreadPoolExecutor() as threads:
        converting = threads.submit(converter.convert, file, kind("hangs"))
        until(file.exists)
        converter.close()
        assert isinstance(converting.exception(10), ConversionInterrupted)
    assert has_ended(file.read_text())
    with pytest.raises(ConversionInterrupted):
        converter.convert(file, kind("works"))


def test_time_without_the_cpu_is_not_blamed_on_the_file(file):
    with closing(Converter(Limits(seconds=0.2))) as converter:
        assert converter.convert(file, kind("waits")).title == "done"
    with closing(Converter(Limits(clock_seconds=0.05))) as converter, pytest.raises(ConversionInterrupted):
        converter.convert(file, kind("hangs"))


def test_a_process_that_cannot_start_is_not_blamed_on_the_file(file):
    file.with_name("queue.py").write_text("raise ImportError")
    with closing(Converter()) as converter, pytest.raises(ConversionInterrupted):
        converter.convert(file, kind("works"))


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_service_managers_signal_is_not_blamed_on_the_file(file, sent):
    file.write_text(str(int(sent)))
    with closing(Converter()) as converter, pytest.raises(ConversionInterrupted):
        converter.convert(file, kind("is_stopped"))


def test_the_process_does_not_outlive_a_killed_gateway(file):
    script = (
        "import sys; from regleta_docs.adapters.documents.process import Converter, Format;"
        "Converter().convert(sys.argv[1], Format('', (), 'converters:hangs'))"
    )
    with subprocess.Popen([sys.executable, "-c", script, file]) as gateway:
        try:
            until(file.exists)
        finally:
            os.kill(gateway.pid, signal.SIGKILL)
    until(lambda: has_ended(file.read_text()))
