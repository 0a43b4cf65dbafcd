"""A mount's table as an admin is shown it. Whatever may be a secret is masked."""

from typing import Any

from regleta.logs import MASK, Secrets, masked_data
from regleta.mounts.shown_settings import shown_arguments, shown_text
from regleta.settings import MountConfig
from regleta.settings.credentials import names_a_secret


def masked_config(config: MountConfig, secrets: Secrets) -> dict[str, Any]:
    table = config.model_dump(mode="json", exclude_unset=True)
    if not config.enabled:
        table.pop("url", None)  # It is a stand-in, as a disabled mount's own is never read.
    for key, value in table.items():
        if key in ("env", "headers"):
            table[key] = dict.fromkeys(value, MASK)
        elif key == "args":
            table[key] = list(shown_arguments(value))
        elif key in ("url", "settings", "oauth", "command"):
            table[key] = masked_value(value)
    return {key: masked_data(value, secrets.mask) for key, value in table.items()}


def masked_value(value: object, name: str = "") -> object:
    if names_a_secret(name):
        return MASK
    if isinstance(value, dict):
        return {key: masked_value(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked_value(inner, name) for inner in value]
    return shown_text(value, name) if isinstance(value, str) else value
