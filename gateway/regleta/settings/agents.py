"""An `[agents.NAME]` table."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PlainValidator, SecretStr

from regleta.settings.mounts import Table

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
_RATE = re.compile(rf"([1-9][0-9]{{0,11}}) *(?:/|per) *({'|'.join(_SECONDS)})s?")


@dataclass(frozen=True, slots=True)
class Rate:
    calls: int
    unit: str
    seconds: int

    def __str__(self) -> str:
        return f"{self.calls}/{self.unit}"


def _parse_rate(text: object) -> Rate:
    if not (found := _RATE.fullmatch(str(text).strip().lower())):
        raise ValueError('a rate is a number of calls per second, minute, hour or day, such as "60/minute"')
    return Rate(int(found[1]), found[2], _SECONDS[found[2]])


def _check_key(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", key.get_secret_value()):
        raise ValueError("a key is one or more ASCII characters, with no spaces")
    return key


Key = Annotated[SecretStr, AfterValidator(_check_key)]


class AgentConfig(Table):
    key: Key | None = None
    allow: list[str] = Field([])
    deny: list[str] = Field([])
    approve: list[str] = Field([])
    rate: Annotated[Rate, PlainValidator(_parse_rate)] | None = None
    scopes: list[str] = Field([])
    admin: bool = False
    discovery: Literal["list", "search"] = "list"
