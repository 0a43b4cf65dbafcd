"""Which HTML elements a browser does not show, whether they are in an HTML file or in Markdown."""

import re
from collections.abc import Mapping

HIDDEN_TAGS = ("script", "style", "template", "noscript")
# JSX quotes a value.
_HIDDEN_STYLE = re.compile(
    r"(?<![\w-])(?:display|visibility|mso-hide|mso-element)[\"']?\s*:\s*[\"']?"
    r"(?:none|hidden|collapse|all|comment)",
    re.IGNORECASE,
)
# Beside other classes, these hide an element only on some screens.
_HIDDEN_CLASSES = ("hidden", "d-none")


def is_hidden(name: str, attributes: Mapping[str, str]) -> bool:
    """Names are in lower case."""
    # The reader can open a tab or a folded section, and a script reveals a page that is hidden whole.
    if (
        attributes.get("role") == "tabpanel"
        or attributes.get("hidden") == "until-found"
        or name in ("html", "body")
    ):
        return False
    return (
        name in HIDDEN_TAGS
        or "hidden" in attributes
        or (name == "input" and attributes.get("type", "").lower() == "hidden")
        or attributes.get("class", "").strip() in _HIDDEN_CLASSES
        or bool(_HIDDEN_STYLE.search(attributes.get("style", "")))
    )
