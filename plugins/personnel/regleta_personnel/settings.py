"""A mount's settings."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PrivateAttr, SecretStr, model_validator

_DEFAULT_BACKEND = "http://localhost:8080"


class Settings(BaseModel):
    source: Literal["local", "rest"] = Field("local", description="Regleta's own store, or an HR backend")
    database_url: SecretStr | None = Field(None, description="A postgres:// URL; without it, a SQLite file")
    backend_url: SecretStr | None = Field(None, description=f"Else BACKEND_URL, else {_DEFAULT_BACKEND}")
    backend_email: str | None = Field(None, description="Who logs in to the backend")
    backend_password: SecretStr | None = None

    # A mount's hooks get the same settings, so this is how its server and its health check share a pool.
    _local_staff: Any = PrivateAttr(None)

    @model_validator(mode="after")
    def _pair_the_credentials(self) -> Self:
        if self.source == "rest" and (self.backend_email is None) != (self.backend_password is None):
            raise ValueError("set both backend_email and backend_password, or neither")
        return self

    @property
    def database(self) -> str | None:
        return self.database_url.get_secret_value() if self.database_url else None

    def backend(self, variables: Mapping[str, str]) -> str:
        if self.backend_url:
            return self.backend_url.get_secret_value()
        return variables.get("BACKEND_URL") or _DEFAULT_BACKEND
