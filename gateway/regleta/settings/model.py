"""Every setting, with its default and its rules."""

import ipaddress
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from regleta.errors import suggestion
from regleta.naming import mount_name_problem
from regleta.postgres import is_postgres_url
from regleta.settings.credentials import secrets_in
from regleta.settings.data_folder import shared_data_folder
from regleta.settings.tables import (
    AgentConfig,
    EmbeddingsConfig,
    GrantConfig,
    GroupConfig,
    Key,
    MountConfig,
    OidcConfig,
    Url,
    check_url,
    group_key,
)
from regleta.system import is_loopback


def _check_database_url(url: SecretStr) -> SecretStr:
    if not is_postgres_url(url.get_secret_value()):
        raise ValueError("it must start with postgresql:// or postgres://")
    return url


def _check_redis_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    if not text.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("it must start with redis:// or rediss:// or unix://")
    # The driver would take a part of such a password for the host or the port, and quote it in an error.
    if re.match(r"\w+://(?:[^/@]*@[^/?]*@|[^/:@]*:(?!\d*[/?,])[^@]*[/?#].*@)", text):
        raise ValueError("in a password, write @ as %40, / as %2F, ? as %3F and # as %23")
    return url


def _split(value: object) -> object:
    """A variable holds a list as JSON or with commas."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else value.replace(",", " ").split()


def _check_mount_name(name: str) -> str:
    if problem := mount_name_problem(name):
        raise ValueError(problem)
    return name


def _check_origin(origin: str) -> str:
    if not re.fullmatch(r"[a-zA-Z][\w+.-]*://[^/\s]+/?", origin):
        raise ValueError("an origin is a scheme and a host, such as https://app.example.com")
    return origin.lower().rstrip("/")


def _check_host(host: str) -> str:
    if "/" in host:
        raise ValueError("a host has no scheme or path, such as mcp.example.com")
    return host.lower()


def _check_issuer_is_safe(oidc: OidcConfig) -> OidcConfig:
    parts = urlsplit(oidc.issuer)
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("the issuer's URL must start with https://, unless it is on this machine")
    return oidc


def _check_secret_key(key: SecretStr) -> SecretStr:
    """On loopback too: whoever gets a copy of the store can guess at leisure."""
    text = key.get_secret_value().strip()
    if len(text) < 16 or len(set(text)) < 5:
        raise ValueError("use 16 or more random characters, such as those of `openssl rand -hex 32`")
    return key


def _check_public_url(url: str) -> str:
    """As a browser writes an origin. The address of the MCP endpoint is taken to mean the same."""
    found = re.fullmatch(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d+)?(?:/mcp)?/?", url.lower())
    if not found:
        raise ValueError("it is a scheme and an ASCII host, with no path, such as https://mcp.example.com")
    scheme, host, port = found.groups("")
    if scheme != "https" and not is_loopback(host):
        raise ValueError("it must start with https://, unless it is on this machine")
    return f"{scheme}://{host}{'' if (scheme, port) in (('https', ':443'), ('http', ':80')) else port}"


def _parse_network(given: object) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(str(given))
    except ValueError:
        raise ValueError(
            "a proxy is an IP address, or a network by its first address, such as 10.0.0.5 or 10.0.0.0/24"
        ) from None


def _check_webhook(url: SecretStr | None) -> SecretStr | None:
    """An empty one is none, so that `${CHAT_WEBHOOK:-}` can leave it off."""
    text = url.get_secret_value().strip() if url else ""
    return SecretStr(check_url(text)) if text else None


def _webhook_secrets(url: str) -> Iterator[str]:
    """Whoever knows the URL can post. Its short parts, such as `services`, are ordinary words."""
    parts = urlsplit(url)
    pieces = (*parts.path.split("/"), *(value for _, value in parse_qsl(parts.query)))
    yield from (url, *secrets_in(url), *(piece for piece in pieces if len(piece) >= 16))


Network = Annotated[ipaddress.IPv4Network | ipaddress.IPv6Network, PlainValidator(_parse_network)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_check_database_url)]
RedisUrl = Annotated[SecretStr, AfterValidator(_check_redis_url)]
MountName = Annotated[str, AfterValidator(_check_mount_name)]
Host = Annotated[str, AfterValidator(_check_host)]
Origin = Annotated[str, AfterValidator(_check_origin)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="REGLETA_", env_ignore_empty=True, frozen=True)

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(3001, ge=0, le=65535)
    env: Literal["development", "production", "test"] = "development"
    log_level: Literal["debug", "info", "warn", "error"] = "info"
    data_dir: Path | None = None
    workers: int = Field(1, ge=1, le=64)
    database_url: DatabaseUrl | None = None
    redis_url: RedisUrl | None = None
    admin_key: Key | None = None
    public_url: Annotated[Url, AfterValidator(_check_public_url)] | None = None
    secret_key: Annotated[SecretStr, AfterValidator(_check_secret_key)] | None = None
    allowed_hosts: Annotated[list[Host], NoDecode, BeforeValidator(_split)] = []
    allowed_origins: Annotated[list[Origin], NoDecode, BeforeValidator(_split)] = []
    client_metadata_hosts: Annotated[list[Host], NoDecode, BeforeValidator(_split)] = [
        *("claude.ai", "claude.com", "chatgpt.com", "vscode.dev")
    ]
    trusted_proxies: Annotated[list[Network], NoDecode, BeforeValidator(_split)] = []
    webhook: Annotated[SecretStr | None, AfterValidator(_check_webhook)] = None
    legacy_sessions: bool = False
    max_name_length: int = Field(50, ge=16, le=128)
    approval_wait: float = Field(25, ge=0, le=3600)
    approval_expiry: float = Field(3600, gt=0, le=30 * 86_400)
    audit: bool = True
    audit_arguments: Annotated[list[str], NoDecode, BeforeValidator(_split)] = []
    audit_days: int = Field(90, ge=0, le=36_500)
    plugins: Annotated[list[str] | None, NoDecode, BeforeValidator(_split)] = None
    mounts: dict[MountName, MountConfig] = {}
    agents: dict[str, AgentConfig] = {}
    groups: dict[str, GroupConfig] = {}
    embeddings: EmbeddingsConfig | None = None
    oidc: Annotated[OidcConfig, AfterValidator(_check_issuer_is_safe)] | None = None

    _file: Path | None = PrivateAttr(None)
    _variables: dict[str, str] = PrivateAttr({})
    _flags: dict[str, Any] = PrivateAttr({})
    _expanded_secrets: list[str] = PrivateAttr([])
    _warnings: list[str] = PrivateAttr([])

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # `load_settings` merges the sources, so that an error can say where a value came from.
        return (init_settings,)

    @field_validator("log_level", mode="before")
    @classmethod
    def _any_spelling(cls, level: object) -> object:
        return level.lower().replace("warning", "warn") if isinstance(level, str) else level

    @model_validator(mode="after")
    def _check_agents(self) -> Self:
        if "admin" in self.agents:
            raise ValueError("agents.admin: that agent is built in; set admin_key, or choose another name")
        if (anonymous := self.agents.get("anonymous")) and (anonymous.key or anonymous.admin):
            raise ValueError("agents.anonymous: the caller with no key can have neither a key nor admin")
        owners: dict[str, str] = {}
        for name, key in self.keys().items():
            if owners.setdefault(key, name) != name:
                raise ValueError(f"the agents {owners[key]!r} and {name!r} have the same key")
        return self

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        names: dict[str, str] = {}
        for name in self.groups:
            if not group_key(name):
                raise ValueError("groups: a group needs a name")
            if (first := names.setdefault(group_key(name), name)) != name:
                raise ValueError(f"groups: {first!r} and {name!r} are one group to a token; merge them")
        for agent, table in self.agents.items():
            for group in table.groups:
                if (known := names.get(group_key(group))) is None:
                    hint = suggestion(group, self.groups).rstrip(".")
                    raise ValueError(f"agents.{agent}.groups: there is no [groups.{group}] table.{hint}")
                if agent == "anonymous" and self.groups[known].admin:
                    raise ValueError(f"agents.anonymous: the group {known!r} would make everyone an admin")
        return self

    @model_validator(mode="after")
    def _check_sign_in(self) -> Self:
        if self.oidc and self.oidc.client_id and not self.public_url:
            raise ValueError("oidc.client_id needs public_url, to which the provider sends people back")
        if self.oidc and not (self.oidc.audience or self.oidc.client_id):
            raise ValueError("oidc.audience is required, unless oidc.client_id is set to sign people in")
        return self

    @model_validator(mode="after")
    def _check_mounts(self) -> Self:
        for name in self.plugins or ():
            if name in self.mounts and self.mounts[name].plugin != name:
                raise ValueError(f"{name!r} is both in plugins and the name of another mount; rename one")
        return self

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def variables(self) -> dict[str, str]:
        return self._variables

    @property
    def warnings(self) -> list[str]:
        return self._warnings

    @property
    def base_dir(self) -> Path:
        return self._file.parent if self._file else Path.cwd()

    @property
    def data_folder(self) -> Path:
        if self.data_dir:
            return self.base_dir / self.data_dir.expanduser()
        if self._file:
            return self.base_dir / ".regleta"
        return shared_data_folder()

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def signs_in(self) -> bool:
        """Whether the gateway is its clients' authorization server."""
        return bool(self.public_url and (self.oidc is None or self.oidc.client_id))

    def grant_tables(self) -> dict[str, GrantConfig]:
        """Each agent's and each group's, by its heading, such as `groups.eng`."""
        agents: dict[str, GrantConfig] = {f"agents.{name}": table for name, table in self.agents.items()}
        return agents | {f"groups.{name}": table for name, table in self.groups.items()}

    def keys(self) -> dict[str, str]:
        """Each agent's key, by the agent's name."""
        keys = {"admin": self.admin_key} | {name: agent.key for name, agent in self.agents.items()}
        return {name: key.get_secret_value() for name, key in keys.items() if key}

    def secrets(self) -> Iterator[str]:
        yield from self.keys().values()
        yield from self._expanded_secrets
        for secret in filter(None, (self.secret_key, self.oidc.client_secret if self.oidc else None)):
            yield secret.get_secret_value()
        for url in filter(None, (self.database_url, self.redis_url)):
            yield from secrets_in(url.get_secret_value())
        if self.webhook:
            yield from _webhook_secrets(self.webhook.get_secret_value())
        if self.embeddings:
            yield from self.embeddings.secrets()
        for mount in self.mounts.values():
            yield from mount.secrets()
