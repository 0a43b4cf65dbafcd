"""The addresses of the servers that replicas share. Either may hold a password."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from regleta.settings import credentials


def _starting_with(*schemes: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        text = url.get_secret_value()
        if not text.startswith(schemes):
            raise ValueError(f"it must start with {' or '.join(schemes)}")
        # A driver would take a part of such a password for the host or the port, and quote it in an error.
        if re.match(r"\w+://(?:[^/@]*@[^/?]*@|[^/:@]*:(?!\d*[/?,])[^@]*[/?#].*@)", text):
            raise ValueError("in a password, write @ as %40, / as %2F, ? as %3F and # as %23")
        return url

    return AfterValidator(check)


DatabaseUrl = Annotated[SecretStr, _starting_with("postgresql://", "postgres://")]
RedisUrl = Annotated[SecretStr, _starting_with("redis://", "rediss://", "unix://")]


def secrets_in(url: SecretStr) -> Iterator[str]:
    return credentials.secrets_in(url.get_secret_value())
