import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.processes import PROJECT

PYPROJECT = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))
EXTRAS = [line for lines in PYPROJECT["project"]["optional-dependencies"].values() for line in lines]
DECLARED = {
    "requirements.lock": PYPROJECT["project"]["dependencies"] + EXTRAS,
    "requirements-dev.lock": PYPROJECT["dependency-groups"]["dev"],
} | {
    f"benchmarks/{peer.stem}.lock": re.findall(r"^[^#\n]+", peer.read_text(), re.MULTILINE)
    for peer in sorted(PROJECT.glob("benchmarks/*.in"))
}


def entries(lock):
    """Each package's lines, down to the comment that says what needs it."""
    return re.findall(r"^[^#\s].*(?:\n .*)*", (PROJECT / lock).read_text(), re.MULTILINE)


def pins(lock):
    return {re.match(r"([\w.-]+)==(\S+)", entry).groups() for entry in entries(lock)}


@pytest.mark.parametrize("lock", DECLARED)
def test_a_lock_satisfies_what_is_declared(lock):
    for requirement in map(Requirement, DECLARED[lock]):
        versions = [version for name, version in pins(lock) if name == canonicalize_name(requirement.name)]
        assert versions, f"{requirement} is not in {lock}: run `make lock`"
        assert all(map(requirement.specifier.contains, versions)), f"{requirement}: run `make lock`"


@pytest.mark.parametrize("lock", DECLARED)
def test_a_lock_keeps_no_dropped_dependency(lock):
    direct = {
        entry.partition("==")[0] for entry in entries(lock) if re.search(r"pyproject\.toml|\.in\b", entry)
    }
    assert direct == {canonicalize_name(Requirement(line).name) for line in DECLARED[lock]}


@pytest.mark.parametrize("lock", DECLARED)
def test_a_lock_is_hashed_and_names_no_index(lock):
    assert all("--hash=sha256:" in entry for entry in entries(lock))
    text = (PROJECT / lock).read_text()
    assert "://" not in text
    assert set(re.findall(r"(?<!\S)--[\w-]+", text)) == {"--hash"}


@pytest.mark.parametrize("lock", ["requirements-dev.lock", "benchmarks/fastmcp.lock"])
def test_a_package_shared_with_the_gateway_has_the_same_version(lock):
    runtime = pins("requirements.lock")
    assert {pin for pin in pins(lock) if pin[0] in dict(runtime)} <= runtime


def test_mcp_proxy_has_the_same_web_server_as_the_gateway():
    web_server = {pin for pin in pins("requirements.lock") if pin[0] in ("uvicorn", "uvloop", "httptools")}
    assert len(web_server) == 3
    assert web_server <= pins("benchmarks/mcp-proxy.lock")
