"""Installs plugins and build backends into folders of the test's."""

import subprocess
import sys
import tomllib
from textwrap import dedent

from tests.support.processes import PROJECT

DISTRIBUTIONS = [PROJECT, PROJECT / "plugins/openapi"]


def install_build_backends(folder):
    projects = [tomllib.loads((root / "pyproject.toml").read_text("utf-8")) for root in DISTRIBUTIONS]
    backends = {backend for project in projects for backend in project["build-system"]["requires"]}
    # Hatchling asks for `editables` only as it builds an editable install.
    pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", folder]
    subprocess.run([*pip, *backends, "editables"], check=True, timeout=600)


def install_plugin(site, name, source, *, attribute="", distribution=None, version="1.2.3", requires=()):
    """With metadata and an entry point, as pip would, in `site`. Returns the module's name."""
    distribution = distribution or f"regleta-{name}"
    module = distribution.replace("-", "_")
    site.mkdir(exist_ok=True)
    (site / f"{module}.py").write_text(dedent(source), encoding="utf-8")
    metadata = site / f"{module}-{version}.dist-info"
    metadata.mkdir()
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    (metadata / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {distribution}\nVersion: {version}\n{needs}"
    )
    target = f"{module}:{attribute}" if attribute else module
    (metadata / "entry_points.txt").write_text(f"[regleta.plugins]\n{name} = {target}\n")
    return module
