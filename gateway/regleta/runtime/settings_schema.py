"""A plugin's settings as JSON Schema, with no secret among the defaults, and the secrets that it declares."""

import logging
from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, SecretBytes, SecretStr
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from regleta.logs import Secrets, masked_data
from regleta.runtime.masked_config import masked_value
from regleta.settings.credentials import names_a_secret, secrets_in

_VALUES = ("default", "examples")

logger = logging.getLogger(__name__)


class _Lenient(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012 - pydantic's own

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        """One field that JSON cannot describe should not hide the others."""
        return {}


def settings_schema(model: type[BaseModel], secrets: Secrets) -> dict[str, Any] | None:
    try:
        schema = model.model_json_schema(schema_generator=_Lenient)
        shown: dict[str, Any] = masked_data(_without_secrets(schema), secrets.mask)
    except Exception:
        logger.debug("%s has no JSON schema.", model, exc_info=True)
        return None
    return shown


def declared_secrets(annotation: Any, value: object) -> Iterator[str]:
    """The settings that the plugin's model types as `SecretStr`, whatever their names."""
    if annotation in (SecretStr, SecretBytes):
        if isinstance(value, str):
            # An address is typed so because it may hold a login. One that holds none is ordinary.
            yield from secrets_in(value, "secret" if "://" in value else "password")
    elif get_origin(annotation) in (Union, UnionType, Annotated):
        for argument in get_args(annotation):
            yield from declared_secrets(argument, value)
    elif arguments := get_args(annotation):
        # A validator may turn a single value into a list of one.
        items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
        for argument in arguments[-1:] if get_origin(annotation) in (dict, Mapping) else arguments:
            for inner in (value, *items):
                yield from declared_secrets(argument, inner)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel) and isinstance(value, Mapping):
        for name, field in annotation.model_fields.items():
            # As in a server's table, these mix credentials with values such as "application/json".
            if name not in ("headers", "env"):
                yield from declared_secrets(field.annotation, value.get(field.alias or name))


def _without_secrets(node: Any, secret: bool = False) -> Any:
    if isinstance(node, list):
        return [_without_secrets(inner) for inner in node]
    if not isinstance(node, dict):
        return node
    shown: dict[str, Any] = {}
    for key, value in node.items():
        if key in ("properties", "$defs"):
            shown[key] = {
                name: _without_secrets(field, _is_secret(name, field)) for name, field in value.items()
            }
        elif key not in _VALUES:
            shown[key] = _without_secrets(value)
        elif not secret:
            shown[key] = masked_value(value)
    return shown


def _is_secret(name: str, field: object) -> bool:
    return name in ("env", "headers") or names_a_secret(name) or _is_write_only(field)


def _is_write_only(node: object) -> bool:
    """How pydantic marks a `SecretStr`, which may be deep in a union or a list."""
    if isinstance(node, dict):
        return node.get("writeOnly") is True or any(map(_is_write_only, node.values()))
    return isinstance(node, list) and any(map(_is_write_only, node))
