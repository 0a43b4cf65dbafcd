"""Whether a plugin's package accepts this Regleta. pip only warns when a later install breaks that."""

from importlib.metadata import Distribution

from regleta import __version__
from regleta.errors import RegletaError


def check_fit(name: str, package: Distribution) -> None:
    for line in package.requires or ():
        if line.lower().startswith("regleta") and (wanted := _unmet(line)):
            raise RegletaError(
                f"The plugin {name!r} needs Regleta {wanted}, and this is {__version__}. "
                f"Install such a Regleta, or another release of {package.name}."
            )


def _unmet(line: str) -> str | None:
    from packaging.requirements import Requirement  # Slow to import, and our own plugins do without it.

    needed = Requirement(line)
    applies = needed.name.lower() == "regleta" and (not needed.marker or needed.marker.evaluate())
    if applies and not needed.specifier.contains(__version__, prereleases=True):
        return str(needed.specifier)
    return None
