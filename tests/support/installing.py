"""Installs a plugin as pip would, with metadata and an entry point, but into a folder of the test's."""

from textwrap import dedent


def install_plugin(site, name, source, *, attribute="", distribution=None, version="1.2.3", requires=()):
    """Returns the module's name. `site` must be on the gateway's path."""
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
