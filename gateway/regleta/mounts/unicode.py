"""Half of a surrogate pair, as in a Latin-1 file name or a cut emoji, cannot be sent as UTF-8."""

import json
import re
from typing import TypeVar

import pydantic_core

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")


def sendable(value: T) -> T:
    """A JSON value with each such half replaced, so that it costs a character and not the answer."""
    try:
        pydantic_core.to_json(value)
    except pydantic_core.PydanticSerializationError:
        value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value
