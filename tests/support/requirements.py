"""What a test does when a program or data set that it needs is absent."""

import os
import shutil

import pytest


def require(present, reason):
    """Skip on a developer's machine, but fail in CI, where nothing may be missing."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    path = shutil.which(name)
    require(path, f"{name} is not on PATH")
    return path


def chromium():
    """The headless shell is the same engine without the browser's own windows, and takes half the CPU."""
    return shutil.which("chromium-headless-shell") or program("chromium")
